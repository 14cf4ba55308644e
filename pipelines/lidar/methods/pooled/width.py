"""Measures the echoes' width, if the pulse was given far too narrow."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import gaussian_filter1d
from scipy.sparse import csr_array

from scotopic.pipelines.lidar.kernel import Doubles, Flags, Integers
from scotopic.pipelines.lidar.methods.matched_filter import strongest_peaks
from scotopic.pipelines.lidar.methods.pooled.background import smooth_rate
from scotopic.pipelines.lidar.methods.pooled.stacks import (
    BRIGHT_PHOTONS,
    ENOUGH_PHOTONS,
    are_clear,
    centred,
    echo_windows,
    stacked,
)
from scotopic.pipelines.lidar.preparation.histograms import Histograms, full_histograms
from scotopic.pipelines.lidar.preparation.pulse import (
    FWHM_PER_SIGMA,
    Pulse,
    gaussian_pulse,
    half_widths,
)

MUCH_WIDER = 2.0
_TREND_SIGMAS = 10
_PAIR_GAPS_SIGMAS = np.array([0.7, 1.2, 3, 3.6, 24, 27])


def as_wide_as_the_echoes(histograms: Histograms, given: Pulse, usable: Flags, pixels: Integers) -> Pulse:
    """Double the width while that takes in far more of most 3 x 3 sums, and then measure single pixels."""
    levelled, sizes = _levelled_sample(histograms, given, usable, pixels)
    singles, everyone = np.arange(len(pixels)), np.ones(levelled.pixel_count, bool)

    def peaks_of(pulse: Pulse, rows: Integers) -> Doubles:
        found = strongest_peaks(levelled, pulse, everyone, pixels=rows)
        found[1] /= sizes[rows]
        return found

    pulse, peaks = given, peaks_of(given, singles + len(pixels))
    while 30 * pulse.sigma_bins < min(histograms.bin_count, 4096):
        wider = gaussian_pulse(2 * FWHM_PER_SIGMA * pulse.sigma_bins)
        found = peaks_of(wider, singles + len(pixels))
        is_clear = are_clear(found, wider, BRIGHT_PHOTONS / 2)
        if not is_clear.any() or np.median(peaks[1, is_clear] / found[1, is_clear]) > 0.72:
            break
        pulse, peaks = wider, found
    if pulse is given:
        return given
    # Slopes and rough surfaces widen a sum too, so each pixel is lined up by its own peak.
    own = peaks_of(wider, singles)[0]
    is_clear = are_clear(peaks, pulse, BRIGHT_PHOTONS / 2) & (abs(own - peaks[0]) < 2 * pulse.sigma_bins)
    pixels, positions, photons = pixels[is_clear], own[is_clear], peaks[1, is_clear]
    if photons.sum() < ENOUGH_PHOTONS / 3 or _are_narrow(
        echo_windows(histograms, pixels, positions, given), given
    ):
        return given

    # A pixel's own noise makes any hump look narrow and even, so they are lined up by the sums' peaks too.
    shapes = [
        _measured(echo_windows(histograms, pixels, each, pulse), photons, pulse)
        for each in (positions, peaks[0, is_clear])
    ]
    width, (extent, skew, lag) = float(shapes[0][0]), np.max(shapes, axis=0)
    # Backscatter is a wide hump too. It falls slowly, fills much of the axis, or is uniform but no wall.
    noise_bins = extent * (0.03 + 1 / np.sqrt(np.median(photons)))
    is_uniform = np.subtract(*np.percentile(peaks[0, is_clear], [84, 16])) < noise_bins
    is_unlike_a_wall = extent > 6.5 * FWHM_PER_SIGMA * given.sigma_bins or lag > 0.1
    is_backscatter = skew > 2 or extent > 0.15 * histograms.bin_count or (is_uniform and is_unlike_a_wall)
    is_wide = width >= MUCH_WIDER * FWHM_PER_SIGMA * given.sigma_bins
    return gaussian_pulse(width) if is_wide and not is_backscatter else given


def _measured(windows: Doubles, photons: Doubles, pulse: Pulse) -> Doubles:
    """The echoes' width at half height, their fall over their rise, and their foot's lag in widths."""
    stack = centred(stacked(windows, photons), pulse)
    middle, reach = len(stack) // 2, int(6 * pulse.sigma_bins)
    near = gaussian_filter1d(stack, pulse.sigma_bins / 2)[middle - reach : middle + reach + 1]
    near -= max(near[:reach].min(), near[reach:].min())
    rise, fall = half_widths(near)
    width = np.sqrt(max((rise + fall) ** 2 - (FWHM_PER_SIGMA * pulse.sigma_bins / 2) ** 2, 0))
    foot, top = (
        np.average(np.arange(len(near)), weights=(near - share * near.max()).clip(1e-12))
        for share in (0.1, 0.6)
    )
    return np.array([width, fall / max(rise, 1e-9), (foot - top) / max(width, 1)])


def _are_narrow(windows: Doubles, pulse: Pulse) -> bool:
    """A row of side lobes is no wide echo. It has far more pairs of photons that lie close together."""
    lags = np.ceil(pulse.sigma_bins * _PAIR_GAPS_SIGMAS).astype(int)
    pairs = [np.nansum(windows[:, lag:] * windows[:, :-lag]) / (windows.shape[1] - lag) for lag in lags]
    close, apart, far = np.reshape(pairs, (3, -1)).mean(axis=1)
    return bool(close - apart > 0.6 * (close - far))


def _levelled_sample(
    histograms: Histograms, pulse: Pulse, usable: Flags, pixels: Integers
) -> tuple[Histograms, Integers]:
    """A row of `pixels`, a row of the 3 x 3 sums round them, and how many pixels went into each.

    The backscatter is scaled down, or else its start would be every pixel's highest peak.
    """
    padded = np.pad(
        np.where(usable, np.arange(len(usable)), -1).reshape(histograms.shape), 1, constant_values=-1
    )
    near = sliding_window_view(padded, (3, 3))[np.divmod(pixels, histograms.columns)].reshape(-1, 9)
    sizes = np.append(np.ones(len(pixels), int), np.sum(near >= 0, axis=1))
    chosen = (
        np.ones(sizes.sum(), np.float32),
        np.append(pixels, near[near >= 0]),
        np.append(0, sizes.cumsum()),
    )
    members = csr_array(chosen, (len(sizes), len(usable)))
    if histograms.is_full:
        sample = full_histograms(
            (members @ histograms.counts.reshape(len(usable), -1)).reshape(2, len(pixels), -1)
        )
        bins, counts = np.arange(sample.bin_count), sample.counts.reshape(-1, sample.bin_count)
    else:
        listed = histograms.counts, histograms.bins, histograms.starts
        sums = (members @ csr_array(listed, (len(usable), histograms.bin_count))).sorted_indices()
        bins, counts = sums.indices.astype(np.int32), sums.data[None]
        sample = Histograms(
            2, len(pixels), histograms.bin_count, sums.indptr.astype(np.int64), sums.data, bins, False
        )
    width = round(_TREND_SIGMAS * pulse.sigma_bins)
    trend = smooth_rate(np.bincount(bins // width, counts.sum(axis=0), 1).astype(float), ends="nearest")
    counts *= np.interp(bins / width - 0.5, np.arange(len(trend)), np.minimum(np.median(trend) / trend, 1))
    return sample, sizes
