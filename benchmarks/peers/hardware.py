"""What one core of this machine can do at best, and so the least time that a job could take."""

from dataclasses import dataclass

import numpy as np
from peers.timing import fastest_s
from threadpoolctl import threadpool_limits

_BUFFER_BYTES = 1 << 29
_MATRIX_SIDE = 1024


@dataclass(frozen=True)
class Job:
    """What any implementation of a row's method must do."""

    read_bytes: float = 0.0
    copied_bytes: float = 0.0
    operations: float = 0.0
    """In single precision; a multiply-add is two."""
    floor_s: float = 0.0
    floor: str = ""
    """A limit that the row has measured itself."""


@dataclass(frozen=True)
class Hardware:
    read_bytes_per_s: float
    copied_bytes_per_s: float
    operations_per_s: float

    @classmethod
    def measure(cls) -> "Hardware":
        source, target = np.ones((2, _BUFFER_BYTES // 4), np.uint32)
        matrix = np.ones((_MATRIX_SIDE, _MATRIX_SIDE), np.float32)
        with threadpool_limits(1):
            return cls(
                _BUFFER_BYTES / fastest_s(source.max),
                _BUFFER_BYTES / fastest_s(lambda: np.copyto(target, source)),
                2 * _MATRIX_SIDE**3 / fastest_s(lambda: matrix @ matrix),
            )

    def limit(self, job: Job) -> tuple[float, str]:
        """The least time, and what sets it."""
        memory_s = job.read_bytes / self.read_bytes_per_s + job.copied_bytes / self.copied_bytes_per_s
        return max(
            (memory_s, "memory copy" if job.copied_bytes > job.read_bytes else "memory read"),
            (job.operations / self.operations_per_s, "arithmetic"),
            (job.floor_s, job.floor),
        )

    def __str__(self) -> str:
        return (
            f"One core reads {self.read_bytes_per_s / 1e9:.0f} GB/s, "
            f"copies {self.copied_bytes_per_s / 1e9:.0f} GB/s "
            f"and multiplies matrices at {self.operations_per_s / 1e9:.0f} GFLOP/s."
        )
