"""What the drivers of all devices on NI-DAQmx cards share."""
