"""A depth map as a binary PLY point cloud: x to the right, y down and z away from the sensor."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scotopic.config.errors import InputError
from scotopic.config.frames import Meta
from scotopic.daemon.exports.pictures import to_picture
from scotopic.daemon.exports.series import Series, is_colour

_COORDINATES, _COLOURS = ("x", "y", "z"), ("red", "green", "blue")
_VERTEX = np.dtype([(name, "<f4") for name in _COORDINATES] + [(name, "u1") for name in _COLOURS])
_LIGHT_OUTPUTS = ("intensity", "all_in_focus", "image")


def write_ply(path: Path, series: Sequence[Series], origin: Meta) -> None:
    source = next((one for one in series if one.name.rpartition("/")[2].startswith("depth_")), None)
    depth = source.last() if source else None
    if source is None or depth is None or depth.data.ndim < 2:
        names = ", ".join(one.name for one in series)
        raise InputError(f"a PLY file needs a depth map, and there is only {names}; write another format")
    surface = np.isfinite(depth.data)
    *_, rows, columns = np.nonzero(surface)
    height, width = depth.data.shape[-2:]
    vertices = np.empty(len(rows), _VERTEX)
    vertices["z"] = depth.data[surface]
    focal_length_px = depth.meta.get("focal_length_px")
    scale = vertices["z"] / focal_length_px if focal_length_px else 1.0
    vertices["x"], vertices["y"] = (columns - (width - 1) / 2) * scale, (rows - (height - 1) / 2) * scale
    colours = _colours(series, source.name, depth.data.shape)[surface]
    for index, name in enumerate(_COLOURS):
        vertices[name] = colours[:, index]
    unit = ascii(depth.unit)[1:-1]
    header = [
        "ply",
        "format binary_little_endian 1.0",
        f"comment x and y in {unit if focal_length_px else 'pixels from the centre'}, z in {unit}",
        f"element vertex {len(vertices)}",
        *(f"property float {name}" for name in _COORDINATES),
        *(f"property uchar {name}" for name in _COLOURS),
        "end_header\n",
    ]
    with path.open("xb") as file:
        file.write("\n".join(header).encode())
        vertices.tofile(file)


def _colours(series: Sequence[Series], depth_name: str, shape: tuple[int, ...]) -> NDArray[Any]:
    """From the light that the same pipeline measured, or white."""
    prefix = depth_name[: depth_name.rfind("/") + 1]
    for one in series:
        if one.name in (prefix + name for name in _LIGHT_OUTPUTS):
            picture = to_picture(one.name, one.last().data)
            picture = picture if is_colour(picture.shape) and picture.shape != shape else picture[..., None]
            if picture.shape[:-1] in (shape, shape[-2:]):
                return np.broadcast_to(picture, (*shape, 3))
    return np.full((*shape, 3), 255, np.uint8)
