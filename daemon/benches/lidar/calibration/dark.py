"""Dark counts and hot pixels."""

import numpy as np
from pydantic import Field

from scotopic.config.errors import InputError
from scotopic.config.frames import Output
from scotopic.config.lidar import calibration as names
from scotopic.config.lidar.sequence import parts_of
from scotopic.config.lidar.timing import CAMERA
from scotopic.config.settings import Settings
from scotopic.daemon.benches.lidar.calibration.capture import (
    SAME_CAMERA,
    expose,
    is_array,
    is_scanned,
    scan_coarsely,
)
from scotopic.daemon.calibration import Bench, Findings, Procedure
from scotopic.pipelines.lidar.calibration.dark import measure_dark

_LONGEST_FRAME_US = 100
_FRAMES_PER_CYCLE = 2500


class DarkParameters(Settings):
    duration_s: float = Field(5.0, ge=0.1, le=600)
    """How long to count."""
    max_median_hz: float = Field(250.0, gt=0, le=1e6)
    """A median pixel that counts faster than this is taken to see light."""


def _measure(bench: Bench, parameters: DarkParameters) -> Findings:
    bench.stage(target="capped")
    # Counting needs no sync, which a locked laser may not give.
    if counting := parts_of(bench.rig).source.capabilities.counting:
        # The counter then holds a pixel of a million counts a second.
        frame_time_us = float(min(counting.max_count, _LONGEST_FRAME_US))
        camera = {f"devices.{CAMERA}.mode": "counting", f"devices.{CAMERA}.frame_time_us": frame_time_us}
        bench.set({**camera, "sequence.frames_per_cycle": _FRAMES_PER_CYCLE})
    exposure = expose(bench, parameters.duration_s)
    tally, frame_time_s = exposure.tally, exposure.timing.frame_time_us * 1e-6
    counts = tally.counts.sum(axis=1, dtype=np.float64).reshape(tally.shape)
    dark = measure_dark(counts, tally.frames, frame_time_s, counting, parameters.max_median_hz)
    maps = {
        names.DARK_RATE_HZ: Output(dark.rate_hz, "Hz"),
        names.HOT_PIXELS: Output((dark.hot | dark.dead).astype(np.uint8)),
    }
    lines = [
        f"dark counts: median {np.median(dark.rate_hz):.0f} a second, highest {dark.rate_hz.max():,.0f}",
        f"{dark.hot.sum()} hot and {dark.dead.sum()} dead pixels of {counts.size}",
    ]
    return Findings(lines, bench.valid_while(SAME_CAMERA, maps), pictures=maps)


DARK = Procedure(
    name="dark",
    title="Dark counts and hot pixels",
    setup="Let the camera warm up, then cap its lens. A laser that Scotopic controls stays locked.",
    parameters=DarkParameters,
    measure=_measure,
    stores=(names.DARK_RATE_HZ, names.HOT_PIXELS),
    suits=is_array,
)


class DetectorDarkParameters(Settings):
    duration_s: float = Field(2.0, ge=0.1, le=600)
    """How long to count."""
    max_hz: float = Field(5000.0, gt=0, le=1e7)
    """A detector that counts faster than this is taken to see light."""


def _measure_detector(bench: Bench, parameters: DetectorDarkParameters) -> Findings:
    bench.stage(target="capped")
    scan_coarsely(bench)
    parts, exposure = parts_of(bench.rig), expose(bench, parameters.duration_s)
    photons, timing = int(exposure.tally.counts.sum()), exposure.timing
    # The tagger keeps only the photons within its span of a sync pulse.
    watched_s = exposure.tally.exposure_ns.sum() * 1e-9 * min(parts.source.span_ps / timing.sync_period_ps, 1)
    rate_hz = float(photons / watched_s)
    if rate_hz > parameters.max_hz:
        raise InputError(
            f"the detector counts {rate_hz:,.0f} a second, so light is getting in; cap it, "
            "or raise max_hz if it really is that noisy"
        )
    if not photons:
        raise InputError("the detector never counted; check its power, and the level of the tagger's input")
    stored = {"detector_dark_hz": Output(np.array([rate_hz]), "Hz")}
    line = f"dark counts: {rate_hz:,.0f} a second, to within {rate_hz / photons**0.5:,.0f}"
    return Findings([line], bench.valid_while(SAME_CAMERA, stored))


DETECTOR_DARK = Procedure(
    name="dark",
    title="Dark counts",
    setup="Cap the detector. A laser that Scotopic controls stays locked, and must still give its sync.",
    parameters=DetectorDarkParameters,
    measure=_measure_detector,
    stores=("detector_dark_hz",),
    suits=is_scanned,
)
