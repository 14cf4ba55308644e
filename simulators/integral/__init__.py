"""Scene and device emulators of the integral-imaging bench."""
