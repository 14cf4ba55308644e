"""Reconstruction for the single-pixel bench."""
