"""Emulators of scan mirrors."""
