"""Drivers of scan mirrors."""
