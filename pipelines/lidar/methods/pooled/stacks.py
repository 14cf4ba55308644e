"""Lines up bright echoes and adds them, to show what they share."""

import numpy as np
from scipy.ndimage import gaussian_filter1d, shift

from scotopic.pipelines.lidar.kernel import Doubles, Flags, Floats, Integers, kernel
from scotopic.pipelines.lidar.preparation.histograms import Histograms, bin_of, entry_at
from scotopic.pipelines.lidar.preparation.pulse import (
    Pulse,
    peak_bin,
)

BRIGHT_PHOTONS = 7
ENOUGH_PHOTONS = 500
_REACH_SIGMAS = 45


def are_clear(peaks: Doubles, pulse: Pulse, least_photons: float) -> Flags:
    """A peak whose rise lies before the gate may be backscatter."""
    positions, photons, confidence = peaks
    return np.asarray((photons > least_photons) & (confidence > 0.99) & (positions > 3 * pulse.sigma_bins))


def echo_windows(histograms: Histograms, pixels: Integers, positions: Doubles, pulse: Pulse) -> Doubles:
    """Counts as (pixel, lag), with `positions` in the middle, and NaN beyond the ends of the axis."""
    reach = int(_REACH_SIGMAS * pulse.sigma_bins)
    bins = np.rint(positions).astype(np.int64)[:, None] + np.arange(-reach, reach + 1)
    windows = np.where((bins >= 0) & (bins < histograms.bin_count), 0.0, np.nan)
    _copy_counts(histograms, pixels, bins[:, 0].copy(), windows)
    return windows


@kernel
def _copy_counts(histograms: Histograms, pixels: Integers, firsts: Integers, windows: Doubles) -> None:
    for index, pixel in enumerate(pixels):
        first, stop = firsts[index], firsts[index] + windows.shape[1]
        for entry in range(entry_at(histograms, pixel, first), entry_at(histograms, pixel, stop)):
            windows[index, bin_of(histograms, pixel, entry) - first] = histograms.counts[entry]


def stacked(windows: Doubles, photons: Doubles) -> Doubles:
    """The counts for one photon of echo. Where few windows reach, the light is taken to stay as it was."""
    seen = np.einsum("p,pl->l", photons, np.isfinite(windows))
    lags = np.flatnonzero(seen >= seen.max() / 2)
    return np.asarray(np.interp(np.arange(len(seen)), lags, np.nansum(windows, axis=0)[lags] / seen[lags]))


def centred(stack: Doubles, pulse: Pulse) -> Doubles:
    """The response's own peak marks the surface, and a tail pulls a match later than that."""
    top = peak_bin(gaussian_filter1d(stack, pulse.sigma_bins / 2))
    return np.asarray(shift(stack, len(stack) // 2 - top, mode="nearest")).clip(0)


def humps(values: Doubles | Floats, top: int) -> Doubles:
    """How far each value has risen again since the lowest between it and `top`."""
    lowest = np.append(np.minimum.accumulate(values[top::-1])[:0:-1], np.minimum.accumulate(values[top:]))
    return np.asarray(values - lowest, np.float64)
