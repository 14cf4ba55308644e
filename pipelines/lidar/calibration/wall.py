"""What a flat wall shows: each pixel's bin width and skew, the instrument's response, and zero range."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from scotopic.config.errors import InputError
from scotopic.config.lidar.timing import range_m_per_ps
from scotopic.pipelines.lidar.calibration.echoes import (
    Exposure,
    pulse_sigma_bins,
    strongest_echoes,
)
from scotopic.pipelines.lidar.kernel import Doubles, Flags
from scotopic.pipelines.lidar.preparation.alignment import PixelTiming
from scotopic.pipelines.lidar.preparation.pulse import FWHM_PER_SIGMA, measured_pulse
from scotopic.pipelines.lidar.preparation.self_timing import code_stretch

_SKEW_SIGMA_PS = 165.0
_SEARCH_PS = 2640.0
_WINDOW_TOLERANCE_PS = 2000.0
_LEAST_DELAYS = 3
_MAX_RESIDUAL_PS = 55.0
_LEAST_SHARE_TIMED = 0.75
_MAX_WIDTH_ERROR = 0.25
_RESPONSE_FWHMS = (4, 10)
_LEAST_RESPONSE_PHOTONS = 10_000


class PixelFit(NamedTuple):
    """Pixels row by row. Those that were not `timed` have the median pixel's values."""

    bin_width_ps: Doubles
    skew_ps: Doubles
    timed: Flags
    residual_ps: float | None
    """None if there was only one delay."""


class Response(NamedTuple):
    samples: Doubles
    """One a bin, with 1 at the peak."""
    peak_ps: float
    """The time of flight of the peak."""
    fwhm_ps: float
    """Without the widening that the TDC's codes and their alignment add."""


def slant_ps(time_of_flight_ps: float, field_of_view_deg: float, shape: tuple[int, ...]) -> Doubles:
    """How much later each pixel's echo of a square-on wall comes than the central one's."""
    pitch = 2 * math.tan(math.radians(field_of_view_deg / 2)) / shape[1]
    down, across = (np.arange(side) - (side - 1) / 2 for side in shape)
    slant: Doubles = np.hypot(1, pitch * np.hypot(down[:, None], across)).reshape(-1) - 1
    return time_of_flight_ps * slant


def find_wall(exposure: Exposure, pixels: PixelTiming, range_m: float) -> float:
    """The time of flight that the wall reads. It must read within half of its true range."""
    exposure.check_pile_up()
    timing = exposure.timing
    m_per_ps = range_m_per_ps(timing.refractive_index)
    true_ps, half_ps = range_m / m_per_ps, timing.window_ps / 2
    profile = exposure.histograms(pixels, true_ps - half_ps, true_ps + half_ps)[exposure.quiet].sum(axis=0)
    times_ps = true_ps - half_ps + np.arange(len(profile)) * timing.bin_width_ps
    sigma_bins = math.hypot(pulse_sigma_bins(timing), _SKEW_SIGMA_PS / timing.bin_width_ps)
    allowed = np.stack([np.abs(times_ps - true_ps) < true_ps / 2, np.ones(len(profile), np.bool_)])
    echoes = strongest_echoes(np.stack([profile, profile]), sigma_bins, allowed)
    wall_ps, strongest_ps = times_ps[0] + echoes.position_bins * timing.bin_width_ps
    if not echoes.height[1]:
        raise InputError("no wall was found: nothing echoes; uncap the lens and turn the laser up")
    # The instrument's own window may outshine the wall, and comes earlier by the wall's round trip.
    lead_ps = (wall_ps - strongest_ps - true_ps + half_ps) % timing.laser_period_ps - half_ps
    if not echoes.height[0] or (strongest_ps != wall_ps and abs(lead_ps) > _WINDOW_TOLERANCE_PS):
        raise InputError(
            f"no wall was found near {range_m:g} m: the strongest echo reads "
            f"{strongest_ps * m_per_ps:.2f} m; if that is the wall, set sequence.sync_offset_ps to "
            f"{timing.sync_offset_ps + true_ps - strongest_ps:.0f}, or else correct range_m"
        )
    return float(wall_ps)


def fit_pixels(exposures: Sequence[Exposure], wall_ps: float, lateness_ps: Doubles) -> PixelFit:
    """Fit each pixel's code of the wall's echo against the delay. `lateness_ps` is the wall's own shape."""
    timing = exposures[0].timing
    central_ps = np.array([exposure.timing.interval_ps(wall_ps) for exposure in exposures])
    echoes = [_echo_codes(*pair) for pair in zip(exposures, central_ps, strict=True)]
    codes, seen = (np.array(values) for values in zip(*echoes, strict=True))
    intervals_ps = central_ps[:, None] + timing.sign * lateness_ps
    points = np.maximum(seen.sum(axis=0), 1)
    mean_ps, mean_code = ((values * seen).sum(axis=0) / points for values in (intervals_ps, codes))
    timed, residual_ps = seen[0], None
    if len(exposures) == 1:
        # The end of the sync period stands in for a second delay, but shows only how the widths differ.
        level_ps = central_ps[0] + np.where(timed, mean_code * timing.bin_width_ps - mean_ps, 0)
        stretch, _ = code_stretch(exposures[0].tally.counts, level_ps / timing.bin_width_ps, timing)
        codes_per_ps = stretch / timing.bin_width_ps
    else:
        spread_ps, spread_codes = (intervals_ps - mean_ps) * seen, (codes - mean_code) * seen
        codes_per_ps = (spread_ps * spread_codes).sum(axis=0) / np.maximum(
            np.square(spread_ps).sum(axis=0), 1
        )
        residuals_ps = (spread_codes - codes_per_ps * spread_ps) * timing.bin_width_ps
        timed = np.abs(residuals_ps).max(axis=0) < max(_MAX_RESIDUAL_PS, timing.bin_width_ps)
        timed &= (points >= _LEAST_DELAYS) & (
            np.abs(codes_per_ps * timing.bin_width_ps - 1) < _MAX_WIDTH_ERROR
        )
        residual_ps = math.sqrt(np.square(residuals_ps[:, timed]).sum() / max((points[timed] - 2).sum(), 1))
    if timed.mean() < _LEAST_SHARE_TIMED:
        raise InputError(
            f"only {timed.sum()} of {timed.size} pixels saw the wall's echo where it was due; fill the view "
            "with the wall, raise duration_s or the laser's intensity, and check spad.bin_width_ps"
        )
    width_ps = 1 / np.where(timed, codes_per_ps, np.median(codes_per_ps[timed]))
    late_ps = timing.sign * (mean_code * width_ps - mean_ps)
    # Widths from one exposure have lopsided errors, which would move the zero of range.
    usual_ps = late_ps if len(exposures) > 1 else timing.sign * (mean_code * timing.bin_width_ps - mean_ps)
    skew_ps = np.where(timed, late_ps, np.median(late_ps[timed])) - np.median(usual_ps[timed])
    return PixelFit(width_ps, skew_ps, timed, residual_ps)


def _echo_codes(exposure: Exposure, interval_ps: float) -> tuple[Doubles, Flags]:
    timing, first = exposure.timing, exposure.timing.first_good_code
    counts = exposure.tally.counts[:, first : timing.code_count].astype(np.float64)
    codes, sigma_bins = np.arange(first, timing.code_count), pulse_sigma_bins(timing)
    expected, search, skew_sigma = np.divide([interval_ps, _SEARCH_PS, _SKEW_SIGMA_PS], timing.bin_width_ps)
    # The nominal bin width may be off, so first see where the array as a whole has it.
    whole = counts[exposure.quiet].sum(axis=0, keepdims=True)
    near = np.abs(codes - expected) < search
    typical = strongest_echoes(whole, math.hypot(sigma_bins, skew_sigma), near).position_bins
    echoes = strongest_echoes(counts, sigma_bins, np.abs(codes - first - typical) < search)
    return first + echoes.position_bins, echoes.height > 0


def measure_response(exposure: Exposure, pixels: PixelTiming, wall_ps: float) -> Response:
    """The wall's echo over all quiet pixels, sampled so that its peak falls on the middle of a bin."""
    width_ps, quiet = exposure.timing.bin_width_ps, exposure.quiet
    fwhm_bins, peak_ps = pulse_sigma_bins(exposure.timing) * FWHM_PER_SIGMA, wall_ps
    # Each round sizes and centres the next, since the rig's pulse width is only a guess.
    for _ in range(4):
        before, after = (math.ceil(fwhms * fwhm_bins) for fwhms in _RESPONSE_FWHMS)
        start_ps = peak_ps - before * width_ps
        echo = exposure.histograms(pixels, start_ps, peak_ps + after * width_ps)[quiet].sum(axis=0)
        # Backscatter ends at the wall, so each side has its own background.
        ends = math.ceil(fwhm_bins)
        echo -= np.where(np.arange(len(echo)) < before, echo[:ends].mean(), echo[-ends:].mean())
        peak = int(echo[1:-1].argmax()) + 1
        early, top, late = echo[peak - 1 : peak + 2]
        peak_ps = start_ps + (peak + (late - early) / (2 * (2 * top - early - late))) * width_ps
        fwhm_bins = measured_pulse(echo).sigma_bins * FWHM_PER_SIGMA
    if echo.sum() < _LEAST_RESPONSE_PHOTONS:
        raise InputError(
            f"the echo holds only {echo.sum():,.0f} photons; raise duration_s or the laser's intensity"
        )
    # A code's box adds a variance of 1/12 bin squared, and interpolating between codes 1/6.
    own_fwhm_bins = math.sqrt(max(fwhm_bins**2 - FWHM_PER_SIGMA**2 / 4, 0))
    return Response(np.maximum(echo / top, 0), float(peak_ps), own_fwhm_bins * width_ps)
