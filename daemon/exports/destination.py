"""Chooses the format of an output file by its extension."""

import glob
import logging
import math
import shutil
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from scotopic.config.errors import InputError
from scotopic.config.frames import Meta, Output
from scotopic.daemon.exports.array_files import write_mat, write_npz
from scotopic.daemon.exports.atomic import check_destination, check_replaceable, replacing
from scotopic.daemon.exports.film import GIF, MP4, film_files
from scotopic.daemon.exports.imagej_tiff import tiff_files
from scotopic.daemon.exports.nexus import write_nexus
from scotopic.daemon.exports.pictures import write_png
from scotopic.daemon.exports.point_cloud import write_ply
from scotopic.daemon.exports.series import Files, Series, Snapshot, plain_names
from scotopic.daemon.exports.tables import csv_files

_ALL_IN_ONE: dict[str, Callable[[Path, Sequence[Series], Meta], None]] = {
    ".npz": write_npz,
    **dict.fromkeys((".h5", ".hdf5", ".nxs"), write_nexus),
    ".mat": write_mat,
}
_ONE_IN_EACH: dict[str, Callable[[Sequence[Series], Meta], Files]] = {
    **dict.fromkeys((".tiff", ".tif"), tiff_files),
    ".csv": csv_files,
    ".mp4": partial(film_files, MP4),
    ".gif": partial(film_files, GIF),
}
_ONE_PICTURE: dict[str, Callable[[Path, Snapshot], None]] = {".ply": write_ply, ".png": write_png}
_AS_LARGE_AS_THE_ARRAYS = (*_ALL_IN_ONE, ".tiff", ".tif")

_log = logging.getLogger(__name__)


def check_output_path(path: str | Path, *inputs: str | Path, also: Sequence[str] = ()) -> None:
    """Refuse, before the work is done, a path that cannot be written or would replace one of the `inputs`.

    `also` has the extensions of further formats that the caller writes itself, with `write_files`.
    """
    path = Path(path)
    check_destination(path, [*_ALL_IN_ONE, *_ONE_IN_EACH, *_ONE_PICTURE, *also], *inputs)
    if path.suffix.lower() in (*_ONE_IN_EACH, *also):
        for further in path.parent.glob(f"{glob.escape(path.stem)}.*{path.suffix}"):
            check_replaceable(further, *inputs)


def holds_one_picture(path: Path) -> bool:
    return path.suffix.lower() in _ONE_PICTURE


def write_outputs(path: str | Path, outputs: Mapping[str, Output]) -> list[Path]:
    """Write each file whole or not at all. Gives `path`, and any further files that the format needed."""
    path = Path(path)
    if holds_one_picture(path):
        return write_snapshot(path, {name: partial(outputs.get, name) for name in outputs})
    paths = write_series(path, [Series.of(name, output) for name, output in outputs.items()], {})
    if further := ", ".join(each.name for each in paths[1:]):
        _log.warning("%s holds one output, and beside it are %s", path, further)
    return paths


def write_snapshot(path: Path, snapshot: Snapshot) -> list[Path]:
    check_output_path(path)
    with replacing(path) as draft:
        _ONE_PICTURE[path.suffix.lower()](draft, snapshot)
    return [path]


def write_series(path: Path, series: Sequence[Series], origin: Meta) -> list[Path]:
    """`origin` describes the recording that the series come from."""
    check_output_path(path)
    suffix = path.suffix.lower()
    if suffix in _AS_LARGE_AS_THE_ARRAYS:
        _check_space(path, sum(math.prod(one.shape) * one.dtype.itemsize for one in series))
    if suffix in _ALL_IN_ONE:
        files: Files = [("", lambda draft: _ALL_IN_ONE[suffix](draft, series, origin))]
    elif not (files := _ONE_IN_EACH[suffix](series, origin)):
        raise InputError(f"{path}: every array is empty, so there is nothing to write")
    return write_files(path, files)


def write_files(path: Path, files: Files) -> list[Path]:
    """The first goes to `path`, and the others beside it."""
    further = plain_names(name for name, _ in files[1:])
    paths = [path, *(path.with_stem(f"{path.stem}.{name}") for name in further)]
    # None gets its name until all are written.
    with ExitStack() as drafts:
        for place, (_, write) in zip(paths, files, strict=True):
            write(drafts.enter_context(replacing(place)))
    return paths


def _check_space(path: Path, size_bytes: int) -> None:
    free_bytes = shutil.disk_usage(path.parent).free
    if size_bytes > free_bytes:
        raise InputError(
            f"{path}: would take {size_bytes / 1e9:,.1f} GB, and the disk has {free_bytes / 1e9:,.1f} GB "
            "free; write elsewhere, or export less with --topic, --cycles or --seconds"
        )
