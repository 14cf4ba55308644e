"""Chooses the format of an output file by its extension."""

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
    with replacing(path) as partial:
        _WRITERS[path.suffix.lower()](partial, series, origin)
