"""Settings and plain data of the integral-imaging bench."""
