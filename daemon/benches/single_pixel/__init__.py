"""Commands and views of the single-pixel bench."""
