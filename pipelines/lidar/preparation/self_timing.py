"""Learns each pixel's skew and bin width during a session, from two instants that all pixels share.

One is the echo of the instrument's own window, at zero range and before the gate. The other is the end of the
sync period, where each pixel's codes run out. Nothing in the scene is used, so no shape is flattened.
"""

import numpy as np

from scotopic.config.lidar.timing import FrameTiming
from scotopic.pipelines.lidar.kernel import Doubles
from scotopic.pipelines.lidar.methods.matched_filter import strongest_peaks
from scotopic.pipelines.lidar.preparation.alignment import PixelTiming
from scotopic.pipelines.lidar.preparation.code_counts import CodeCounts
from scotopic.pipelines.lidar.preparation.histograms import full_histograms
from scotopic.pipelines.lidar.preparation.pulse import gaussian_pulse
from scotopic.pipelines.lidar.preparation.window import Tally

_LEARNING_S = 120.0
_RELEARN_GROWTH = 1.4
_CODE_PS = 55.0
"""The next two are in codes of about this width. Finer codes count several to one."""
_SEARCH_CODES = 56
_MAX_SKEW_SPREAD_CODES = 6.0
_MIN_SHARE_WITH_ECHO = 0.8
# Real arrays have bin widths within 2 % of each other.
_BIN_WIDTH_SPREAD = 0.007
_FWHM_SIGMAS = 2.355


class SelfTiming:
    def __init__(self, like: Tally) -> None:
        self.learned: PixelTiming | None = None
        self._tally = like.empty_like()
        self._next_frames = 0.0

    def restart(self) -> None:
        """The codes have moved. What was learned holds until as many frames have come again."""
        self._tally.clear()
        if self.learned is None:
            self._next_frames = 0.0

    def learn(self, cycle: Tally, timing: FrameTiming) -> None:
        if self._next_frames * timing.frame_time_us > _LEARNING_S * 1e6:
            return
        self._tally.add(cycle)
        if self._tally.frames >= self._next_frames:
            self._next_frames = _RELEARN_GROWTH * self._tally.frames
            self.learned = _estimate(self._tally, timing) or self.learned


def _fineness(timing: FrameTiming) -> int:
    return max(int(_CODE_PS / timing.bin_width_ps), 1)


def _estimate(tally: Tally, timing: FrameTiming) -> PixelTiming | None:
    counts, fineness = tally.counts, _fineness(timing)
    search = fineness * _SEARCH_CODES
    # The sync offset may be a few nanoseconds out, so a wide search comes first.
    typical = float(timing.interval_ps(0)) / timing.bin_width_ps
    pulse = gaussian_pulse(timing.pulse_fwhm_ps / timing.bin_width_ps)
    for reach in (2 * search, search):
        first, stop = (
            max(round(typical) - reach, timing.first_good_code),
            min(round(typical) + reach, timing.code_count),
        )
        if not first < typical < stop:
            return None
        near_zero = full_histograms(counts[:, first:stop].reshape(*tally.shape, -1))
        position, photons, confidence = strongest_peaks(near_zero, pulse, np.ones(len(counts), np.bool_))
        seen = confidence > 0.9
        if seen.mean() < _MIN_SHARE_WITH_ECHO:
            return None
        typical = first + float(np.median(position[seen]))
    echo_codes = np.where(seen, first + position, typical)
    is_in_gate = timing.time_of_flight_ps(typical) < timing.gate_stop_ps
    if is_in_gate or 1.48 * np.median(np.abs(echo_codes - typical)) > fineness * _MAX_SKEW_SPREAD_CODES:
        return None
    stretch, trust = code_stretch(counts, echo_codes, timing)
    bin_width_ps = timing.bin_width_ps / np.where(seen, stretch, 1.0)
    skew_ps = timing.sign * (echo_codes * bin_width_ps - typical * timing.bin_width_ps)
    echo_sigma_ps = timing.pulse_fwhm_ps / _FWHM_SIGMAS / np.sqrt(np.maximum(photons, 1))
    skew_sigma_ps = np.where(seen, echo_sigma_ps, skew_ps[seen].std())
    return PixelTiming(
        bin_width_ps, skew_ps, 0.0, skew_sigma_ps, _BIN_WIDTH_SPREAD * np.sqrt(1 - trust * seen)
    )


def code_stretch(counts: CodeCounts, echo_codes: Doubles, timing: FrameTiming) -> tuple[Doubles, Doubles]:
    """Each pixel's codes from the echo to the period's end, over the typical pixel's, and how trusted."""
    last, search = round(timing.sync_period_ps / timing.bin_width_ps), _fineness(timing) * _SEARCH_CODES
    span = last - float(np.median(echo_codes))
    if last + search > timing.code_count or span < 3 * search:
        return np.ones(len(counts)), np.zeros(len(counts))
    # The last code in use falls short of the end by the mean gap between counts, give or take as much.
    gap = 2 * search / (counts[:, last - 3 * search : last - search].sum(axis=1) + 0.1)
    stop = last + search
    ends = stop - np.argmax(counts[:, stop - 1 : last - 3 * search : -1] > 0, axis=1) + gap
    excess = ends - echo_codes - np.median(ends - echo_codes)
    spread = _BIN_WIDTH_SPREAD * span
    trust = spread**2 / (spread**2 + gap**2 + 0.1)
    stretch: Doubles = 1 + np.clip(trust * excess, -3 * spread, 3 * spread) / span
    return stretch, trust
