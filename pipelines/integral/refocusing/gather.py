"""The mean of the views, shifted to a plane or to a disparity for each pixel."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scotopic.pipelines.integral.bands import LANES, Image, Index, run_in_bands
from scotopic.pipelines.integral.preparation.views import Views
from scotopic.pipelines.integral.refocusing.shifting import GROUP, SPAN, gather_rows

_BAND_SAMPLES = 400_000


@dataclass(frozen=True)
class ToneMap:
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
    def linear(cls, views: Views) -> ToneMap:
        gain, bias = (
            np.repeat(values, views.channels).reshape(-1, views.channels, 1, 1)
            for values in (views.scale, views.zero)
        )
        floor = np.full(len(gain), np.finfo(np.float32).min)
        return cls(floor, gain, bias, np.array([0, views.height]), np.array([0, views.width]))


def refocus(views: Views, disparities_px: Sequence[float], tones: ToneMap | None = None) -> Image:
    """Focal planes as (plane, H, W[, 3]), aligned with the centre of the grid.

    Shifts are bilinear. With `tones` they are rounded to whole pixels, as in the paper's non-uniform VCR.
    """
    planes = views.result_memory.take(len(disparities_px), views.height, views.width, views.channels)
    maps = [np.full((1, 1), disparity) for disparity in disparities_px]
    gather(views, maps, np.moveaxis(planes, 3, 1), tones=tones, subpixel=tones is None)
    return planes.reshape(-1, *views.shape)


def gather(
    views: Views,
    disparity_maps: Sequence[NDArray[Any]],
    images: Image,
    *,
    visible: NDArray[np.bool_] | None = None,
    tones: ToneMap | None = None,
    subpixel: bool = False,
    block: int | None = None,
) -> None:
    """Fill (image, channel, H, W) with the mean of the views, each pixel taken at its own disparity.

    A map has one value, or one for each `block` of pixels, which by default is a binned one. Its unit is
    full-size pixels per step. `visible` is (view, *map shape). `images` may be a transposed array.
    `subpixel` is for planes without `tones`.
    """
    tones = tones or ToneMap.linear(views)
    rows, columns = (
        np.column_stack([np.arange(len(edges) - 1), edges[1:]]).repeat(np.diff(edges), axis=0)
        for edges in (tones.row_edges, tones.column_edges)
    )
    # Views of one column change their shifts and cells at the same places along a row.
    by_column = np.argsort(views.offsets[:, 1], kind="stable")
    groups = np.append(by_column, np.full(-views.count % GROUP, -1)).reshape(-1, GROUP)
    maps = [np.ascontiguousarray(disparity, np.float64) for disparity in disparity_maps]
    seen = np.ones((views.count, *maps[0].shape), np.bool_) if visible is None else visible
    steps = tuple(stride // images.itemsize for stride in images.strides[1:])
    most_spans = min(views.width, maps[0].shape[1] * (1 + GROUP * len(tones.column_edges)))

    def fill(first: int, stop: int) -> None:
        spans, shares = np.empty(most_spans * len(groups) + 1, SPAN), np.empty(views.width, np.float32)
        totals = np.zeros((3, views.channels, views.width + LANES), np.float32)
        # Nearby planes read nearly the same rows, which are then still in the cache.
        for disparity, image in zip(maps, images, strict=True):
            gather_rows(
                views.padded, groups, views.offsets, disparity, seen, block or views.binning, subpixel,
                (tones.floor, tones.gain, tones.bias), rows, columns, image.ravel("K"), steps, first, stop,
                spans, totals, shares,
            )  # fmt: skip

    run_in_bands(fill, views.height, max(8, _BAND_SAMPLES // (views.width * views.channels)))
