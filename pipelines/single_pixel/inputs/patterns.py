"""Patterns by name, from a file, or from a folder of pictures."""

import math
import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scotopic.config.errors import InputError
from scotopic.config.single_pixel.hadamard import is_power_of_two
from scotopic.config.single_pixel.patterns import DEFAULT_SEED, PATTERN_NAMES, PatternSet
from scotopic.config.single_pixel.pipeline import MAX_ENTRIES
from scotopic.pipelines.files import check_size, read_array, reading
from scotopic.pipelines.single_pixel.inputs.phase_steps import FOURIER_NAMES

PICTURE_SUFFIXES = (".bmp", ".png", ".tif", ".tiff", ".gif", ".pbm", ".pgm", ".jpg", ".jpeg")
_LARGEST_KEPT_SIDE = 128
"""Larger patterns are usually a projector's whole frame, with many mirrors to a pixel."""


@dataclass(frozen=True)
class Patterns:
    masks: PatternSet
    signed: bool
    """Whether single readings were taken with -1 and +1 in place of off and on."""


def find_patterns(source: str, count: int | None, size: int | None, *, seed: int = DEFAULT_SEED) -> Patterns:
    """By name or from a file. `count` is the number of readings, if there are any."""
    if source not in PATTERN_NAMES:
        return from_array(read_pattern_array(source, None), count, size, source)
    is_hadamard = source.startswith("hadamard")
    if size is None:
        size = math.isqrt(count or 0)
        if not (is_hadamard and size * size == count and is_power_of_two(size)):
            raise InputError(
                f"{count} readings do not tell the size of {source} patterns; give their side with --size, "
                "and --pairs if the readings include complements"
            )
    return Patterns(PatternSet.named(source, size, count, seed=seed), signed=is_hadamard)


def read_pattern_array(source: str, variable: str | None) -> NDArray[Any]:
    def rank(shape: tuple[int, ...], dtype: np.dtype[Any]) -> bool:
        return dtype.kind != "O" and (len(shape) == 3 or (len(shape) == 2 and min(shape) > 2))

    if not Path(source).exists():
        names = ", ".join((*PATTERN_NAMES, *FOURIER_NAMES))
        raise InputError(f"{source}: no such pattern file; give a path, or one of {names}")
    if not Path(source).is_dir():
        return read_array(source, variable, fits=rank, wanted="a stack of patterns (M, H, W)")
    if variable:
        raise InputError("--patterns-variable does not apply to a folder; leave it out")
    return _read_folder(Path(source))


def from_array(array: NDArray[Any], count: int | None, size: int | None, source: str) -> Patterns:
    """Levels above 1, as in bitmaps, count as shares of the highest."""
    try:
        stack = _stacked(array, count, size)
        stack = _without_repeats(stack) if max(stack.shape[1:]) > _LARGEST_KEPT_SIDE else stack
        low, high = float(stack.min()), float(stack.max())
        if not math.isfinite(high - low):
            raise InputError("has patterns with NaN or infinite levels; give numbers")
        peak = max(high, -low, 1.0)
        if (
            high == peak
            and low in (0, -peak, peak)
            and all(((one == low) | (one == high)).all() for one in stack)
        ):
            return Patterns(PatternSet.from_masks(stack == high), signed=low < 0)
        if stack.size > MAX_ENTRIES:
            raise InputError(f"has grey patterns past the limit of {MAX_ENTRIES:,} pixels in all; use fewer")
        levels = stack.astype(np.float32) / np.float32(peak)
        return Patterns(PatternSet.grey((levels + 1) / 2 if low < 0 else levels), signed=low < 0)
    except InputError as error:
        raise InputError(f"{source}: {error}") from None


def _stacked(array: NDArray[Any], count: int | None, size: int | None) -> NDArray[Any]:
    """(M, H, W), also from MATLAB's (H, W, M) and from a matrix with a pattern in each row or column."""
    if count is not None and len(array) != count:
        if array.shape[-1] != count:
            raise InputError(
                f"holds {len(array)} patterns (shape {array.shape}), but there are {count} readings; give "
                "one for each pattern, or --pairs if they include complements, or --lag to skip the first few"
            )
        array = np.moveaxis(array, -1, 0)
    if array.ndim == 3:
        return array
    pixels = array.shape[1]
    width = size or math.isqrt(pixels)
    if pixels % width or (size is None and width * width != pixels):
        raise InputError(f"rows of {pixels} pixels do not fold into a picture; give its width with --size")
    return array.reshape(len(array), -1, width)


def _without_repeats(stack: NDArray[Any]) -> NDArray[Any]:
    """One value for each block of mirrors that move together, less a border that never changes."""
    varies = stack.min(axis=0) != stack.max(axis=0)
    if not varies.any():
        return stack
    for axis in (1, 2):
        first, last = np.flatnonzero(varies.any(axis=2 - axis))[[0, -1]]
        lines = np.moveaxis(stack, axis, 0)
        edges = [at for at in range(first + 1, last + 1) if not np.array_equal(lines[at], lines[at - 1])]
        widths = np.diff([first, *edges, last + 1])
        # Blocks differ by a mirror where the frame is no multiple of the pattern.
        blocks = round(widths.sum() / widths[widths <= widths.min() + (widths.min() > 2)].mean())
        centres = first + (np.arange(blocks) + 0.5) * widths.sum() / blocks
        stack = stack.take(centres.astype(int), axis)
    return stack


def numbered_files(folder: Path, suffixes: Collection[str]) -> list[Path]:
    """In the order of the numbers in their names, so that 2 comes before 10."""
    paths = [path for path in folder.iterdir() if path.suffix.lower() in suffixes and path.name[0] != "."]
    paths.sort(key=lambda path: [part.zfill(20) for part in re.findall(r"\d+|\D+", path.stem.casefold())])
    return paths


def _read_folder(folder: Path) -> NDArray[Any]:
    from PIL import Image

    paths = numbered_files(folder, PICTURE_SUFFIXES)
    if len(paths) < 2:
        raise InputError(f"{folder}: has no set of patterns; save one picture for each, as .bmp or .png")
    stack = None
    for index, path in enumerate(paths):
        with reading(path), Image.open(path) as image:
            check_size((len(paths), image.height, image.width), np.uint8)
            levels = np.asarray(
                image if image.mode[0] in "LIF" and image.mode != "LA" else image.convert("RGB")
            )
            if levels.ndim == 3 and np.ptp(levels, axis=2).any():
                raise InputError("is in colour; save each pattern as a grey or black-and-white picture")
            levels = levels[..., 0] if levels.ndim == 3 else levels
            if stack is None:
                check_size((len(paths), *levels.shape), levels.dtype)
                stack = np.empty((len(paths), *levels.shape), levels.dtype)
            if (levels.shape, levels.dtype) != (stack.shape[1:], stack.dtype):
                raise InputError(f"differs in size or depth from {paths[0].name}; keep only patterns there")
            stack[index] = levels
    return np.asarray(stack)
