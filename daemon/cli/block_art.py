"""Large digits, bar charts and pictures as rows of block characters."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

LARGE_ROWS = 5
_LETTERS = "0123456789-. "
_FONT = (
    "###| # |###|###|# #|###|###|###|###|###|   | |   ",
    "# #|## |  #|  #|# #|#  |#  |  #|# #|# #|   | |   ",
    "# #| # |###|###|###|###|###|  #|###|###|###| |   ",
    "# #| # |#  |  #|  #|  #|# #|  #|# #|  #|   | |   ",
    "###|###|###|###|  #|###|###|  #|###|###|   |#|   ",
)
# Windows' own console fonts have these, and no finer steps.
_BARS, _SHADES = " ▄█", " ░▒▓█"


def large(digits: str, width: int, height: int) -> list[str]:
    """As large as fits. Any other letter is shown as a dash."""
    places = [_LETTERS.index(letter if letter in _LETTERS else "-") for letter in digits]
    rows = [" ".join(row.split("|")[place] for place in places) for row in _FONT]
    across = max(min(width // len(rows[0]), 2 * (height // LARGE_ROWS)), 1)
    down = max(min(height // LARGE_ROWS, across), 1)
    return ["".join(cell * across for cell in row).replace("#", "█") for row in rows for _ in range(down)]


def bars(values: ArrayLike, width: int, height: int) -> list[str]:
    """From the lowest value to the highest. Each bar is the highest of its stretch, so no peak is missed."""
    data = np.asarray(values, float)
    peaks = np.maximum.reduceat(data, np.linspace(0, len(data), min(width, len(data)), False, dtype=int))
    halves = 1 + np.rint((2 * height - 1) * (peaks - peaks.min()) / (np.ptp(peaks) or 1))
    return _drawn(halves - 2 * np.arange(height)[::-1, None], _BARS)


def shaded(picture: NDArray[Any], width: int, height: int) -> list[str]:
    """A character is twice as high as it is wide."""
    step = max(picture.shape[0] / (2 * height), picture.shape[1] / width)
    rows, columns = np.arange(0, picture.shape[0], 2 * step), np.arange(0, picture.shape[1], step)
    grey = np.atleast_3d(picture[np.ix_(rows[:height].astype(int), columns[:width].astype(int))]).mean(axis=2)
    grey = np.nan_to_num(grey).clip(0)
    return _drawn(len(_SHADES) * np.sqrt(grey / (np.quantile(grey, 0.99) or 1)), _SHADES)


def _drawn(levels: NDArray[Any], letters: str) -> list[str]:
    return ["".join(letters[level] for level in row) for row in levels.clip(0, len(letters) - 1).astype(int)]
