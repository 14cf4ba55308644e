"""Moves a recording from the operating system's memory to the disk, in a thread of its own."""

import time
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import BinaryIO

from scotopic.config.durable import sync_file, sync_folder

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
            self._syncs.append(self._thread.submit(_sync_growing, path))
            self._synced, self._synced_s = (path, size_bytes), time.monotonic()

    def sync_and_close(self, file: BinaryIO) -> None:
        """Once closed, a file could be moved, or locked by a backup program, before its turn came."""
        self._syncs.append(self._thread.submit(_sync_and_close, file))

    def wait(self) -> None:
        self._thread.shutdown()
        while self._syncs:
            self._syncs.popleft().result()


def _sync_growing(path: Path) -> None:
    """Through a handle of its own, so that the writer is not held up meanwhile."""
    try:
        file = path.open("r+b")
    except (FileNotFoundError, PermissionError):
        return  # It is synced through the writer's handle at its end.
    _sync_and_close(file)


def _sync_and_close(file: BinaryIO) -> None:
    with file:
        sync_file(file)
    sync_folder(Path(file.name).parent)
