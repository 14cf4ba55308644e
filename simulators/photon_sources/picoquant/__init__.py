"""Emulators of PicoQuant's time taggers."""
