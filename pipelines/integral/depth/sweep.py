"""A plain sweep: how badly the views disagree at each pixel and disparity."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from scotopic.kernels import njit
from scotopic.pipelines.integral.bands import LANES, Image, bin_pixels, run_in_bands
from scotopic.pipelines.integral.depth.shifts import (
    IMPULSE,
    OUTSIDE,
    Shifts,
    correlation_of,
    kept_noise,
    shift_band,
    smooth,
)
from scotopic.pipelines.integral.preparation.noise import NoiseModel, fit_noise, sample_rows
from scotopic.pipelines.integral.preparation.views import Views

_COST_FLOOR = 0.5


@dataclass(frozen=True)
class GreyViews:
    """Band-passed grey views (view, H, W), scaled so that their noise has unit variance."""

    images: Image
    correlation: float
    """Of the noise in neighbouring pixels."""

    @classmethod
    def of(cls, grey: Image) -> GreyViews:
        noise = grey_noise(grey)
        contrast = noise.stabilise(bin_pixels(_sample(grey), 4))
        # Dim views have nothing but noise in their finest detail, and bright ones need it.
        peak_to_noise = float(np.ptp(np.quantile(contrast, [0.01, 0.99])))
        side = float(np.interp(peak_to_noise, [3, 40], [0.3, 0.22]))
        sharpen = float(np.interp(peak_to_noise, [15, 60], [0, 0.88]))
        smoothed = smooth(IMPULSE, side)
        stabilised = noise.scaled(float(np.square(smoothed).sum())).stabilise(smooth(grey, side))
        response = _less_shading(smoothed / np.linalg.norm(smoothed), sharpen)
        return cls(_less_shading(stabilised, sharpen) / np.linalg.norm(response), correlation_of(response))


def _less_shading(images: Image, share: float) -> Image:
    """Gloss, flicker and vignetting change smooth shading from view to view, so it is poor evidence."""
    return images - share * smooth(smooth(images, 0.25), 1 / 3)


def grey_noise(grey: Image) -> NoiseModel:
    sample = _sample(grey)
    return fit_noise(sample, sample)


def _sample(grey: Image) -> Image:
    return sample_rows(grey[:: max(1, len(grey) // 2)], 1).reshape(1, -1, grey.shape[2])


def grey_stack(views: Views) -> Image:
    """The mean of the channels of the binned views, as (view, h, w)."""
    binned = views.binned
    grey = np.empty((views.count, binned.height, binned.width), np.float32)
    for index, image in enumerate(grey):
        np.mean(binned.values(index), axis=0, out=image)
    return grey


def outer_reach(offsets: NDArray[np.float64]) -> float:
    """Steps from the middle of the views to the outermost, along a row or column."""
    return float(np.ptp(offsets, axis=0).max() / 2)


def cost_spread(views: int, window: int) -> float:
    """The scale of what noise alone does to a cost that is averaged over a square window."""
    return math.sqrt(2 / (views - 1)) / window


def sweep_costs(grey: GreyViews, offsets: NDArray[np.float64], disparities: NDArray[np.float64]) -> Image:
    """(H, disparity, W): the logarithm of the variance between views, in units of the noise's."""
    _, height, width = grey.images.shape
    shifts = -disparities[:, None, None] * offsets
    kept = kept_noise(shifts, grey.correlation).mean(axis=1)
    costs = np.empty((height, len(disparities), width), np.float32)

    def fill(first: int, stop: int) -> None:
        band = costs[first:stop]
        _variances(grey.images, shifts, kept, first, band)
        band += _COST_FLOOR
        np.log(band, out=band)

    run_in_bands(fill, height, 16)
    return costs


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _variances(images: Image, shifts: Shifts, kept: Image, first_row: int, variances: Image) -> None:
    u, f = np.uint64, np.float32
    rows, _, width = variances.shape
    band, totals = np.empty(rows * width + LANES, np.float32), np.empty((3, rows * width), np.float32)
    # Taking one view's value from all of them keeps the squares within single precision.
    pivot = images[len(images) // 2, first_row : first_row + rows].ravel()
    for plane in range(len(shifts)):
        totals[:] = 0
        for view in range(len(images)):
            shift_band(images, view, shifts[plane, view], first_row, rows, 1, width, band)
            for x in range(u(rows * width)):
                seen = f(1) if band[x] < OUTSIDE else f(0)
                value = seen * (band[x] - pivot[x])
                totals[0, x] += seen
                totals[1, x] += value
                totals[2, x] += value * value
        for row in range(rows):
            for x in range(u(width)):
                at = u(row * width) + x
                count = totals[0, at]
                squares = max(totals[2, at] - totals[1, at] ** 2 / max(count, f(1)), f(0)) / kept[plane]
                # The logarithm of a variance from few views reads low, which would favour leaving the frame.
                variances[row, plane, x] = squares * count / (count - f(1)) ** 2 if count > f(1) else f(100)
