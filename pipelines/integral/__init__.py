"""Reconstruction for the integral-imaging bench."""
