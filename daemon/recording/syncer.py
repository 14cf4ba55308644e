"""Moves a recording from the operating system's memory to the disk, in a thread of its own."""

import time
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from scotopic.daemon.durable import sync_file, sync_folder

_SYNC_EVERY_S = 2.0


class Syncer:
    """Syncing as the file grows leaves little to wait for at its end. A failure is raised by a later call."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1)
        self._syncs: deque[Future[None]] = deque()
        self._synced: tuple[Path, int] | None = None
        self._synced_s = time.monotonic()

    def keep_up(self, path: Path, size_bytes: int) -> None:
        while self._syncs and self._syncs[0].done():
            self._syncs.popleft().result()
        is_due = time.monotonic() - self._synced_s >= _SYNC_EVERY_S
        if is_due and not self._syncs and self._synced != (path, size_bytes):
            self.sync(path, size_bytes)

    def sync(self, path: Path, size_bytes: int) -> None:
        self._syncs.append(self._thread.submit(_sync, path))
        self._synced, self._synced_s = (path, size_bytes), time.monotonic()

    def wait(self) -> None:
        self._thread.shutdown()
        while self._syncs:
            self._syncs.popleft().result()


def _sync(path: Path) -> None:
    try:
        sync_file(path)
    except FileNotFoundError:
        return  # Moving a file while it is recorded does it no harm.
    sync_folder(path.parent)
