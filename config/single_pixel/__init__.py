"""Settings and plain data of the single-pixel bench."""
