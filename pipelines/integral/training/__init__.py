"""Trains the network of the integral-imaging bench."""
