"""Drivers and acquisition sequence of the single-pixel bench."""
