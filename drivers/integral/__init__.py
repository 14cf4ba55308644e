"""Drivers and acquisition sequence of the integral-imaging bench."""
