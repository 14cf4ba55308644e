"""Scan mirrors on NI's DAQ cards."""
