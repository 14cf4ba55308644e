"""Runs pipelines over recordings with no daemon, in one process or on Dask."""

from scotopic.daemon.reprocess.last_result import reconstruct_recording

__all__ = ["reconstruct_recording"]
