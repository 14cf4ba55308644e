"""Chooses the format of an output file by its extension."""

import math
import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from scotopic.config.errors import InputError
from scotopic.config.frames import Meta, Output
from scotopic.daemon.exports.array_files import write_npz, write_tiff
from scotopic.daemon.exports.atomic import check_destination, replacing
from scotopic.daemon.exports.nexus import write_nexus
from scotopic.daemon.exports.pictures import write_png
from scotopic.daemon.exports.point_cloud import write_ply
from scotopic.daemon.exports.series import Series

_WRITERS: dict[str, Callable[[Path, Sequence[Series], Meta], None]] = {
    ".npz": write_npz,
    **dict.fromkeys((".h5", ".hdf5", ".nxs"), write_nexus),
    **dict.fromkeys((".tiff", ".tif"), write_tiff),
    ".ply": write_ply,
    ".png": write_png,
}


def check_output_path(path: str | Path, *inputs: str | Path) -> None:
    """Refuse, before the work is done, a path that cannot be written or that is one of the `inputs`."""
    path = Path(path)
    check_destination(path, _WRITERS)
    if path.exists() and any(Path(source).exists() and path.samefile(source) for source in inputs):
        raise InputError(f"{path}: is also an input, and would be overwritten; choose another name")


def write_outputs(path: str | Path, outputs: Mapping[str, Output]) -> None:
    """Write the file whole or not at all. A PNG shows the first output that is a picture."""
    write_series(Path(path), [Series.of(name, output) for name, output in outputs.items()], {})


def write_series(path: Path, series: Sequence[Series], origin: Meta) -> None:
    """`origin` describes the recording that the series come from."""
    check_output_path(path)
    writer = _WRITERS[path.suffix.lower()]
    if writer not in (write_ply, write_png):
        _check_space(path, sum(math.prod(one.shape) * one.dtype.itemsize for one in series))
    with replacing(path) as partial:
        writer(partial, series, origin)


def _check_space(path: Path, size_bytes: int) -> None:
    free_bytes = shutil.disk_usage(path.parent).free
    if size_bytes > free_bytes:
        raise InputError(
            f"{path}: would take {size_bytes / 1e9:,.1f} GB, and the disk has {free_bytes / 1e9:,.1f} GB "
            "free; write elsewhere, or export less with --topic, --cycles or --seconds"
        )
