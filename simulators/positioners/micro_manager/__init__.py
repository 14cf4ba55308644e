"""The emulator of a stage behind Micro-Manager."""
