"""Settings and plain data of the SPAD LiDAR bench."""
