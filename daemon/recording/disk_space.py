"""How much room a recording has left, and for how long."""

import shutil
import time
from collections import deque
from pathlib import Path

_RATE_SAMPLE_S = 1.0
_RATE_SAMPLES = 300
_STOPPING_S = 1.0


class DiskSpace:
    def __init__(self, folder: Path, reserve_bytes: float) -> None:
        self._folder, self._reserve_bytes = folder, reserve_bytes
        self._samples: deque[tuple[float, int]] = deque(maxlen=_RATE_SAMPLES)

    def note(self, written_bytes: int) -> None:
        now_s = time.monotonic()
        if not self._samples or now_s - self._samples[-1][0] >= _RATE_SAMPLE_S:
            self._samples.append((now_s, written_bytes))

    def measure(self) -> tuple[int, float | None, bool]:
        """Free bytes, seconds left until the reserve is reached, and whether it has been."""
        free_bytes = shutil.disk_usage(self._folder).free
        usable_bytes = max(0.0, free_bytes - self._reserve_bytes)
        rate = self._bytes_per_s()
        # With little or no reserve, what arrives while the session stops must still fit.
        is_low = usable_bytes == 0 or free_bytes <= rate * _STOPPING_S
        return free_bytes, round(usable_bytes / rate, 1) if rate else None, is_low

    def _bytes_per_s(self) -> float:
        if len(self._samples) < 2:
            return 0.0
        (first_s, first_bytes), (last_s, last_bytes) = self._samples[0], self._samples[-1]
        return (last_bytes - first_bytes) / (last_s - first_s)
