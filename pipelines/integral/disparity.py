"""Depth from a plane sweep: its range, the disparity of each pixel, and the scene's main surfaces."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import uniform_filter

from scotopic.pipelines.integral.bands import Image, bin_pixels
from scotopic.pipelines.integral.regularise import pick_minima, regularise
from scotopic.pipelines.integral.sweep import GreyViews, grey_stack, sweep_costs
from scotopic.pipelines.integral.views import Views

_STEP_PX = 0.5
"""Motion of the outermost view from one plane to the next."""
_PLANES = (20, 96)
_SURVEY_PIXELS = 20_000
_SURVEY_REACH = 0.25
"""The outermost view may be shifted by this share of the longer side."""
_MAIN_SURFACES = 3
SURVEY_WINDOW = 5
_POOL_WINDOW = 7


@dataclass(frozen=True)
class DisparityMap:
    """Maps of the binned central view."""

    disparity_px: Image
    """In pixels of the full-size view."""
    confidence: Image
    """From 0, where the value only follows its neighbours, to 1."""


def estimate_disparity(views: Views) -> DisparityMap:
    """Find the scene's range of disparities in small copies of the views, then sweep it."""
    grey, reach = grey_stack(views), outer_reach(views.offsets)
    if reach < 0.25:
        return DisparityMap(*np.zeros((2, *grey.shape[1:]), np.float32))
    low, high, margin = find_range(grey, views.offsets)
    low, high = low - margin, high + margin
    planes = int(np.clip(math.ceil((high - low) * reach / _STEP_PX) + 1, *_PLANES))
    disparities = np.linspace(low, high, planes)
    smoothed = GreyViews.of(grey)
    costs = sweep_costs(smoothed, views.offsets, disparities)
    found = _choose(regularise(costs, smoothed.images[views.central]), costs, disparities, views.count)
    return DisparityMap(found.disparity_px * views.binning, found.confidence)


def rough_disparity(views: Views) -> float:
    """The middle of the scene's range, quickly."""
    if outer_reach(views.offsets) < 0.25:
        return 0.0
    return sum(find_range(grey_stack(views), views.offsets)[:2]) / 2 * views.binning


def outer_reach(offsets: NDArray[np.float64]) -> float:
    """Steps from the middle of the views to the outermost, along a row or column."""
    return float(np.ptp(offsets, axis=0).max() / 2)


def survey_views(grey: Image) -> tuple[GreyViews, int]:
    """Copies that are small enough to try every disparity on, and their binning."""
    _, height, width = grey.shape
    binning = max(1, min(math.ceil(math.sqrt(height * width / _SURVEY_PIXELS)), min(height, width) // 16))
    return GreyViews.of(bin_pixels(grey, binning)), binning


def survey(small: GreyViews, offsets: NDArray[np.float64]) -> tuple[Image, NDArray[np.float64]]:
    """Smoothed costs (h, disparity, w) over every plausible disparity, and those disparities."""
    longest = _SURVEY_REACH * max(small.images.shape[1:])
    # Fine steps near zero, for views with little parallax, and wider ones far out.
    shifts = [0.0]
    while shifts[-1] < longest:
        shifts.append(shifts[-1] + min(0.2 + 0.2 * shifts[-1], 1.0))
    disparities = np.union1d(shifts, np.negative(shifts)) / outer_reach(offsets)
    return uniform_filter(
        sweep_costs(small, offsets, disparities), (SURVEY_WINDOW, 1, SURVEY_WINDOW)
    ), disparities


def main_disparities(found: DisparityMap, views: Views) -> list[float]:
    """Disparities of up to three well-separated surfaces that fill most of the picture, nearest first."""
    values, weights = found.disparity_px.ravel(), found.confidence.ravel().astype(np.float64) + 1e-6
    low, high = np.quantile(values, [0.01, 0.99], weights=weights, method="inverted_cdf")
    apart = max(0.4 * views.binning / max(outer_reach(views.offsets), 0.5), (high - low) / 8)
    peaks: list[float] = []
    total = weights.sum()
    while len(peaks) < _MAIN_SURFACES and weights.sum() > 0.03 * total:
        counts, edges = np.histogram(values, 64, (low - apart, high + apart), weights=weights)
        tallest = np.argmax(np.convolve(counts, [1, 2, 1], "same"))
        near = np.abs(values - edges[tallest : tallest + 2].mean()) < apart
        if weights[near].sum() < 0.02 * total:
            break
        peaks.append(float(np.quantile(values[near], 0.5, weights=weights[near], method="inverted_cdf")))
        weights = np.where(np.abs(values - peaks[-1]) < apart, 0, weights)
    return sorted(peaks, reverse=True) or [float(np.median(values))]


def find_range(grey: Image, offsets: NDArray[np.float64]) -> tuple[float, float, float]:
    """The narrowest range that has a good disparity for nearly every pixel, and how far its ends may be out.

    Each pixel votes for its acceptable disparity nearest to the scene's best. So neither a plain surface nor
    a repeating pattern widens the range.
    """
    small, binning = survey_views(grey)
    fine, disparities = survey(small, offsets)
    anchor = disparities[np.argmin(fine.sum(axis=(0, 2)))]
    outwards = np.argsort(np.abs(disparities - anchor))
    shifts_px = (disparities * outer_reach(offsets)).astype(np.float32)
    ends = []
    # Wide windows find a faint surface if it is large.
    for costs, window in ((fine, SURVEY_WINDOW), (uniform_filter(fine[::3, :, ::3], (7, 1, 7)), 20)):
        least = costs.min(axis=1, keepdims=True)
        dip = costs.mean(axis=1, keepdims=True) - least
        # Close disparities read nearly the same pixels, so most of the noise cancels between their costs.
        apart_px = np.abs(shifts_px[costs.argmin(axis=1, keepdims=True)] - shifts_px[:, None])
        noise = cost_spread(len(offsets), window) * np.minimum(0.12 + apart_px / 10, 1)
        acceptable = costs <= least + 8 * noise + 0.1 * dip
        votes = disparities[outwards][np.argmax(acceptable[:, outwards], axis=1)]
        ends += list(np.quantile(votes, [0.002, 0.998]) * binning)
    low, high = float(min(ends)), float(max(ends))
    return low, high, 0.8 * binning / outer_reach(offsets) + 0.05 * (high - low)


def cost_spread(views: int, window: int) -> float:
    """The scale of what noise alone does to a cost that is averaged over a square window."""
    return math.sqrt(2 / (views - 1)) / window


def _choose(totals: Image, costs: Image, disparities: NDArray[np.float64], views: int) -> DisparityMap:
    best, lead, dip, slope, curvature = pick_minima(totals, costs)
    # One parabola through the costs of a small neighbourhood, where all of it lies on one surface.
    curvature = np.maximum(curvature, 0)
    pooled = uniform_filter(
        np.stack([best, dip, curvature, curvature * best - slope]), (1, _POOL_WINDOW, _POOL_WINDOW)
    )
    spread = cost_spread(views, _POOL_WINDOW)
    nudge = (pooled[3] - pooled[2] * best) / (pooled[2] + 1.5 * spread)
    position = best + np.where(np.abs(pooled[0] - best) < 1, np.clip(nudge, -0.6, 0.6), 0)
    evidence = np.maximum(pooled[1] / spread - 2.5, 0)
    support = np.tanh(evidence / 4)
    # Where nothing decides, the paths of semi-global matching leave streaks down the columns.
    position += (1 - support) * (uniform_filter(position, (1, 9)) - position)
    confidence = support * np.tanh(lead / spread / 4)
    disparity = np.interp(position, np.arange(len(disparities)), disparities)
    return DisparityMap(disparity.astype(np.float32), confidence)
