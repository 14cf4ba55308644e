"""What can stand in the tank, as transmittance from 0 to 1."""

from functools import lru_cache
from itertools import pairwise
from typing import get_args

import numpy as np
from numpy.typing import NDArray

from scotopic.config.errors import InputError
from scotopic.config.single_pixel.scene import ORBIT_S, TargetName

TARGET_NAMES: tuple[str, ...] = get_args(TargetName)
PHOTOGRAPHS = {
    "cameraman": "camera",
    "astronaut": "astronaut",
    "cat": "chelsea",
    "coffee": "coffee",
    "coins": "coins",
}
"""Sample pictures that come with scikit-image, by their names there."""

_Stroke = list[complex]
"""Points as x + iy, with y downwards, in a field from 0 to 1."""


def _arc(centre: complex, half_width: float, half_height: float, start_deg: float, end_deg: float) -> _Stroke:
    angles = np.radians(np.linspace(start_deg, end_deg, 25))
    return list(centre + half_width * np.cos(angles) - 1j * half_height * np.sin(angles))


_SIX = [_arc(0.5 + 0.63j, 0.17, 0.17, 0, 360), _arc(0.6 + 0.63j, 0.27, 0.43, 180, 85)]
_STROKES: dict[str, list[_Stroke]] = {
    "G": [[*_arc(0.5 + 0.5j, 0.27, 0.3, 45, 325), 0.73 + 0.54j, 0.54 + 0.54j]],
    "+": [[0.2 + 0.5j, 0.8 + 0.5j], [0.5 + 0.2j, 0.5 + 0.8j]],
    "digit-0": [_arc(0.5 + 0.5j, 0.19, 0.3, 0, 360)],
    "digit-1": [[0.38 + 0.32j, 0.53 + 0.2j, 0.53 + 0.8j]],
    "digit-2": [[*_arc(0.5 + 0.36j, 0.17, 0.16, 170, -35), 0.32 + 0.8j, 0.7 + 0.8j]],
    "digit-3": [_arc(0.49 + 0.34j, 0.16, 0.14, 150, -90), _arc(0.49 + 0.64j, 0.18, 0.16, 90, -150)],
    "digit-4": [[0.61 + 0.8j, 0.61 + 0.2j, 0.29 + 0.63j, 0.72 + 0.63j]],
    "digit-5": [[0.66 + 0.2j, 0.38 + 0.2j, *_arc(0.49 + 0.62j, 0.19, 0.18, 135, -145)]],
    "digit-6": _SIX,
    "digit-7": [[0.31 + 0.2j, 0.69 + 0.2j, 0.45 + 0.8j]],
    "digit-8": [_arc(0.5 + 0.34j, 0.15, 0.14, 0, 360), _arc(0.5 + 0.64j, 0.18, 0.16, 0, 360)],
    "digit-9": [[1 + 1j - point for point in stroke] for stroke in _SIX],
}


def target_image(name: str, size: int | tuple[int, int], time_s: float = 0.0) -> NDArray[np.float32]:
    """A target on `size` x `size` pixels, or on (H, W). Only `moving` depends on `time_s`."""
    shape = (size, size) if isinstance(size, int) else size
    if name not in TARGET_NAMES:
        raise InputError(f"{name!r} is no target; choose from {', '.join(TARGET_NAMES)}")
    if name != "moving":
        return _still_image(name, shape).copy()
    heading = np.exp(2j * np.pi * time_s / ORBIT_S)
    head, tail = 0.5 + 0.5j + heading * (0.24 + 0.08j), 0.5 + 0.5j + heading * (0.24 - 0.16j)
    fin = [tail - heading * (0.08 + 0.08j), tail, tail + heading * (0.08 - 0.08j)]
    return np.maximum(
        _draw([[head, (head + tail) / 2]], 0.18, shape), _draw([[head, tail], fin], 0.07, shape)
    )


def overlaps(edges: NDArray[np.float64], pixels: int) -> NDArray[np.float64]:
    """How much of each of `pixels` unit pixels lies between consecutive `edges`: (len(edges) - 1, pixels)."""
    return np.diff(np.clip(edges[:, None] - np.arange(pixels), 0, 1), axis=0)


@lru_cache(maxsize=8)
def _still_image(name: str, shape: tuple[int, int]) -> NDArray[np.float32]:
    if name in _STROKES:
        return _draw(_STROKES[name], 0.09 if name.startswith("digit") else 0.12, shape)
    if name not in PHOTOGRAPHS:
        return np.full(shape, name == "white", np.float32)
    import skimage.data

    picture = getattr(skimage.data, PHOTOGRAPHS[name])() / 255
    grey = picture @ [0.2125, 0.7154, 0.0721] if picture.ndim == 3 else picture
    side = min(grey.shape)
    down, across = (
        overlaps(np.linspace(length - side, length + side, pixels + 1) / 2, length) * pixels / side
        for pixels, length in zip(shape, grey.shape, strict=True)
    )
    image: NDArray[np.float32] = np.clip(down @ grey @ across.T, 0, 1).astype(np.float32)
    return image


def _draw(strokes: list[_Stroke], thickness: float, shape: tuple[int, int]) -> NDArray[np.float32]:
    rows, columns = ((np.arange(length) + 0.5) / length for length in shape)
    ink, reach = np.zeros(shape, np.float32), thickness / 2 + 1 / min(shape)

    def near(places: NDArray[np.float64], start: float, end: float) -> slice:
        return slice(*np.searchsorted(places, [min(start, end) - reach, max(start, end) + reach]))

    for stroke in strokes:
        for start, end in pairwise(stroke):
            down, across = near(rows, start.imag, end.imag), near(columns, start.real, end.real)
            points = columns[across] + 1j * rows[down, None] - start
            distance = np.abs(points - np.clip((points / (end - start)).real, 0, 1) * (end - start))
            line = np.clip((thickness / 2 - distance) * min(shape) + 0.5, 0, 1)
            ink[down, across] = np.maximum(ink[down, across], line)
    return ink
