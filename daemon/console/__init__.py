"""The web console: an ordinary client of the daemon, in a process of its own. See docs/console.md."""
