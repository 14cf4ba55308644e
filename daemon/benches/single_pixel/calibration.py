"""The single-pixel bench's calibrations. The first may change the gain, on which the others depend."""

import math
from typing import Any

import numpy as np
from pydantic import Field

from scotopic.config.errors import InputError, RigError
from scotopic.config.frames import Meta, Output
from scotopic.config.overrides import with_changes
from scotopic.config.rig import Rig
from scotopic.config.rig_parser import check_rig, parse_rig
from scotopic.config.settings import Settings
from scotopic.config.single_pixel.calibration import DARK_V
from scotopic.config.single_pixel.kinds import DigitiserSettings, ProjectorSettings
from scotopic.config.single_pixel.sequence import MIN_USABLE_SAMPLES, SinglePixelSequenceSettings
from scotopic.daemon.calibration import Bench, Findings, Procedure, curve
from scotopic.daemon.calibration.conditions import under_conditions
from scotopic.drivers.sequences.single_pixel.marker import find_pulses
from scotopic.pipelines.single_pixel.calibration.photodiode import (
    Pass,
    count_rate_range,
    dark_readings,
    signal_range,
    spelled,
    step_response,
)

_RANGE_NAME = "signal_range_v"
# No small multiple of this is a whole sample, so exposures start at every phase of the DAQ's clock.
_PHASE_STEP_SAMPLES = 0.38
_EMPTY_TANK = "Switch the light on and take the target out."


class SweepParameters(Settings):
    sweeps: int = Field(3, ge=1, le=1000)
    """Sweeps of the rig's patterns to measure."""


class RangeParameters(SweepParameters):
    peak_share: float = Field(0.8, gt=0, lt=1)
    """Highest share of the detector's saturation that the signal may reach."""


class SettlingParameters(SweepParameters):
    tolerance: float = Field(0.01, ge=0.001, le=0.2)
    """Share of a step that may be left when samples start to count."""
    exposure_us: int = Field(2000, ge=1000, le=90_000)
    """Exposure, and darkness, while measuring. It must be twice the settling time."""


def _passes(bench: Bench, sweeps: int) -> tuple[list[Pass], Meta]:
    """With the header of the last."""
    rig, passes = bench.rig, []
    header: Meta = {}
    assert isinstance(rig.sequence, SinglePixelSequenceSettings)
    if rig.sequence.is_holding:
        bench.set({"sequence.hold": "nothing"})
    able = rig.device("daq", DigitiserSettings).capabilities
    for block in bench.blocks("raw/daq/samples", sweeps):
        if block.meta["rejected"]:
            continue
        samples, header = block.dense()[0].astype(np.float64), block.meta
        scale = header["rate_hz"] if able.counts_photons else 1
        for levels, marker_v in np.split(samples, header["batch_starts"][1:], axis=1):
            rises, falls = find_pulses(marker_v)
            passes.append(Pass(scale * levels, rises, int((falls - rises).min()), able.level_unit))
    if not passes:
        raise InputError("no sweep arrived from the daemon; calibrate again")
    return passes, header


def _same_detector(daq: DigitiserSettings) -> list[str]:
    return [*(f"devices.daq.{field}" for field in daq.detector_fields), "identity.daq.serial_number"]


def _allows_gain(rig: Rig, gain_db: int) -> bool:
    """A higher gain settles more slowly, and the exposure may be too short for it."""
    try:
        check_rig(parse_rig(with_changes(rig.to_document(), {"devices.daq.gain_db": gain_db})))
    except RigError:
        return False
    return True


def _measure_range(bench: Bench, parameters: RangeParameters) -> Findings:
    bench.stage(target="white")
    rig = bench.rig
    daq = rig.device("daq", DigitiserSettings)
    passes, _ = _passes(bench, parameters.sweeps)
    if daq.capabilities.counts_photons:
        return _count_rate_findings(bench, daq, passes, parameters)
    floor_v, peak_v = signal_range(passes, daq.capabilities.step)
    peaks_v = {
        gain_db: floor_v + (peak_v - floor_v) * 10 ** ((gain_db - daq.gain_db) / 20)
        for gain_db in daq.bandwidths_hz
        if _allows_gain(rig, gain_db)
    }
    limit_v = parameters.peak_share * daq.highest_level
    best_db = max((gain_db for gain_db, volts in peaks_v.items() if volts <= limit_v), default=min(peaks_v))
    lines = [
        f"at {daq.gain_db} dB the signal runs from {floor_v:.3f} to {peak_v:.3f} V, "
        f"{peak_v / daq.highest_level:.0%} of saturation",
        f"the best gain is {best_db} dB, where it peaks at {peaks_v[best_db]:.2f} V",
    ]
    if best_db != daq.gain_db and not rig.simulated:
        lines.append(
            f"turn the photodiode's switch to {best_db} dB, and only then set daq.gain_db={best_db}; "
            "write it into the rig file too"
        )
    best = {"devices.daq.gain_db": best_db}
    stored = Output(np.array([floor_v, peak_v]), "V", {"gain_db": daq.gain_db})
    trace_v = passes[0].photodiode_v
    return Findings(
        lines,
        # What it finds is a gain, so it is in force only at that gain.
        {_RANGE_NAME: under_conditions(stored, with_changes(rig.to_document(), best), _same_detector(daq))},
        # A simulated switch follows the setting. A stored gain could contradict a real one.
        best if rig.simulated else {},
        {"photodiode": curve(trace_v, "V", "time_ms", np.arange(len(trace_v)) * 1000 / daq.rate_hz)},
    )


def _count_rate_findings(
    bench: Bench, daq: DigitiserSettings, passes: list[Pass], parameters: RangeParameters
) -> Findings:
    """A counter has no gain to choose, so the advice is about the light."""
    (floor, peak), unit = count_rate_range(passes), daq.capabilities.level_unit
    room = parameters.peak_share * daq.highest_level / peak
    lines = [
        f"the signal runs from {floor:,.0f} to {peak:,.0f} {unit}, "
        f"{peak / daq.highest_level:.0%} of saturation",
        f"the light may be {room:.1f} times as bright" if room >= 1 else f"dim the light to {room:.0%}",
    ]
    stored, rates = Output(np.array([floor, peak]), unit), passes[0].readings_v
    picture = curve(rates, unit, "reading", np.arange(len(rates)))
    return Findings(
        lines, bench.valid_while(_same_detector(daq), {_RANGE_NAME: stored}), {}, {"rates": picture}
    )


def _measure_settling(bench: Bench, parameters: SettlingParameters) -> Findings:
    rig = bench.rig
    daq, dmd = rig.device("daq", DigitiserSettings), rig.device("dmd", ProjectorSettings)
    sample_us = 1e6 / daq.rate_hz
    exposure_us = max(parameters.exposure_us, dmd.capabilities.shortest_exposure_us)
    exposure = max(math.ceil(exposure_us / sample_us), 10)
    bench.stage(target="white")
    bench.set(
        {
            "devices.dmd.exposure_us": round(exposure * sample_us),
            "devices.dmd.dark_us": round((exposure + _PHASE_STEP_SAMPLES) * sample_us),
            "sequence.settling_us": 0.0,
        }
    )
    passes, _ = _passes(bench, parameters.sweeps)
    # A short last batch has too few edges to place them within a sample.
    longest = max(len(each.rises) for each in passes)
    step = step_response(
        [each for each in passes if len(each.rises) == longest], exposure, parameters.tolerance
    )
    # The sequence always leaves out one sample, and rounds the setting to whole ones.
    left_out = max(math.ceil(step.settled_after), 1)
    settings: dict[str, Any] = {"sequence.settling_us": round((left_out - 1) * sample_us, 1)}
    if (least_us := math.ceil((left_out + MIN_USABLE_SAMPLES + 2) * sample_us)) > dmd.exposure_us:
        settings["devices.dmd.exposure_us"] = least_us
    lines = [
        f"at {daq.gain_db} dB the time constant is {step.time_constant * sample_us:.1f} us, and the signal "
        f"is within {parameters.tolerance:.1%} from {step.settled_after * sample_us:.0f} us after the marker",
        f"each exposure loses its first {left_out} of {dmd.exposure_us / sample_us:.0f} samples",
    ]
    picture = curve(step.shares, "share of the step", "time_us", step.times * sample_us)
    stored = Output(
        np.array([step.time_constant, step.settled_after]) * sample_us, "us", {"gain_db": daq.gain_db}
    )
    # The setting leaves out one sample besides, so it is too short at a higher rate.
    calibrations = bench.valid_while([*_same_detector(daq), "devices.daq.rate_hz"], {"settling_us": stored})
    return Findings(lines, calibrations, settings, {"step_response": picture})


def _measure_dark(bench: Bench, parameters: SweepParameters) -> Findings:
    bench.stage(laser_power_mw=0.0)
    daq = bench.rig.device("daq", DigitiserSettings)
    able, (passes, header) = daq.capabilities, _passes(bench, parameters.sweeps)
    levels, unit = dark_readings(passes, able.marker_bleed), able.level_unit
    level, conditions = float(levels.mean()), _same_detector(daq)
    line = f"dark level: {spelled(level, unit)}, with a scatter of {spelled(levels.std(), unit)}"
    if able.counts_photons:
        # It is stored as a reading, which holds the counts of one gate.
        level *= header["gate_us"] * 1e-6
        conditions += ["devices.dmd.exposure_us", "devices.daq.rate_hz", "sequence.settling_us"]
    return Findings(
        [line],
        bench.valid_while(conditions, {DARK_V: Output(np.array([level]), able.unit)}),
        pictures={"dark_readings": curve(levels, unit, "reading", np.arange(len(levels)))},
    )


PROCEDURES = (
    Procedure(
        "signal-range",
        "Signal range and best gain",
        _EMPTY_TANK,
        RangeParameters,
        _measure_range,
        (_RANGE_NAME, "signal_range_settings"),
    ),
    Procedure(
        "settling",
        "Settling time",
        _EMPTY_TANK,
        SettlingParameters,
        _measure_settling,
        ("settling_us", "settling_settings"),
    ),
    Procedure(
        "dark",
        "Dark level",
        "Switch the light source off or block it. Leave the room lit as it will be.",
        SweepParameters,
        _measure_dark,
        (DARK_V,),
    ),
)
