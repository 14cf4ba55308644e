"""What an operator focuses and exposes by."""

import math

import numpy as np

from scotopic.config.integral.photo import Photo

_SIDE_PX = 1024
_MOST_ROWS = 350


def sharpness(photo: Photo) -> float:
    """The RMS step between neighbouring pixels in the middle of the picture, over the RMS value there.

    Each step is multiplied by the one beside it and not by itself, so that noise does not pass for detail.
    """
    top, left = (max(side - _SIDE_PX, 0) // 2 for side in photo.pixels.shape[:2])
    middle = photo.pixels[top : top + _SIDE_PX, left : left + _SIDE_PX]
    grey = middle[..., 1].copy() if middle.ndim == 3 else middle
    across, down = np.diff(grey, axis=1), np.diff(grey, axis=0)
    detail = float((across[1:] * across[:-1]).sum() + (down[:, 1:] * down[:, :-1]).sum())
    power = float(np.square(grey).sum())
    return math.sqrt(detail / power) if 0 < detail < math.inf and power > 0 else 0.0


def clipped_share(photo: Photo) -> float:
    """A large picture is judged by evenly spaced rows."""
    rows = np.atleast_3d(photo.pixels[:: math.ceil(len(photo.pixels) / _MOST_ROWS)])
    is_clipped = np.logical_or.reduce([channel >= photo.white_level for channel in np.moveaxis(rows, 2, 0)])
    return float(np.count_nonzero(is_clipped) / is_clipped.size)
