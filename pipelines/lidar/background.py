"""Fits the background, backscatter included: one shape in time, scaled for each pixel."""

from typing import NamedTuple

import numpy as np

from scotopic.pipelines.lidar.background_shape import COMB_PERIOD, fit_shape
from scotopic.pipelines.lidar.box_sums import neighbourhood_sums, running_sums
from scotopic.pipelines.lidar.histograms import Histograms, add_counts, count_between
from scotopic.pipelines.lidar.kernel import Doubles, Flags, Floats, Integers, kernel, subroutine
from scotopic.pipelines.lidar.pulse import Pulse
from scotopic.pipelines.lidar.shadows import shadow_starts

_BLOCK_SIDE = 8
_MAX_BLOCK_VALUES = 1 << 16
_ECHO_SIGMAS = 3.5
_LEVEL_PRIOR_COUNTS = 4.0
_DEAD_BELOW_EXPECTED = 15.0
_MIN_OVER_ECHOES = 3.0
_MIN_CONTRAST_ERRORS = 4.0
_LEAK_PER_ECHO = 0.3
_MAX_LEAKING_ECHOES = 0.6
_MAX_ERROR_FOR_SHADOWS = 0.15


class Background(NamedTuple):
    """Pixel `p` expects `levels[p] * shape[t] + flat[p]` photons in bin `t`."""

    shape: Doubles
    """It adds up to 1."""
    cumulative: Doubles
    """`shape` summed over the bins before each."""
    levels: Doubles
    flat: Doubles
    usable: Flags
    """False on hot and dead pixels, which are left out of sums."""
    shows_shadows: bool
    """Whether it outweighs the echoes. If not, it may be mostly their halos, whose gaps mean nothing."""
    error: float
    """How far the true background may stray from the fit, as a share of it, however many photons come."""
    least_contrast: float
    """Of an echo over it. Neighbours share its errors, so no number of pixels makes up for less."""


def fit_background(histograms: Histograms, pulse: Pulse, hot_counts: Doubles, echoes: Doubles) -> Background:
    """The background as open water would give it, before any shadow.

    `echoes` gives for each pixel the position of a known surface, whose bins are left out, or NaN.
    """
    bin_count, usable = histograms.bin_count, hot_counts == 0
    reach = _ECHO_SIGMAS * pulse.sigma_bins
    edges = np.nan_to_num(np.stack([echoes - reach + 0.5, echoes + 1.5 * reach + 1.5], axis=1))
    masks = np.clip(edges, 0, bin_count).astype(np.int64)
    stops = shadow_starts(histograms, usable, masks)
    # Each pixel is heeded from 0 to the first of these, and from the second to the third.
    limits = np.minimum(np.column_stack([masks, stops]), stops[:, None])
    blocks = _block_numbers(histograms)
    counts = np.zeros((blocks[-1] + 1, bin_count), np.float32)
    exposure_steps = np.zeros((len(counts), bin_count + 1), np.float32)
    heeded, in_masks = np.zeros((2, histograms.pixel_count))
    _sum_blocks(histograms, usable, limits, masks, blocks, counts, exposure_steps, heeded, in_masks)
    exposure = np.cumsum(exposure_steps, axis=1, out=exposure_steps)[:, :-1]
    shape, error = fit_shape(counts, exposure, pulse.sigma_bins)
    cumulative = running_sums(shape)

    share, bins = cumulative[limits] @ [1, -1, 1], limits @ [1, -1, 1]
    seen = np.stack([heeded * usable, share * usable]).reshape(2, *histograms.shape)
    near_counts, near_share = neighbourhood_sums(seen, 2).reshape(2, -1)
    typical = (near_counts + 1) / (near_share + 1e-3)
    levels = (heeded + _LEVEL_PRIOR_COUNTS) / (share + _LEVEL_PRIOR_COUNTS / typical)
    dead = (heeded == 0) & np.isnan(echoes) & (typical * share > _DEAD_BELOW_EXPECTED)
    flat = np.where(usable, 0, np.maximum(heeded - typical * share, 1) / (bins + 1))
    usable &= ~dead
    echo_counts = (in_masks - levels * (cumulative[masks] @ [-1, 1])) @ usable
    shows_shadows = error < _MAX_ERROR_FOR_SHADOWS and bool(levels @ usable > _MIN_OVER_ECHOES * echo_counts)
    # Bright echoes leave halos in the shape, which then fits no pixel well.
    leak = _LEAK_PER_ECHO * np.clip(echo_counts / (levels @ usable + 1e-9), 0, _MAX_LEAKING_ECHOES)
    least_contrast = _MIN_CONTRAST_ERRORS * float(np.hypot(error, leak))
    return Background(
        shape,
        cumulative,
        np.where(usable, levels, typical),
        flat,
        usable,
        shows_shadows,
        error,
        least_contrast,
    )


def _block_numbers(histograms: Histograms) -> Integers:
    most = int(np.clip(np.sqrt(_MAX_BLOCK_VALUES / histograms.bin_count), 1, 8))
    down, across = (np.arange(side) * min(most, -(-side // _BLOCK_SIDE)) // side for side in histograms.shape)
    return np.asarray(np.add.outer(down * (across[-1] + 1), across), np.int64).reshape(-1)


@kernel
def _sum_blocks(
    histograms: Histograms,
    usable: Flags,
    limits: Integers,
    masks: Integers,
    blocks: Integers,
    counts: Floats,
    exposure_steps: Floats,
    heeded: Doubles,
    in_masks: Doubles,
) -> None:
    for pixel in range(len(usable)):
        block = blocks[pixel]
        in_masks[pixel] = count_between(histograms, pixel, masks[pixel, 0], masks[pixel, 1])
        for first, stop in ((0, limits[pixel, 0]), (limits[pixel, 1], limits[pixel, 2])):
            heeded[pixel] += count_between(histograms, pixel, first, stop)
            if usable[pixel]:
                add_counts(histograms, pixel, first, stop, counts[block])
                exposure_steps[block, first] += 1
                exposure_steps[block, stop] -= 1


@subroutine
def observed_and_expected(
    histograms: Histograms, background: Background, members: Integers, first: float, stop: float
) -> tuple[float, float]:
    """The pixels' counts between two positions, and the background there."""
    low, high = min(max(int(first), 0), histograms.bin_count), min(max(int(stop), 0), histograms.bin_count)
    share = background.cumulative[high] - background.cumulative[low]
    observed, expected = 0.0, 0.0
    for pixel in members:
        observed += count_between(histograms, pixel, low, high)
        expected += background.levels[pixel] * share + background.flat[pixel] * (high - low)
    return observed, expected


@subroutine
def flank_factor(
    histograms: Histograms, background: Background, members: Integers, position: float, sigma_bins: float
) -> float:
    """By how much, at least, the pixels exceed the fitted background on either side of `position`."""
    factor, length = 1.0, max(5 * sigma_bins, COMB_PERIOD)
    for first in (position - _ECHO_SIGMAS * sigma_bins - length, position + 4 * sigma_bins + 2):
        observed, expected = observed_and_expected(histograms, background, members, first, first + length)
        if expected > 0:
            factor = max(factor, (observed - 1.5 * np.sqrt(observed)) / expected)
    return factor


@subroutine
def behind(
    histograms: Histograms, background: Background, members: Integers, position: float, sigma_bins: float
) -> tuple[float, float]:
    """Counts from behind a surface and what open water would give, where shadows can be trusted."""
    if not background.shows_shadows:
        return 0.0, 0.0
    first = position + 4 * sigma_bins + 2
    return observed_and_expected(histograms, background, members, first, float(histograms.bin_count))
