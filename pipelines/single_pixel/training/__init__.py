"""Trains the networks of the single-pixel bench."""
