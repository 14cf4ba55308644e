"""Learns the response from the data, as the shape that all bright echoes share."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d

from scotopic.pipelines.lidar.kernel import Doubles, Flags
from scotopic.pipelines.lidar.methods.matched_filter import strongest_peaks
from scotopic.pipelines.lidar.methods.pooled.stacks import (
    BRIGHT_PHOTONS,
    ENOUGH_PHOTONS,
    are_clear,
    centred,
    echo_windows,
    humps,
    stacked,
)
from scotopic.pipelines.lidar.methods.pooled.width import MUCH_WIDER, as_wide_as_the_echoes
from scotopic.pipelines.lidar.preparation.histograms import Histograms
from scotopic.pipelines.lidar.preparation.pulse import (
    FWHM_PER_SIGMA,
    Pulse,
    half_widths,
)

_SAMPLED_PIXELS = 128
_GROUPS = 5
_ROUNDS = 5
_ALIKE = 0.98
_LEAST_HUMP = 0.15


class Response(NamedTuple):
    matched: Pulse
    """What surfaces are looked for with. A learned tail is left out of it, since that may be a halo's."""
    fitted: Pulse
    """What they are placed with."""
    doubt_bins: float = 0.0
    """A skewed echo leaves it this uncertain where in it the surface lies."""


def learned_response(histograms: Histograms, given: Pulse, usable: Flags, *, has_layers: bool) -> Response:
    """It is `given` if that was measured, if the light is too faint, or if the echoes look like it.

    With `has_layers`, a second hump may be a second surface, and is left out.
    """
    if given.is_measured or not usable.any():
        return Response(given, given)
    pixels = np.random.default_rng(0).permutation(np.flatnonzero(usable))[:_SAMPLED_PIXELS]
    pulse = plain = as_wide_as_the_echoes(histograms, given, usable, pixels[: _SAMPLED_PIXELS // 2])
    for turn in range(_ROUNDS):
        peaks = strongest_peaks(histograms, pulse, usable, pixels=pixels)
        is_clear = are_clear(peaks, plain, BRIGHT_PHOTONS)
        positions, photons, _ = peaks[:, is_clear]
        if photons.sum() < ENOUGH_PHOTONS:
            return Response(plain, plain)
        windows = echo_windows(histograms, pixels[is_clear], positions, plain)
        by_depth = np.array_split(np.argsort(positions), min(_GROUPS, len(positions)))
        stacks = np.array([stacked(windows[group], photons[group]) for group in by_depth])
        # The response is the same in every pixel. Humps that differ from group to group are scenery.
        is_scenery = turn + 1 == _ROUNDS and not _agree(stacks, plain.sigma_bins, photons.sum() / len(stacks))
        found = _pulse_in(centred(np.median(stacks, axis=0), plain), plain.sigma_bins, has_layers)
        if found is None or found.sigma_bins > MUCH_WIDER * plain.sigma_bins:
            return Response(plain, plain)
        pulse, lags = found, np.arange(len(found.taps)) - found.centre
        skew_bins = np.average(lags, weights=pulse.taps * (abs(lags) < 3.5 * plain.sigma_bins))
        doubt_bins = float(np.sqrt(max(skew_bins**2 - 16 * plain.sigma_bins**2 / photons.sum(), 0)))
        if is_scenery or (not doubt_bins and _likeness(pulse, plain) > _ALIKE):
            return Response(plain, plain, doubt_bins)
        smooth = gaussian_filter1d(pulse.taps, plain.sigma_bins, mode="constant")
        if humps(smooth, int(smooth.argmax())).max() < _LEAST_HUMP * smooth.max():
            return Response(plain, pulse, doubt_bins)
    return Response(pulse, pulse, doubt_bins)


def _agree(stacks: Doubles, sigma_bins: float, group_photons: float) -> bool:
    smooth = gaussian_filter1d(stacks, sigma_bins)
    smooth /= np.linalg.norm(smooth, axis=1, keepdims=True) + 1e-30
    return bool((smooth @ smooth.T).min() > _ALIKE - 20 / group_photons)


def _pulse_in(stack: Doubles, sigma_bins: float, has_layers: bool) -> Pulse | None:
    """Only where the echo clearly outweighs the background, whose shape is unknown."""
    middle, smooth = len(stack) // 2, gaussian_filter1d(stack, sigma_bins)
    before = stack[: middle - int(4 * sigma_bins)]
    floor = max(np.median(part) for part in (before, before[: middle // 8], stack[-middle // 8 :]))
    is_echo = smooth > 2 * floor + 0.01 * smooth[middle]
    if has_layers:
        is_echo &= humps(smooth, middle) <= 0.2 * smooth
    echo = np.maximum(stack - floor, 0) * is_echo
    if smooth[middle] < 5 * floor or echo[middle] <= echo.max() / 2:
        return None
    taps = np.trim_zeros(echo)
    smoothed_bins = (
        sum(half_widths(gaussian_filter1d(np.pad(taps, 2), sigma_bins / 2, mode="constant"))) / FWHM_PER_SIGMA
    )
    sigma = float(np.sqrt(max(smoothed_bins**2 - sigma_bins**2 / 4, sigma_bins**2 / 4, 0.16)))
    return Pulse((taps / taps.sum()).astype(np.float32), middle - int(np.argmax(echo > 0)), sigma)


def _likeness(one: Pulse, other: Pulse) -> float:
    """The cosine between their taps."""
    places = np.arange(len(one.taps)) - one.centre + other.centre
    shifted = np.interp(places, np.arange(len(other.taps)), other.taps, left=0, right=0)
    return float(one.taps @ shifted * np.sqrt(one.width_bins * other.width_bins))
