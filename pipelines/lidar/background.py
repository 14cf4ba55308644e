"""Fits the background, backscatter included: one shape in time, scaled for each pixel."""

from typing import NamedTuple

import numpy as np

from scotopic.pipelines.lidar.histograms import Histograms, add_histogram, bin_of, count_between, entry_at
from scotopic.pipelines.lidar.kernel import Doubles, Flags, Floats, Integers, kernel, subroutine, total
from scotopic.pipelines.lidar.pulse import Pulse

_COMB_PERIOD = 8
_BLOCK_SIDE = 8
_MAX_BLOCK_VALUES = 1 << 16
_ECHO_SIGMAS = 3.5
_SHAPE_PRIOR_COUNTS = 60.0
_LEVEL_PRIOR_COUNTS = 4.0
_DEAD_BELOW_EXPECTED = 15.0
MODEL_ERROR = 0.03
"""How far the true background may stray from the fit, as a share of it, however many photons there are."""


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


def fit_background(histograms: Histograms, pulse: Pulse, hot_counts: Doubles, echoes: Doubles) -> Background:
    """`echoes` gives for each pixel the position of a known surface, whose bins are left out, or NaN."""
    bin_count, usable = histograms.bin_count, hot_counts == 0
    reach = _ECHO_SIGMAS * pulse.sigma_bins
    edges = np.nan_to_num(np.stack([echoes - reach + 0.5, echoes + 1.5 * reach + 1.5], axis=1))
    masks = np.clip(edges, 0, bin_count).astype(np.int64)
    blocks = _block_numbers(histograms)
    counts = np.zeros((blocks[-1] + 1, bin_count), np.float32)
    exposure_steps = np.zeros((len(counts), bin_count + 1), np.float32)
    outside = np.zeros(histograms.pixel_count)
    _sum_blocks(histograms, usable, masks, blocks, counts, exposure_steps, outside)
    shape = _fit_shape(counts, np.cumsum(exposure_steps[:, :-1], axis=1), pulse.sigma_bins)
    cumulative = np.concatenate([[0.0], np.cumsum(shape)])

    share = 1 - (cumulative[masks[:, 1]] - cumulative[masks[:, 0]])
    seen = np.stack([outside * usable, share * usable]).reshape(2, *histograms.shape)
    near_counts, near_share = _box(_box(seen, 2).swapaxes(1, 2), 2).swapaxes(1, 2).reshape(2, -1)
    typical = (near_counts + 1) / (near_share + 1e-3)
    levels = (outside + _LEVEL_PRIOR_COUNTS) / (share + _LEVEL_PRIOR_COUNTS / typical)
    dead = (outside == 0) & np.isnan(echoes) & (typical > _DEAD_BELOW_EXPECTED)
    flat = np.where(
        usable, 0, np.maximum(outside - typical * share, 0) / (bin_count + 1 - np.diff(masks)[:, 0])
    )
    return Background(shape, cumulative, np.where(usable, levels, typical), flat, usable & ~dead)


def _block_numbers(histograms: Histograms) -> Integers:
    most = int(np.clip(np.sqrt(_MAX_BLOCK_VALUES / histograms.bin_count), 1, 8))
    down, across = (np.arange(side) * min(most, -(-side // _BLOCK_SIDE)) // side for side in histograms.shape)
    return np.add.outer(down * (across[-1] + 1), across).reshape(-1).astype(np.int64)


@kernel
def _sum_blocks(
    histograms: Histograms,
    usable: Flags,
    masks: Integers,
    blocks: Integers,
    counts: Floats,
    exposure_steps: Floats,
    outside: Doubles,
) -> None:
    for pixel in range(len(usable)):
        first, stop = (
            entry_at(histograms, pixel, masks[pixel, 0]),
            entry_at(histograms, pixel, masks[pixel, 1]),
        )
        before = histograms.counts[histograms.starts[pixel] : first]
        outside[pixel] = total(before) + total(histograms.counts[stop : histograms.starts[pixel + 1]])
        if usable[pixel]:
            block = blocks[pixel]
            add_histogram(histograms, pixel, counts[block])
            for entry in range(first, stop):
                counts[block, bin_of(histograms, pixel, entry)] -= histograms.counts[entry]
            exposure_steps[block, 0] += 1
            exposure_steps[block, masks[pixel, 0]] -= 1
            exposure_steps[block, masks[pixel, 1]] += 1


def _box(values: Doubles | Floats, reach: int, margin: int = 0) -> Doubles:
    """Sums over `reach` bins either side along the last axis, for `margin` bins beyond its ends too."""
    length, lead = values.shape[-1], reach + margin + 1
    sums = np.zeros((*values.shape[:-1], length + 2 * lead - 1))
    np.cumsum(values, axis=-1, dtype=np.float64, out=sums[..., lead : lead + length])
    sums[..., lead + length :] = sums[..., lead + length - 1, None]
    return sums[..., 2 * reach + 1 :] - sums[..., : -2 * reach - 1]


def _fit_shape(block_counts: Floats, block_exposure: Floats, sigma_bins: float) -> Doubles:
    counts = np.maximum(block_counts, 0)
    comb = _comb(counts.sum(axis=0), block_exposure.sum(axis=0))
    exposure = block_exposure * comb
    kept = ~_shared_echoes(counts, exposure, sigma_bins)
    counts, exposure = counts * kept, exposure * kept
    # A block that lost bins must not change the shape by being brighter or dimmer than the others.
    rough = counts.sum(axis=0) / (exposure.sum(axis=0) + 1e-3)
    brightness = (counts.sum(axis=1) + 1) / (exposure @ rough + 1)
    summed = np.stack([counts.sum(axis=0), brightness @ exposure])
    # Each narrower average leans on the wider one until it has photons enough, which also bridges gaps.
    rate = np.full(len(comb), (summed[0].sum() + 1) / (summed[1].sum() + 1))
    reaches = [max(1, round(0.7 * sigma_bins))]
    while reaches[-1] * 6 < len(comb):
        reaches.append(reaches[-1] * 3)
    for reach in reversed(reaches):
        photons, pixels = _box(summed, reach)
        rate = (photons + _SHAPE_PRIOR_COUNTS) / (pixels + _SHAPE_PRIOR_COUNTS / rate)
    shape: Doubles = rate * comb / (rate @ comb)
    return shape


def _comb(counts: Floats, exposure: Floats) -> Doubles:
    """The relative width of each bin, where that repeats as it does in a TDC's interpolator."""
    rate = counts / np.maximum(exposure, 1)
    mean = (_box(rate, _COMB_PERIOD // 2) + _box(rate, _COMB_PERIOD // 2 - 1)) / (2 * _COMB_PERIOD)
    whole = len(rate) // _COMB_PERIOD * _COMB_PERIOD
    filled = counts[:whole].reshape(-1, _COMB_PERIOD).sum(axis=1) > 10 * _COMB_PERIOD
    ratios = (rate / np.maximum(mean, 1e-12))[:whole].reshape(-1, _COMB_PERIOD)[filled]
    if len(ratios) < 10:
        return np.ones(len(rate))
    return np.resize(np.maximum(np.sort(ratios, axis=0)[len(ratios) // 2], 1e-3), len(rate))


def _shared_echoes(counts: Floats, exposure: Doubles, sigma_bins: float) -> Flags:
    """Bins round a peak that stands above what both of its sides lead up to, as a wall's echo does.

    The front of the backscatter does not: the decay behind it points at its top.
    """
    length, reach = counts.shape[1], max(1, round(1.5 * sigma_bins))
    near, far = 2 * reach + 1 + round(sigma_bins), 4 * reach + 2 + round(sigma_bins)
    photons, pixels = _box(np.stack([counts, exposure]), reach, far)
    rate = (photons + 1) / (pixels + 1e-9) * (pixels > 0.5)
    level = np.zeros(counts.shape)
    for side in (-1, 1):
        beside, beyond = (rate[:, far + side * offset :][:, :length] for offset in (near, far))
        trend = np.clip(beside / np.where(beyond > 0, beyond, np.inf), 1, 1.6)
        np.maximum(level, beside * trend ** (near / (far - near)), out=level)
    expected = level * pixels[:, far:-far]
    is_peak = photons[:, far:-far] > (1 + 2 * MODEL_ERROR) * expected + 3 * np.sqrt(expected)
    return _box(is_peak.astype(np.float32), round(2.5 * sigma_bins)) > 0


@subroutine
def flank_factor(
    histograms: Histograms, background: Background, members: Integers, position: float, sigma_bins: float
) -> float:
    """By how much, at least, the pixels exceed the fitted background on either side of `position`."""
    factor = 1.0
    length = max(int(5 * sigma_bins), _COMB_PERIOD)
    for first in (int(position - _ECHO_SIGMAS * sigma_bins) - length, int(position + 4 * sigma_bins) + 2):
        low, high = (
            min(max(first, 0), histograms.bin_count),
            min(max(first + length, 0), histograms.bin_count),
        )
        share = background.cumulative[high] - background.cumulative[low]
        observed, expected = 0.0, 0.0
        for pixel in members:
            observed += count_between(histograms, pixel, low, high)
            expected += background.levels[pixel] * share + background.flat[pixel] * (high - low)
        if expected > 0:
            factor = max(factor, (observed - 1.5 * np.sqrt(observed)) / expected)
    return factor
