"""An emulated NI-DAQmx card, to which each device's emulator adds its own channels."""
