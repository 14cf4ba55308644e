"""Finds pixels that are bright in the same place in every view."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scotopic.kernels import njit
from scotopic.pipelines.integral.bands import Image, Index, run_in_bands
from scotopic.pipelines.integral.preparation.views import Views

_WITNESSES = 4


def find_hot_pixels(views: Views) -> tuple[Index, ...]:
    """(channels, rows, columns) of lone spikes in the minimum of views from all over the scan."""
    found: dict[int, Index] = {0: np.empty((0, 3), np.int64)}
    witnesses = np.linspace(0, views.count - 1, _WITNESSES).round().astype(np.int64)

    def search(first: int, stop: int) -> None:
        hot = np.zeros((views.channels, stop - first, views.width), np.bool_)
        least = np.empty((3, views.width + 2), np.float32)
        _mark_spikes(views.samples, views.scale, views.zero, witnesses, first, least, hot)
        found[first] = np.column_stack(np.unravel_index(np.flatnonzero(hot), hot.shape)) + np.array(
            [0, first, 0]
        )

    if views.count >= _WITNESSES:
        run_in_bands(search, views.height, 64)
    return tuple(np.concatenate([found[first] for first in sorted(found)]).T)


@contextmanager
def hot_pixels_hidden(views: Views, hot_pixels: tuple[Index, ...]) -> Iterator[None]:
    """Replace hot pixels by their neighbours' mean for a while. They would pose as a surface at infinity."""
    channel, y, x = hot_pixels
    samples, binned = views.samples[: views.count], views.binned.samples[: views.count]
    original = samples[:, channel, y, x]
    sides = [(np.abs(y - 1), x), (y, np.abs(x - 1))]
    sides += [
        (np.where(y + 1 < views.height, y + 1, y - 1), x),
        (y, np.where(x + 1 < views.width, x + 1, x - 1)),
    ]
    repaired = np.mean([samples[:, channel, row, column] for row, column in sides], axis=0)
    cell = (
        slice(None),
        channel,
        np.minimum(y // views.binning, views.binned.height - 1),
        np.minimum(x // views.binning, views.binned.width - 1),
    )
    original_cells = binned[cell]
    try:
        if views.binning > 1:
            scale = (views.scale / views.binned.scale)[: views.count, None] / views.binning**2
            lowest = 0 if binned.dtype == np.uint16 else -np.inf
            binned[cell] = np.maximum(original_cells - (original - repaired) * scale, lowest)
        samples[:, channel, y, x] = repaired
        yield
    finally:
        binned[cell] = original_cells
        samples[:, channel, y, x] = original


@njit(cache=True, nogil=True, fastmath=True)
def _mark_spikes(
    samples: NDArray[Any], scale: Image, zero: Image, witnesses: Index, first_row: int, least: Image,
    hot: NDArray[np.bool_],
) -> None:  # fmt: skip
    _, channels, height, width = samples.shape
    for channel in range(channels):
        for row in range(-1, hot.shape[1] + 1):
            y = height - 1 - abs(height - 1 - abs(first_row + row))
            above, here, below = least[(row + 1) % 3], least[(row + 2) % 3], least[(row + 3) % 3]
            below[:] = 1e30
            for view in witnesses:
                line, gain, bias = samples[view, channel, y], scale[view], zero[view]
                for x in range(width):
                    below[x + 1] = min(below[x + 1], np.float32(line[x]) * gain + bias)
            below[0], below[width + 1] = below[2], below[width - 1]
            if row < 1:
                continue
            marks = hot[channel, row - 1]
            for x in range(width):
                ring = (
                    above[x],
                    above[x + 1],
                    above[x + 2],
                    here[x],
                    here[x + 2],
                    below[x],
                    below[x + 1],
                    below[x + 2],
                )
                high, low = max(ring), min(ring)
                marks[x] = here[x + 1] - high > np.float32(3) * (high - low)
