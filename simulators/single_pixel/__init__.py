"""Scene and device emulators of the single-pixel bench."""
