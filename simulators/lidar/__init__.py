"""Scene and device emulators of the SPAD LiDAR bench."""
