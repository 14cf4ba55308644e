"""A photograph as an array that is linear in light, and how the bytes of a file become one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scotopic.config.errors import InputError

MAX_PIXELS = 80_000_000
RAW_SUFFIXES = frozenset(
    {".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dng", ".erf", ".fff", ".iiq", ".mos", ".mrw", ".nef"}
    | {".nrw", ".orf", ".pef", ".raf", ".rw2", ".rwl", ".sr2", ".srw"}
)


@dataclass(frozen=True)
class Photo:
    pixels: NDArray[np.float32]
    """(H, W, 3), or (H, W) if monochrome. Zero is dark, and noise below black stays negative."""
    white_level: float = 1.0
    """Values from here up are saturated."""
    is_raw: bool = False
    """Raw files are in the sensor's counts. Other integer files run from 0 to 1."""
    white_balance: tuple[float, float, float] = (1.0, 1.0, 1.0)
    """Gains that would make grey neutral. They have not been applied."""
    electrons_per_count: tuple[float, ...] | None = None
    """Of each channel, where known."""
    orientation: int = 1
    """The file's orientation tag, from 1 to 8 as in Exif. It has not been applied."""
    taken: str = ""
    """The file's time of capture, as text that sorts in order of time. Empty if it has none."""


def decode_photo(data: bytes, name: str, *, srgb: bool = True) -> Photo:
    """Decode a raw file, or a picture in any format that Pillow reads.

    A picture is taken as sRGB if it holds 8- to 16-bit codes, unless `srgb` is false.
    """
    from scotopic.config.integral.picture_files import decode_picture
    from scotopic.config.integral.raw_files import decode_raw

    try:
        # Most raw files are also TIFF files, whose first picture is a thumbnail.
        photo = None if PurePath(name).suffix.lower() in RAW_SUFFIXES else decode_picture(data, srgb)
        return photo or decode_raw(data)
    except MemoryError:
        raise
    except Exception as error:  # The decoders raise a dozen unrelated types on a damaged file.
        cause = error.args[0].decode() if error.args and isinstance(error.args[0], bytes) else error
        raise InputError(
            f"{name}: cannot be decoded ({cause}); use one complete photograph, raw or in a common format"
        ) from error


def linearise(pixels: NDArray[Any], *, srgb: bool = True, top_code: int = 0) -> NDArray[np.float32]:
    """Scale 8- and 16-bit codes to 0..1 and undo their sRGB curve. Other types are linear already.

    `top_code` stands for white, where that is less than the type's largest value.
    """
    if pixels.dtype.kind != "u" or pixels.dtype.itemsize > 2:
        with np.errstate(over="ignore"):
            return pixels.astype(np.float32)
    codes = np.arange(256**pixels.dtype.itemsize)
    levels = codes / (top_code or codes[-1])
    if srgb:
        levels = np.where(levels <= 0.04045, levels / 12.92, ((levels + 0.055) / 1.055) ** 2.4)
    linear: NDArray[np.float32] = levels.astype(np.float32)[pixels]
    return linear


def bayer_cells(mosaic: NDArray[Any], channels: Sequence[int]) -> NDArray[np.float32]:
    """One pixel for each 2 x 2 cell, so that the noise of neighbours stays independent.

    `channels` are those of a cell's sites, row by row. Green is the mean of its two.
    """
    height, width = mosaic.shape[0] // 2, mosaic.shape[1] // 2
    pixels = np.zeros((height, width, 3), np.float32)
    for (row, column), channel in zip(np.ndindex(2, 2), channels, strict=True):
        pixels[..., channel] += mosaic[row::2, column::2][:height, :width]
    pixels[..., 1] /= 2
    return pixels


def check_pixels(*lengths: int) -> None:
    if math.prod(lengths) > MAX_PIXELS:
        raise ValueError(f"it has more than {MAX_PIXELS:,} pixels")
