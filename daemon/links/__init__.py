"""The sockets between the daemon's processes, and those that it offers to outsiders."""
