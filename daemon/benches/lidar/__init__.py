"""Commands and views of the SPAD LiDAR bench."""
