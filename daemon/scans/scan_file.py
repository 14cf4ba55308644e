"""A scan's file, which is whole at every moment: points go into a draft, and copies of that replace it."""

import json
import shutil
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from filelock import FileLock, Timeout

from scotopic.config.errors import InputError
from scotopic.config.frames import Meta, Output
from scotopic.daemon.exports.atomic import check_destination, replacing
from scotopic.daemon.exports.hdf5_file import new_hdf5_file
from scotopic.daemon.scans.data_set import DONE, copy_labelled, copy_unlabelled, store
from scotopic.daemon.scans.grid import Grid, Place

SCAN_FORMAT_VERSION = 1
# A large file is saved less often than after every point, so that saving takes a fifth of the time at most.
_LARGE_BYTES = 20_000_000
_WORK_PER_SAVE = 4
_COPIES = 3
"""On the disk while saving: the draft, the file, and its successor."""


@contextmanager
def opened_scan(path: Path) -> Iterator[Any]:
    """The `h5py.File`, to read."""
    try:
        with h5py.File(path, locking=False) as file:
            if file.attrs["scan_version"] != SCAN_FORMAT_VERSION:
                raise InputError(f"{path}: is a scan from a later Scotopic; upgrade to open it")
            yield file
    except (OSError, KeyError):
        raise InputError(f"{path}: is not a scan that can be read; choose another name") from None


def check_scan_path(path: Path, *, resume: bool) -> None:
    check_destination(path, (".h5", ".hdf5"))
    if path.exists() and not resume:
        raise InputError(
            f"{path}: exists, and a scan never overwrites; go on with --resume, or choose another name"
        )


class ScanFile:
    def __init__(self, path: Path, grid: Grid, folder: Path, draft: Any, check: Callable[[], None]) -> None:
        self._path, self._grid, self._folder, self._draft, self._check = path, grid, folder, draft, check
        self._unsaved = False
        self._next_save_s = 0.0

    def missing(self) -> list[Place]:
        done = self._draft[DONE][()]
        return [place for place in self._grid.places() if not done[place]]

    def lost_frames(self) -> int:
        return int(np.nansum(self._draft.get("lost_frames", 0)))

    def note(self, **about: str) -> None:
        self._draft.attrs.update(about)

    def add(self, place: Place, values: Mapping[str, Output]) -> None:
        if not self._next_save_s:
            self._check_space(sum(one.data.size * max(4, one.data.itemsize) for one in values.values()))
        for name, output in values.items():
            store(self._draft, self._grid, place, name, output)
        self._draft[DONE][place], self._unsaved = 1, True
        if time.monotonic() >= self._next_save_s:
            self._check()
            # Windows cannot replace a file that somebody is looking at. The last save says so if it fails.
            with suppress(InputError):
                self.save()

    def save(self) -> None:
        if not self._unsaved:
            return
        began_s = time.monotonic()
        self._draft.flush()
        self._check()
        with replacing(self._path, self._folder) as copy, new_hdf5_file(copy) as (file, _):
            file.attrs.update(self._draft.attrs, complete=int(not self.missing()))
            copy_labelled(self._draft, self._grid, file)
        took_s, self._unsaved = time.monotonic() - began_s, False
        is_large = self._path.stat().st_size > _LARGE_BYTES
        self._next_save_s = time.monotonic() + _WORK_PER_SAVE * took_s * is_large

    def _check_space(self, point_bytes: int) -> None:
        needed, free = _COPIES * point_bytes * len(self.missing()), shutil.disk_usage(self._folder).free
        if needed > free:
            raise InputError(
                f"{self._path}: the scan needs {needed / 1e9:,.1f} GB while it runs, and the disk has "
                f"{free / 1e9:,.1f} GB free; write elsewhere, or scan fewer points or pipelines"
            )


@contextmanager
def scan_file(path: Path, grid: Grid, plan: Meta, about: Meta, *, resume: bool) -> Iterator[ScanFile]:
    """A resumed scan must have the same `plan`. `about` is kept beside it. The first point makes the file."""
    with _own_folder(path) as folder, new_hdf5_file(folder / "draft") as (draft, check):
        check_scan_path(path, resume=resume)
        if path.exists():
            with opened_scan(path) as file:
                if change := _difference(json.loads(file.attrs["plan"]), json.loads(json.dumps(plan))):
                    raise InputError(
                        f"{path}: is another scan: {change}; repeat that, or choose another name"
                    )
                draft.attrs.update(file.attrs)
                copy_unlabelled(file, draft)
        else:
            created = datetime.now(UTC).isoformat(timespec="seconds")
            draft.attrs.update(scan_version=SCAN_FORMAT_VERSION, creator=f"Scotopic {version('scotopic')}")
            draft.attrs.update(about, created=created, plan=json.dumps(plan))
            draft.create_dataset(DONE, grid.shape, np.uint8).attrs.update(units="", own_axes="")
        scan = ScanFile(path, grid, folder, draft, check)
        try:
            yield scan
        finally:
            scan.save()


@contextmanager
def _own_folder(path: Path) -> Iterator[Path]:
    """What a killed scan left in it is cleared away."""
    folder = path.with_name(f".{path.name}.scanning")
    folder.mkdir(exist_ok=True)
    try:
        lock = FileLock(folder / "lock").acquire(timeout=0)
    except Timeout:
        raise InputError(f"{path}: another scan is writing it; wait, or choose another name") from None
    try:
        with lock:
            shutil.rmtree(folder / "work", ignore_errors=True)
            (folder / "work").mkdir()
            yield folder / "work"
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _difference(then: Any, now: Any, key: str = "") -> str:
    if isinstance(then, dict) and isinstance(now, dict):
        inner = (_difference(then.get(name), now.get(name), f"{key}.{name}") for name in then | now)
        return next(filter(None, inner), "")
    return "" if then == now else f"its {key[1:]} was {json.dumps(then):.200}, and not {json.dumps(now):.200}"
