"""Finds the target, sweeping any delay, and puts the gate around it and the sync beside it."""

import math
from typing import Any

import numpy as np
from pydantic import Field

from scotopic.config.errors import InputError
from scotopic.config.lidar import calibration as names
from scotopic.config.lidar.sequence import Parts, parts_of
from scotopic.config.lidar.timing import FrameTiming, range_m_per_ps
from scotopic.config.settings import Settings
from scotopic.daemon.benches.lidar.calibration.capture import expose_at, scan_coarsely, timed_camera
from scotopic.daemon.calibration import Bench, Findings, Procedure, curve
from scotopic.pipelines.lidar.calibration.scene import Target, locate_target

_DELAYS = 5
_MARGIN_PS = 1000.0
# The lowest codes may never be produced, and skew takes some pixels 2 ns nearer to them.
_SYNC_FROM_GATE_PS = 2500.0
_NOTICEABLE_ZERO_PS = 500.0


class CentreParameters(Settings):
    nearest_m: float = Field(0.8, ge=0.1, le=100)
    """Echoes from nearer than this are backscatter or the instrument's window. The search starts here."""
    duration_s: float = Field(0.5, ge=0.05, le=600)
    """Length of the exposure at each of five delays, or of the only one without a delayer."""


def _measure(bench: Bench, parameters: CentreParameters) -> Findings:
    has_reference = names.KNN_REFERENCE in bench.stored()
    scan_coarsely(bench)
    rig, camera = bench.rig, timed_camera(bench)
    parts = parts_of(rig)
    useful_ps = [
        delay_ps for delay_ps in parts.delays_ps if delay_ps - parts.delays_ps[0] < parts.laser_period_ps
    ]
    steps = min(_DELAYS, len(useful_ps))
    sweep = [
        expose_at(bench, rig, useful_ps[index], parameters.duration_s, (step / steps, (step + 1) / steps))
        for step, index in enumerate(np.linspace(0, len(useful_ps) - 1, steps, dtype=int))
    ]
    timing = sweep[0].timing
    pixels, m_per_ps = camera.pixel_timing(timing), range_m_per_ps(timing.refractive_index)
    target = locate_target(sweep, pixels, parameters.nearest_m / m_per_ps)
    lines = [
        f"searched {target.searched}",
        f"the target lies from {target.near_ps * m_per_ps:.2f} to {target.far_ps * m_per_ps:.2f} m",
    ]
    gate_ns = _gate_around(target, timing, parameters.nearest_m / m_per_ps)
    if has_reference:
        # The reference and its painted labels hold only for their own gate, so a small move is not worth it.
        own_ns = parts.sequence.gate_start_ns, parts.sequence.gate_stop_ns
        if np.allclose(gate_ns, own_ns, rtol=0, atol=_MARGIN_PS / 2000):
            gate_ns = own_ns
        else:
            lines.append("the new gate takes the KNN reference out of force; run knn-reference after saving")
    return Findings(
        lines,
        settings=_settings_for(gate_ns, parts, timing, pixels.zero_range_ps),
        pictures={"echoes": curve(target.profile, "photons a frame", "range_m", target.times_ps * m_per_ps)},
    )


def _gate_around(target: Target, timing: FrameTiming, nearest_ps: float) -> tuple[float, float]:
    """The gate keeps its length, unless that would cut the target or reach into the backscatter."""
    centre_ps = (target.near_ps + target.far_ps) / 2
    half_ps = min((timing.gate_stop_ps - timing.gate_start_ps) / 2, centre_ps - nearest_ps)
    half_ps = max(half_ps, target.far_ps - centre_ps + _MARGIN_PS)
    half_ps = min(half_ps, centre_ps, timing.window_ps / 2 - _SYNC_FROM_GATE_PS)
    return round((centre_ps - half_ps) / 1000, 1), round((centre_ps + half_ps) / 1000, 1)


def _settings_for(
    gate_ns: tuple[float, float], parts: Parts, timing: FrameTiming, zero_ps: float
) -> dict[str, Any]:
    start_ns, stop_ns = gate_ns
    # The end of the gate that has the lowest codes.
    end_ps = 1000 * (start_ns if timing.direction == "forward" else stop_ns) + zero_ps
    wanted_ps = end_ps - timing.sign * _SYNC_FROM_GATE_PS
    delay_ps = min(parts.delays_ps, key=lambda delay_ps: parts.interval_ps(wanted_ps, delay_ps))
    # With a span of a whole period or more, a gate may even straddle the sync.
    furthest_ps = parts.interval_ps(end_ps, delay_ps) + 1000 * (stop_ns - start_ns)
    if parts.source.span_ps < min(furthest_ps, timing.laser_period_ps):
        raise InputError(
            "a gate around the target would lie outside the TDC's reach; "
            "shorten the gate, or change the sync cable"
        )
    settings: dict[str, Any] = {
        "sequence.gate_start_ns": start_ns,
        "sequence.gate_stop_ns": stop_ns,
        "sequence.pulses_in_flight": math.ceil(1000 * stop_ns / timing.laser_period_ps),
    }
    if parts.delayer:
        settings["devices.delayer.delay_ps"] = delay_ps
    # The rig's own check of the gate knows the offset, but no calibration.
    if abs(zero_ps) > _NOTICEABLE_ZERO_PS:
        settings["sequence.sync_offset_ps"] = round(timing.sync_offset_ps - zero_ps, -1)
    return settings


CENTRE = Procedure(
    name="centre",
    title="The gate and the delay that centre the target",
    setup="Put the target where it will be, further away than {nearest_m:g} m.",
    parameters=CentreParameters,
    measure=_measure,
    stores=("centre_settings",),
    needs_emission=True,
)
