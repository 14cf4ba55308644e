"""The supervisor, its processes and the command line."""
