"""Commands and views of the integral-imaging bench."""
