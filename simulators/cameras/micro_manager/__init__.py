"""The emulator of a camera behind Micro-Manager."""
