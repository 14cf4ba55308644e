"""Cameras that Micro-Manager's adapters drive."""
