"""Stages that Micro-Manager's adapters drive."""
