"""Drivers and acquisition sequence of the SPAD LiDAR bench."""
