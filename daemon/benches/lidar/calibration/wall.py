"""The three calibrations that look at a flat wall."""

from dataclasses import replace

import numpy as np
from pydantic import Field

from scotopic.config.errors import InputError
from scotopic.config.frames import Output
from scotopic.config.lidar import calibration as names
from scotopic.config.lidar.sequence import Parts, parts_of
from scotopic.config.lidar.timing import CAMERA, DELAYER, range_m_per_ps
from scotopic.config.rig import Rig
from scotopic.config.settings import Settings
from scotopic.daemon.benches.lidar.calibration.capture import (
    SAME_CAMERA,
    accepts,
    expose_at,
    is_array,
    is_scanned,
    known_camera,
    mirrors_of,
    scan_coarsely,
    timed_camera,
)
from scotopic.daemon.calibration import Bench, Findings, Procedure, curve
from scotopic.pipelines.lidar.calibration.echoes import Exposure
from scotopic.pipelines.lidar.calibration.wall import (
    Response,
    find_wall,
    fit_pixels,
    measure_response,
    slant_ps,
)
from scotopic.pipelines.lidar.kernel import Doubles

_SETUP = (
    "Put a flat, matt, white wall square to the camera at {range_m:g} m, in clear water or air as the rig's "
    "refractive index says. It must fill the view."
)
_CLEAR_WATER_PER_M = 0.1
_SPOT_DEG = 1.0
_DIMMED_BRIGHTNESS = 0.01
_DELAYS = 4
_EDGE_SHARE = 0.12


class WallParameters(Settings):
    range_m: float = Field(2.0, ge=0.5, le=30)
    """Distance to the wall, from the point that should read zero."""
    field_of_view_deg: float = Field(0.0, ge=0, le=120)
    """Angle across an array's width, which makes the wall's edges further. With 0 the wall reads flat."""
    duration_s: float = Field(1.0, ge=0.05, le=600)
    """Length of each exposure."""


def _true_ps(rig: Rig, parameters: WallParameters) -> float:
    return parameters.range_m / range_m_per_ps(parts_of(rig).sequence.refractive_index)


def _slant_ps(rig: Rig, parameters: WallParameters) -> Doubles:
    parts = parts_of(rig)
    field_of_view_deg = parts.mirrors.width_deg if parts.mirrors else parameters.field_of_view_deg
    return slant_ps(_true_ps(rig, parameters), field_of_view_deg, parts.shape)


def _delays_that_see(parts: Parts, echo_ps: float) -> list[int]:
    """Those that keep an echo clear of the ends of the TDC's window, from its lowest code to its highest."""
    window_ps = min(parts.laser_period_ps, parts.source.span_ps)
    shares = {delay_ps: parts.interval_ps(echo_ps, delay_ps) / window_ps for delay_ps in parts.delays_ps}
    seeing = [delay_ps for delay_ps, share in shares.items() if _EDGE_SHARE < share < 1 - _EDGE_SHARE]
    if not seeing:
        problem = "no delay brings" if parts.delayer else "the rig has no delayer to bring"
        raise InputError(f"{problem} a wall at that range well into the TDC's window; change range_m")
    return sorted(seeing, key=shares.__getitem__)


def _look_at_wall(bench: Bench, rig: Rig, parameters: WallParameters, done: float = 1.0) -> Exposure:
    bench.stage(target="wall", wall_range_m=parameters.range_m, attenuation_per_m=_CLEAR_WATER_PER_M)
    parts = parts_of(rig)
    delays_ps, own_ps = _delays_that_see(parts, _true_ps(rig, parameters)), parts.delay_ps
    delay_ps = own_ps if own_ps in delays_ps else delays_ps[len(delays_ps) // 2]
    return expose_at(bench, rig, delay_ps, parameters.duration_s, (0, done))


def _measure_timing(bench: Bench, parameters: WallParameters) -> Findings:
    rig = bench.rig
    parts = parts_of(rig)
    steps = 1 + _DELAYS * bool(parts.delayer)
    first = _look_at_wall(bench, rig, parameters, 1 / steps)
    pixels = known_camera(bench).pixel_timing(first.timing)
    wall_ps = find_wall(first, replace(pixels, zero_range_ps=0.0), parameters.range_m)
    delays_ps = _delays_that_see(parts, wall_ps)
    sweep = [
        expose_at(bench, rig, delays_ps[index], parameters.duration_s, (step / steps, (step + 1) / steps))
        for step, index in enumerate(np.linspace(0, len(delays_ps) - 1, steps - 1, dtype=int), 1)
    ]
    fit = fit_pixels(sweep or [first], wall_ps, _slant_ps(rig, parameters))
    widths_ps, skew_ps = (values.reshape(first.tally.shape) for values in (fit.bin_width_ps, fit.skew_ps))
    maps = {
        names.BIN_WIDTH_PS: Output(widths_ps, "ps"),
        names.SKEW_PS: Output(skew_ps, "ps", {"field_of_view_deg": parameters.field_of_view_deg}),
    }
    widths = f"median {np.median(widths_ps):.2f} ps, from {widths_ps.min():.2f} to {widths_ps.max():.2f}"
    within = f", to within {fit.residual_ps:.1f} ps RMS" if sweep else ""
    lines = [
        f"bin width: {widths}"
        + ("" if sweep else "; the median is the rig's own, as it takes a delayer to measure"),
        f"skew: {skew_ps.std():.0f} ps RMS, from {skew_ps.min():.0f} to {skew_ps.max():.0f}",
        f"{fit.timed.sum()} of {fit.timed.size} pixels were timed{within}",
    ]
    return Findings(lines, bench.valid_while(SAME_CAMERA, maps), pictures=maps)


def _echo(bench: Bench, parameters: WallParameters) -> tuple[Response, Output]:
    if is_scanned(bench.rig):
        mirrors = mirrors_of(bench.rig)
        side_deg = min(_SPOT_DEG, mirrors.width_deg, mirrors.height_deg)
        scan_coarsely(bench, centre_x_deg=0.0, centre_y_deg=0.0, width_deg=side_deg, height_deg=side_deg)
        bench.stage(brightness=_DIMMED_BRIGHTNESS)
    rig, camera = bench.rig, timed_camera(bench)
    exposure = _look_at_wall(bench, rig, parameters)
    pixels = camera.pixel_timing(exposure.timing)
    skew_ps = pixels.skew_ps + _slant_ps(rig, parameters)
    pixels = replace(pixels, skew_ps=skew_ps, zero_range_ps=0.0)
    response = measure_response(exposure, pixels, find_wall(exposure, pixels, parameters.range_m))
    times_ps = (np.arange(len(response.samples)) - response.samples.argmax()) * exposure.timing.bin_width_ps
    return response, curve(response.samples, "", "time_ps", times_ps)


def _measure_response(bench: Bench, parameters: WallParameters) -> Findings:
    rig = bench.rig
    response, picture = _echo(bench, parameters)
    bin_width_ps = parts_of(rig).source.bin_width_ps
    stored = Output(response.samples, meta={"bin_width_ps": bin_width_ps, "fwhm_ps": response.fwhm_ps})
    assumed_ps = parts_of(rig).sequence.pulse_fwhm_ps
    return Findings(
        [f"the response is {response.fwhm_ps:.0f} ps wide at half height; the rig assumes {assumed_ps:g}"],
        bench.valid_while([*SAME_CAMERA, "identity.laser.serial_number"], {names.RESPONSE: stored}),
        pictures={names.RESPONSE: picture},
    )


def _measure_zero(bench: Bench, parameters: WallParameters) -> Findings:
    rig = bench.rig
    (sequence, source, _, delayer, _), (response, picture) = parts_of(rig), _echo(bench, parameters)
    zero_ps = response.peak_ps - _true_ps(rig, parameters)
    stored = Output(np.array([zero_ps]), "ps", {"sync_offset_ps": sequence.sync_offset_ps})
    error_mm = 1000 * zero_ps * range_m_per_ps(sequence.refractive_index)
    same_trigger = [f"devices.{CAMERA}.{key}" for key in source.trigger_keys]
    same_trigger += [f"devices.{DELAYER}.{key}" for key in (delayer.trigger_keys if delayer else ())]
    true_offset_ps = round(sequence.sync_offset_ps - zero_ps, 0)
    lines = [
        f"zero range reads {zero_ps:+.0f} ps, which put every depth {error_mm:+.1f} mm off",
        f"the true sync offset is {true_offset_ps:.0f} ps",
    ]
    # With the true offset in force, a later change of cable is simply added to it.
    settings = {"sequence.sync_offset_ps": true_offset_ps}
    if not accepts(rig, settings):
        settings = {}
        lines.append("at that offset part of the gate is out of the TDC's reach; run centre next")
    calibrations = bench.valid_while([*SAME_CAMERA, *same_trigger], {names.ZERO_RANGE_PS: stored})
    return Findings(lines, calibrations, settings, pictures={"echo": picture})


RESPONSE = Procedure(
    name="response",
    title="Instrument response",
    setup=_SETUP,
    parameters=WallParameters,
    measure=_measure_response,
    stores=(names.RESPONSE,),
    needs_emission=True,
)
TIMING = replace(
    RESPONSE,
    name="timing",
    title="Each pixel's skew and bin width",
    measure=_measure_timing,
    stores=(names.BIN_WIDTH_PS, names.SKEW_PS),
    suits=is_array,
)
ZERO_RANGE = replace(
    RESPONSE,
    name="zero-range",
    title="Zero range",
    measure=_measure_zero,
    stores=(names.ZERO_RANGE_PS, "zero_range_settings"),
)
