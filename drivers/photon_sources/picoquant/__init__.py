"""Drivers of PicoQuant's time taggers."""
