"""Decodes cameras' raw files into counts, with black subtracted and the noise below it kept."""

import io
from typing import Any

import numpy as np
import rawpy
from numpy.typing import NDArray

from scotopic.config.integral.photo import Photo, bayer_cells, check_pixels

_ORIENTATION_OF_FLIP = (1, 2, 4, 3, 5, 8, 6, 7)


def decode_raw(data: bytes) -> Photo:
    with rawpy.imread(io.BytesIO(data)) as raw:
        check_pixels(raw.sizes.raw_height, raw.sizes.raw_width)
        black, orientation = raw.black_level_per_channel, _ORIENTATION_OF_FLIP[raw.sizes.flip & 7]
        white_level = float(raw.white_level - max(black))
        red, green, blue, _ = raw.camera_whitebalance
        if min(red, green, blue) <= 0:
            red, green, blue, _ = raw.daylight_whitebalance
        balance = (red / green, 1.0, blue / green) if min(red, green, blue) > 0 else (1.0, 1.0, 1.0)
        time = raw.other.timestamp
        taken = f"{time:%Y:%m:%d %H:%M:%S}" if time.year > 1970 else ""
        pixels: NDArray[np.float32]
        if raw.num_colors == 1:
            pixels = raw.raw_image_visible.astype(np.float32) - np.float32(black[0])
        elif raw.color_desc != b"RGBG":
            raise ValueError(f"its sensor has the colours {raw.color_desc.decode()}, not red, green and blue")
        elif raw.raw_pattern is None:
            pixels = raw.raw_image_visible[..., :3].astype(np.float32) - np.array(black[:3], np.float32)
        elif raw.raw_pattern.shape == (2, 2):
            pixels = _bayer_cells(raw)
        else:
            pixels = _interpolated(raw, len(raw.raw_pattern))
        return Photo(pixels, white_level, True, balance, orientation=orientation, taken=taken)


def _bayer_cells(raw: rawpy.RawPy) -> NDArray[np.float32]:
    top, left = raw.sizes.top_margin, raw.sizes.left_margin
    sites = [raw.raw_color(top + row, left + column) for row, column in np.ndindex(2, 2)]
    channels = [1 if site == 3 else site for site in sites]
    pixels = bayer_cells(raw.raw_image_visible, channels)
    black = bayer_cells(np.take(raw.black_level_per_channel, sites).reshape(2, 2), channels)
    for channel in range(3):
        pixels[..., channel] -= black[0, 0, channel]
    return pixels


def _interpolated(raw: rawpy.RawPy, period: int) -> NDArray[np.float32]:
    """One pixel for each photosite of an X-Trans sensor, which has every colour in any 3 x 3.

    LibRaw's own interpolation clips at black, or else rounds by more than a dark picture holds.
    """
    sites = raw.raw_colors_visible
    counts = raw.raw_image_visible - np.array(raw.black_level_per_channel, np.float32)[sites]
    # The border comes from one period further in, which keeps up the pattern.
    bordered = np.ix_(*(np.r_[period - 1, :length, length - period] for length in sites.shape))

    def around(values: NDArray[Any]) -> Any:
        wide = values[bordered]
        rows = wide[:-2] + 2 * wide[1:-1] + wide[2:]
        return rows[:, :-2] + 2 * rows[:, 1:-1] + rows[:, 2:]

    pixels = np.empty((*sites.shape, 3), np.float32)
    for channel, own in enumerate((sites == 0, sites % 2 == 1, sites == 2)):
        pixels[..., channel] = np.where(own, counts, around(counts * own) / around(own.astype(np.float32)))
    return pixels
