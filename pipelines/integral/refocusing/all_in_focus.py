"""The all-in-focus image: each pixel from the views that can see it, at its own disparity."""

import numpy as np
from numpy.typing import NDArray

from scotopic.kernels import njit
from scotopic.pipelines.integral.bands import Image, run_in_bands
from scotopic.pipelines.integral.depth.disparity import DisparityMap
from scotopic.pipelines.integral.depth.sweep import outer_reach
from scotopic.pipelines.integral.preparation.views import Views
from scotopic.pipelines.integral.refocusing.gather import ToneMap, gather

_CLEARANCE_PX = 1.5


def all_in_focus(views: Views, found: DisparityMap, tones: ToneMap | None = None) -> Image:
    """(H, W[, 3]). Shifts are rounded, which blurs less than interpolation and leaves the noise white."""
    image = views.result_memory.take(1, views.height, views.width, views.channels)
    gather(
        views,
        [steadied(views, found)],
        np.moveaxis(image, 3, 1),
        visible=find_visible(views, found),
        tones=tones,
    )
    return image.reshape(views.shape)


def steadied(views: Views, found: DisparityMap) -> Image:
    """The disparities to merge at. A binned sweep's jitter would cut large rows into short, slow runs."""
    if views.binning == 1:
        return found.disparity_px
    slack_px = views.binning * (0.08 + 0.5 * (1 - found.confidence))
    return _level_runs(found.disparity_px, slack_px / max(outer_reach(views.offsets), 0.5))


@njit(cache=True, nogil=True)
def _level_runs(disparity: Image, slack: Image) -> Image:
    """Along each row, replace the longest runs that stay within the slack of one value by such a value."""
    levelled = np.empty_like(disparity)
    height, width = disparity.shape
    for y in range(height):
        start = 0
        while start < width:
            stop, low, high = start, -np.inf, np.inf
            while (
                stop < width
                and abs(disparity[y, stop] - min(max(disparity[y, stop], low), high)) <= slack[y, stop]
            ):
                low = max(low, disparity[y, stop] - slack[y, stop])
                high = min(high, disparity[y, stop] + slack[y, stop])
                stop += 1
            levelled[y, start:stop] = (low + high) / 2
            start = stop
    return levelled


def find_visible(views: Views, found: DisparityMap) -> NDArray[np.bool_]:
    """(view, h, w): whether a binned pixel lies inside a view, with no nearer surface in front of it."""
    disparity = found.disparity_px / views.binning
    visible = np.empty((views.count, *disparity.shape), np.bool_)

    def test(first: int, stop: int) -> None:
        landing = np.empty(disparity.shape, np.uint32)
        for view in range(first, stop):
            down, right = views.offsets[view].astype(np.float32)
            nearest = np.full(disparity.size + 1, -1e30, np.float32)
            _test_depths(disparity, down, right, nearest, landing, visible[view])

    run_in_bands(test, views.count, 4)
    visible[views.central] |= ~visible.any(axis=0)
    return visible


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _test_depths(
    disparity: Image, down: np.float32, right: np.float32, nearest: Image, landing: NDArray[np.uint32],
    visible: NDArray[np.bool_],
) -> None:  # fmt: skip
    height, width = disparity.shape
    # A surface hides another only if it moves past it by more than rounding can explain.
    clearance = np.float32(_CLEARANCE_PX / max(abs(float(down)), abs(float(right)), 1e-3))
    half = np.float32(0.5)
    for y in range(height):
        for x in range(width):
            row = np.int32(y) - np.int32(np.floor(disparity[y, x] * down + half))
            column = np.int32(x) - np.int32(np.floor(disparity[y, x] * right + half))
            inside = (row >= 0) & (row < height) & (column >= 0) & (column < width)
            landing[y, x] = row * width + column if inside else height * width
        for x in range(width):
            nearest[landing[y, x]] = max(nearest[landing[y, x]], disparity[y, x])
    nearest[-1] = 1e30
    for y in range(height):
        for x in range(width):
            visible[y, x] = nearest[landing[y, x]] <= disparity[y, x] + clearance
