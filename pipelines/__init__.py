"""Reconstruction as plain array code, with file readers and quality metrics."""

from scotopic.pipelines.pipeline import Pipeline

__all__ = ["Pipeline"]
