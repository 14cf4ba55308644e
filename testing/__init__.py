"""Test tools for this project and for outside authors of drivers, pipelines and clients."""

from scotopic.testing.bench import LocalBench, local_bench
from scotopic.testing.waiting import wait_until

__all__ = ["LocalBench", "local_bench", "wait_until"]
