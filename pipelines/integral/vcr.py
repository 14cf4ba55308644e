"""Volumetric computational reconstruction: shift the views, add them and divide by their overlap."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from scotopic.pipelines.integral.bands import Image, run_in_bands
from scotopic.pipelines.integral.lanes import LANES, add_lanes
from scotopic.pipelines.integral.views import Views

Index = NDArray[np.int64]
_BAND_SAMPLES = 400_000


@dataclass(frozen=True)
class Tones:
    """Turns stored samples into light as they are read: `max(sample, floor) * gain + bias`.

    Gain and bias are constant over each cell of a grid, which is all that noise-free PPCI needs, so changing
    the method takes no second copy of the views.
    """

    floor: Image
    """(view,)"""
    gain: Image
    bias: Image
    """(view, channel, cell row, cell column), as for `gain`."""
    row_edges: Index
    column_edges: Index

    @classmethod
    def linear(cls, views: Views) -> Tones:
        gain, bias = (
            np.repeat(values, views.channels).reshape(-1, views.channels, 1, 1)
            for values in (views.scale, views.zero)
        )
        floor = np.full(len(gain), np.finfo(np.float32).min)
        return cls(floor, gain, bias, np.array([0, views.height]), np.array([0, views.width]))


def refocus(views: Views, disparities_px: Sequence[float], tones: Tones | None = None) -> Image:
    """Focal planes as (plane, H, W[, 3]), aligned with the centre of the grid.

    Shifts are bilinear. With `tones` they are rounded to whole pixels, as in the paper's non-uniform VCR.
    """
    planes = views.spares.take(len(disparities_px), views.height, views.width, views.channels)
    maps = [np.full((1, 1), disparity) for disparity in disparities_px]
    gather(views, maps, np.moveaxis(planes, 3, 1), tones=tones, subpixel=tones is None)
    return planes.reshape(-1, *views.shape)


def gather(
    views: Views,
    disparity_maps: Sequence[NDArray[Any]],
    images: Image,
    *,
    visible: NDArray[np.bool_] | None = None,
    tones: Tones | None = None,
    subpixel: bool = False,
) -> None:
    """Fill (image, channel, H, W) with the mean of the views, each pixel taken at its own disparity.

    A map has one value, or one for each binned pixel, in full-size pixels per step. `visible` is
    (view, *map shape). `images` may be a transposed array. `subpixel` is for views without `tones`.
    """
    tones = tones or Tones.linear(views)
    row_cells, column_cells = (
        np.repeat(np.arange(len(edges) - 1), np.diff(edges))
        for edges in (tones.row_edges, tones.column_edges)
    )
    maps = [np.ascontiguousarray(disparity, np.float64) for disparity in disparity_maps]
    seen = np.ones((views.count, 1, 1), np.bool_) if visible is None else visible
    steps = tuple(stride // images.itemsize for stride in images.strides[1:])

    def fill(first: int, stop: int) -> None:
        # Nearby planes read nearly the same rows, which are then still in the cache.
        for disparity, image in zip(maps, images, strict=True):
            _gather_rows(
                views.samples, views.offsets, disparity, seen, views.binning, subpixel,
                tones.floor, tones.gain, tones.bias, row_cells, column_cells, tones.column_edges,
                image.ravel("K"), steps, first, stop,
            )  # fmt: skip

    run_in_bands(fill, views.height, max(8, _BAND_SAMPLES // (views.width * views.channels)))


@njit(cache=True, nogil=True)
def _find_runs(
    offsets: NDArray[np.float64], disparity: NDArray[np.float64], visible: NDArray[np.bool_], row: int,
    binning: int, width: int, subpixel: bool, runs: Index, fractions: Image,
) -> int:  # fmt: skip
    """List the stretches of a row over which a view has one shift: (view, start, stop, dy, dx)."""
    count = 0
    columns = disparity.shape[1]
    for view in range(len(offsets)):
        joined = False
        for column in range(columns):
            if not visible[view, row, column]:
                joined = False
                continue
            down, right = disparity[row, column] * offsets[view, 0], disparity[row, column] * offsets[view, 1]
            if subpixel:
                dy, dx = int(np.floor(-down)), int(np.floor(-right))
            else:
                dy, dx = -int(np.floor(down + 0.5)), -int(np.floor(right + 0.5))
            if not (joined and runs[count - 1, 3] == dy and runs[count - 1, 4] == dx):
                runs[count, 0], runs[count, 1] = view, column * binning
                runs[count, 3], runs[count, 4] = dy, dx
                fractions[count, 0] = -down - dy if subpixel else 0
                fractions[count, 1] = -right - dx if subpixel else 0
                count += 1
                joined = True
            runs[count - 1, 2] = width if column == columns - 1 else (column + 1) * binning
    return count


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _gather_rows(
    samples: NDArray[Any], offsets: NDArray[np.float64], disparity: NDArray[np.float64],
    visible: NDArray[np.bool_], binning: int, subpixel: bool,
    floor: Image, gain: Image, bias: Image, row_cells: Index, column_cells: Index, column_edges: Index,
    image: Image, steps: tuple[int, ...], first_row: int, stop_row: int,
) -> None:  # fmt: skip
    _, channels, height, width = samples.shape
    flat = samples.reshape(-1)
    runs = np.empty((len(offsets) * disparity.shape[1], 5), np.int64)
    fractions = np.empty((len(runs), 2), np.float32)
    totals = np.empty((channels, width - width % LANES + LANES), np.float32)
    overlap_change = np.empty(width + 1, np.int32)
    map_row, run_count = -1, 0
    for y in range(first_row, stop_row):
        if map_row != min(y // binning, len(disparity) - 1):
            map_row = min(y // binning, len(disparity) - 1)
            run_count = _find_runs(
                offsets, disparity, visible, map_row, binning, width, subpixel, runs, fractions
            )
        overlap_change[:] = 0
        for channel in range(channels):
            total = totals[channel]
            total[:] = 0
            for run in range(run_count):
                view, source_y, dx = runs[run, 0], y + runs[run, 3], runs[run, 4]
                fy, fx = fractions[run, 0], fractions[run, 1]
                below, beside = int(fy > 0), int(fx > 0)
                start, stop = max(runs[run, 1], -dx), min(runs[run, 2], width - dx - beside)
                if source_y < 0 or source_y + below >= height or start >= stop:
                    continue
                if channel == 0:
                    overlap_change[start] += 1
                    overlap_change[stop] -= 1
                upper = ((view * channels + channel) * height + source_y) * width + dx
                lower, lowest = upper + below * width, floor[view]
                row, cell = row_cells[source_y], column_cells[start + dx]
                while start < stop:
                    span = (start, min(stop, column_edges[cell + 1] - dx))
                    scale, shift = gain[view, channel, row, cell], bias[view, channel, row, cell]
                    if below or beside:
                        taps = (upper, upper + beside, lower, lower + beside)
                        top, bottom = scale - scale * fy, scale * fy
                        weights = (top - top * fx, top * fx, bottom - bottom * fx, bottom * fx)
                        head, tail = start & -LANES, (span[1] - 1) & -LANES
                        add_lanes(total, head, span, flat, taps, weights, None, shift, width)
                        for x in range(head + LANES, tail, LANES):
                            add_lanes(total, x, None, flat, taps, weights, None, shift, width)
                        if tail > head:
                            add_lanes(total, tail, span, flat, taps, weights, None, shift, width)
                    else:
                        for x in range(start & -LANES, span[1], LANES):
                            add_lanes(total, x, span, flat, (upper,), (scale,), lowest, shift, width)
                    start, cell = span[1], cell + 1
        _store_row(totals, overlap_change, image[y * steps[1] :], steps)


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _store_row(totals: Image, overlap_change: NDArray[np.int32], row: Image, steps: tuple[int, ...]) -> None:
    """Divide by the overlap, and lay the colours side by side or in planes."""
    width = len(overlap_change) - 1
    weight = np.empty(width, np.float32)
    overlap = 0
    for x in range(width):
        overlap += overlap_change[x]
        weight[x] = overlap
    for x in range(width):
        weight[x] = np.float32(1) / max(weight[x], np.float32(1))
    if steps[2] == 3:
        for x in range(width):
            for channel in range(3):
                row[3 * x + channel] = totals[channel, x] * weight[x]
    else:
        for channel in range(len(totals)):
            target = row[channel * steps[0] :]
            for x in range(width):
                target[x] = totals[channel, x] * weight[x]
