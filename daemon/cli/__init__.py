"""The `scotopic` command. Modules here import heavy packages only inside the commands."""
