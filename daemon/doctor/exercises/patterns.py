"""Exercises of a digitiser and a projector."""

import math
import time
from collections.abc import Generator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scotopic.config.errors import DeviceError
from scotopic.config.rig import Rig
from scotopic.config.single_pixel.sequence import SinglePixelSequenceSettings
from scotopic.daemon.doctor.finding import Measurement, Measurements
from scotopic.drivers.kinds.digitiser import Digitiser
from scotopic.drivers.kinds.projector import LONGEST_START_LATENCY_S, Projector
from scotopic.drivers.sequences.single_pixel.marker import Readings, Timing, find_pulses, split_readings
from scotopic.drivers.sequences.single_pixel.upload_check import check_blanks

_DARK_S = 0.5
_PATTERNS = 46
_READ_S = 0.1
_REST_S = 5.0
"""Long enough for a projector to go idle, as it does between sessions."""


def sample_darkness(rig: Rig, digitiser: Digitiser[Any]) -> Measurements:
    yield "sampling"
    digitiser.start()
    levels, able = _read(digitiser, _DARK_S)[0], digitiser.capabilities
    yield "rate", f"{digitiser.rate_hz:,.2f} Hz for {digitiser.settings.rate_hz:,g} asked"
    yield "limits", f"{able.highest_rate_hz:,.0f} Hz, and {digitiser.highest_level:.4g} {able.level_unit}"
    if able.counts_photons:
        yield "dark level", f"{levels.mean() * digitiser.rate_hz:,.0f} {able.level_unit}"
    else:
        yield "dark level", f"{levels.mean():.4f} {able.unit}, with {levels.std():.4f} of noise in a sample"


def show_patterns(rig: Rig, projector: Projector[Any], digitiser: Digitiser[Any]) -> Measurements:
    assert isinstance(rig.sequence, SinglePixelSequenceSettings)
    patterns, settings = rig.sequence.pattern_set(), projector.settings
    count = min(_PATTERNS, patterns.exposure_count, settings.capabilities.room_beside_blanks - 1)
    blanks = max(settings.capabilities.blanks_after(count), 1)
    timing = replace(Timing.of(rig.sequence, projector, digitiser, count), blanks=blanks)
    yield "uploading patterns"
    projector.wake()
    started_s = time.perf_counter()
    projector.load(np.pad(patterns.exposures(0, count), [(0, timing.blanks), (0, 0), (0, 0)]), lambda _: None)
    yield "upload", f"{timing.pulses} patterns in {time.perf_counter() - started_s:.2f} s"

    samples, start = yield from _one_pass(projector, digitiser, timing)
    rises, falls = find_pulses(samples[1])
    yield "marker levels", f"{samples[1].min():.2f} to {samples[1].max():.2f}"
    yield "marker pulses", f"{len(rises)} for one pass of {timing.pulses} patterns"
    if len(rises) > 1:
        sample_us = 1e6 / digitiser.rate_hz
        width_us, period_us = np.mean(falls - rises) * sample_us, np.mean(np.diff(rises)) * sample_us
        yield "start latency", f"{max(rises[0] - start, 0) * sample_us / 1e3:.0f} ms"
        yield "marker width", f"{width_us:.0f} us for an exposure of {settings.exposure_us}"
        yield (
            "marker period",
            f"{period_us:.1f} us by the digitiser's clock, for {settings.period_s * 1e6:.0f}",
        )
    yield "light", _light(split_readings(samples, timing, projector.marker_advice), timing, digitiser)

    yield "resting"
    projector.make_safe()
    time.sleep(_REST_S)
    projector.check()
    samples, _ = yield from _one_pass(projector, digitiser, timing)
    readings = split_readings(samples, timing, projector.marker_advice)
    yield "light after a rest", _light(readings, timing, digitiser)


def _one_pass(
    projector: Projector[Any], digitiser: Digitiser[Any], timing: Timing
) -> Generator[Measurement | str, None, tuple[NDArray[np.float64], float]]:
    """The samples, and the one at which the start was ordered. A second pass would show in them."""
    yield "showing patterns"
    projector.wake()
    digitiser.start()
    sampling_s = time.perf_counter()
    lead = _read(digitiser, _READ_S)
    ordered_s = time.perf_counter()
    projector.start(timing.pulses)
    duration_s = time.perf_counter() - ordered_s + 1.5 * timing.pulses * projector.settings.period_s
    samples = np.hstack([lead, _read(digitiser, LONGEST_START_LATENCY_S + duration_s)])
    digitiser.make_safe()
    return samples, (ordered_s - sampling_s) * digitiser.rate_hz


def _light(readings: Readings, timing: Timing, digitiser: Digitiser[Any]) -> str:
    able = digitiser.capabilities
    lit, blank = np.split(readings.levels - readings.dark, [timing.patterns])
    levels = f"{lit.mean():.4f} {able.unit} in patterns and {blank.mean():.4f} in blank exposures"
    if not check_blanks(readings, timing.blanks, able):
        raise DeviceError(
            f"there is too little light to check the patterns: {levels}",
            "Uncover the detector, light the scene, or raise the detector's gain.",
        )
    return levels


def _read(digitiser: Digitiser[Any], duration_s: float) -> NDArray[np.float64]:
    count = math.ceil(_READ_S * digitiser.rate_hz)
    return np.hstack([digitiser.read(count) for _ in range(math.ceil(duration_s / _READ_S))])
