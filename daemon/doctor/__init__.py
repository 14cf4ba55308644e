"""`scotopic doctor`: what is installed, what is plugged in, and whether each device answers."""
