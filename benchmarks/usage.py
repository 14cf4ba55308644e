"""What a daemon's processes use, for the benchmarks that run one."""

from contextlib import suppress
from typing import NamedTuple

import psutil


class Usage(NamedTuple):
    memory_mb: float
    """Summed resident sets, so shared libraries count once for each process."""
    handles: int
    cpu_s: float


def usage(pid: int) -> Usage:
    memory_bytes = handles = cpu_s = 0
    with suppress(psutil.NoSuchProcess):
        root = psutil.Process(pid)
        for process in [root, *root.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                memory_bytes += process.memory_info().rss
                handles += process.num_handles() if psutil.WINDOWS else process.num_fds()
                cpu_s += sum(process.cpu_times()[:2])
    return Usage(memory_bytes / 1e6, handles, cpu_s)
