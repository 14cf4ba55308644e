"""The background's shape in time: smooth but for the TDC's comb, and with the echo of a wall kept out."""

import numpy as np

from scotopic.pipelines.lidar.box_sums import box_sums
from scotopic.pipelines.lidar.histograms import Histograms
from scotopic.pipelines.lidar.kernel import Doubles, Flags, Floats

COMB_PERIOD = 8
_SHAPE_PRIOR_COUNTS = 60.0
_LEAST_ERROR = 0.03
_MIN_SEEN_SHARE = 0.01
_MAX_TOOTH_WIDTH = 3.0


def without_comb_teeth(histograms: Histograms) -> tuple[Histograms, Doubles]:
    """A badly clocked TDC piles most events on every eighth code, in heaps that look like echoes.

    Returns the histograms without those codes, and how many counts each pixel lost.
    """
    if histograms.is_full:
        summed = histograms.counts.reshape(histograms.pixel_count, -1).sum(axis=0)
    else:
        summed = np.bincount(histograms.bins, histograms.counts, histograms.bin_count).astype(np.float32)
    is_kept = _comb(summed, np.ones_like(summed)) < _MAX_TOOTH_WIDTH
    if is_kept.all():
        return histograms, np.zeros(histograms.pixel_count)
    kept = np.tile(is_kept, histograms.pixel_count) if histograms.is_full else is_kept[histograms.bins]
    lost = np.bincount(histograms.entry_pixels(), histograms.counts * ~kept, histograms.pixel_count)
    return histograms._replace(counts=histograms.counts * kept), lost.astype(np.float64)


def fit_shape(counts: Floats, block_exposure: Floats, sigma_bins: float) -> tuple[Doubles, float]:
    """The shape, adding up to 1, and its relative error, from photons and pixels by (block, bin)."""
    comb = _comb(counts.sum(axis=0), block_exposure.sum(axis=0))
    exposure = block_exposure * comb
    # An echo that is too faint to show in any block may still show in their sum.
    all_counts, all_exposure = counts, exposure
    if len(counts) > 1:
        all_counts, all_exposure = (np.vstack([rows, rows.sum(axis=0)]) for rows in (counts, exposure))
    echoes = _shared_echoes(all_counts, all_exposure, sigma_bins)
    kept = ~(echoes[: len(counts)] | echoes[-1])
    counts, exposure = counts * kept, exposure * kept
    # A block that lost bins must not change the shape by being brighter or dimmer than the others.
    rough = counts.sum(axis=0) / (exposure.sum(axis=0) + 1e-3)
    brightness = (counts.sum(axis=1) + 1) / (exposure @ rough + 1)
    summed = np.stack([counts.sum(axis=0), brightness @ exposure])
    # Each narrower average leans on the wider one until it has photons enough.
    rate = np.full(len(comb), (summed[0].sum() + 1) / (summed[1].sum() + 1))
    reaches = [max(1, round(0.7 * sigma_bins))]
    while reaches[-1] * 6 < len(comb):
        reaches.append(reaches[-1] * 3)
    for reach in reversed(reaches):
        photons, pixels = box_sums(summed, reach)
        rate = (photons + _SHAPE_PRIOR_COUNTS) / (pixels + _SHAPE_PRIOR_COUNTS / rate)
    seen = np.flatnonzero(summed[1] / comb >= _MIN_SEEN_SHARE * (summed[1] / comb).max())
    rate = np.exp(np.interp(np.arange(len(rate)), seen, np.log(rate[seen])))
    return rate * comb / (rate @ comb), _roughness(counts, exposure)


def _roughness(counts: Floats, exposure: Doubles) -> float:
    """Light has passed through the pulse, so jumps from bin to bin beyond shot noise are the TDC's errors."""
    photons, pixels = box_sums(np.stack([counts, exposure]), 1)
    share = exposure / (pixels + 1e-9)
    expected = photons * share
    variance = expected * (1 - share)
    excess = ((counts - expected) ** 2 - variance).sum(axis=1)
    excess -= 3 * np.sqrt((2 * variance**2 + variance).sum(axis=1))
    squared = np.sort(excess / ((variance * expected).sum(axis=1) + 1))[len(counts) * 3 // 4]
    return float(np.sqrt(_LEAST_ERROR**2 + max(squared, 0.0)))


def _comb(counts: Floats, exposure: Floats) -> Doubles:
    """The relative width of each bin, where that repeats as it does in a TDC's interpolator."""
    rate = counts / np.maximum(exposure, 1)
    mean = (box_sums(rate, COMB_PERIOD // 2) + box_sums(rate, COMB_PERIOD // 2 - 1)) / (2 * COMB_PERIOD)
    whole = len(rate) // COMB_PERIOD * COMB_PERIOD
    filled = counts[:whole].reshape(-1, COMB_PERIOD).sum(axis=1) > 10 * COMB_PERIOD
    ratios = (rate / np.maximum(mean, 1e-12))[:whole].reshape(-1, COMB_PERIOD)[filled]
    if len(ratios) < 10:
        return np.ones(len(rate))
    return np.resize(np.maximum(np.sort(ratios, axis=0)[len(ratios) // 2], 1e-3), len(rate))


def _shared_echoes(counts: Floats, exposure: Doubles, sigma_bins: float) -> Flags:
    """Bins round a peak that stands above what both of its sides lead up to, as a wall's echo does.

    The front of the backscatter does not: the decay behind it points at its top.
    """
    length, reach = counts.shape[1], max(1, round(1.5 * sigma_bins))
    near, far = 2 * reach + 1 + round(sigma_bins), 4 * reach + 2 + round(sigma_bins)
    photons, pixels = box_sums(np.stack([counts, exposure]), reach, far)
    rate = (photons + 1) / (pixels + 1e-9) * (pixels > 0.5)
    level = np.zeros(counts.shape)
    for side in (-1, 1):
        beside, beyond = (rate[:, far + side * offset :][:, :length] for offset in (near, far))
        trend = np.clip(beside / np.where(beyond > 0, beyond, np.inf), 1, 1.6)
        np.maximum(level, beside * trend ** (near / (far - near)), out=level)
    expected = level * pixels[:, far:-far]
    is_peak = photons[:, far:-far] > (1 + 2 * _LEAST_ERROR) * expected + 3 * np.sqrt(expected)
    return box_sums(is_peak.astype(np.float32), round(2.5 * sigma_bins)) > 0
