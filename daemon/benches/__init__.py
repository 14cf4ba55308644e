"""What each built-in bench adds to the daemon. The core finds it through entry points only."""
