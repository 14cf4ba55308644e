"""Reconstruction for the SPAD LiDAR bench."""
