"""The integral bench's calibrations."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from scotopic.config.errors import InputError
from scotopic.config.frames import Output
from scotopic.config.integral import calibration as names
from scotopic.config.integral.devices import CameraSettings, PositionerSettings
from scotopic.config.integral.scene import REFERENCE_EXPOSURE_S
from scotopic.config.integral.sequence import IntegralSequenceSettings
from scotopic.config.integral.view import CAMERA, STAGE, VIEWS_STREAM, ViewMeta
from scotopic.config.rig import Rig
from scotopic.config.settings import Settings
from scotopic.daemon.calibration import Bench, Findings, Procedure, curve
from scotopic.pipelines.integral.bands import Image
from scotopic.pipelines.integral.calibration.sensor import DarkStack, Level, fit_transfer, measure_level
from scotopic.pipelines.integral.calibration.stage import detail_of, fit_stage

# A simulated sensor's flaws are chosen by its scene.
_SAME_DARK = (f"devices.{CAMERA}.exposure_s", "scene.seed", "scene.width_px")
_SAME_MOUNTING = (
    f"devices.{CAMERA}.focal_length_mm",
    f"devices.{CAMERA}.sensor_width_mm",
    "sequence.camera_right",
    "sequence.camera_down",
)
_FIELD_SIDE_PX = 512
_PICTURE_WIDTH_PX = 1032
_CHART_VIEWS = 5
_MAX_SCALE_ERROR = 1.4
_WELL_LIT_ELECTRONS = 500.0


class DarkParameters(Settings):
    photos: int = Field(64, ge=4, le=10_000)
    """Photographs to average, rounded up to whole scans."""


class GainParameters(Settings):
    longest_exposure_s: float = Field(0.1, ge=0.008, le=30)
    """The others are a quarter and a sixteenth of this, and the camera's shortest."""


class StageParameters(Settings):
    distance_mm: float = Field(500.0, ge=100, le=10_000)
    """Distance to the chart, from the point from which depths should count."""


def _grid(rig: Rig) -> IntegralSequenceSettings:
    assert isinstance(rig.sequence, IntegralSequenceSettings)
    return rig.sequence


def _views(
    bench: Bench, scans: int = 1, share: tuple[float, float] = (0, 1)
) -> Iterator[tuple[ViewMeta, Image]]:
    if _grid(bench.rig).live_view:
        bench.set({"sequence.live_view": False})
    for block in bench.blocks(f"raw/{CAMERA}/{VIEWS_STREAM}", scans, share):
        yield ViewMeta.from_meta(block.meta), block.dense()[0]


def _light_well(bench: Bench, exposure_s: float, **scene: object) -> None:
    bench.stage(peak_electrons=_WELL_LIT_ELECTRONS * REFERENCE_EXPOSURE_S / exposure_s, **scene)


def _same_gain(rig: Rig) -> list[str]:
    return [
        f"devices.{CAMERA}.{name}" for name in ("driver", *rig.device(CAMERA, CameraSettings).gain_fields)
    ]


def _by_channel(values: NDArray[np.float64]) -> str:
    colours = (" red", " green", " blue") if len(values) == 3 else ("",)
    return ", ".join(f"{value:.3g}{colour}" for value, colour in zip(values, colours, strict=True))


def _at_iso(iso: int | None) -> str:
    return f" at ISO {iso}" if iso else ""


def _measure_dark(bench: Bench, parameters: DarkParameters) -> Findings:
    bench.stage(target="capped")
    bench.set({"sequence.settle_s": 0.0})
    grid, stack, taken = _grid(bench.rig), DarkStack(), set()
    for view, photo in _views(bench, math.ceil(parameters.photos / (grid.rows * grid.columns))):
        stack.add(np.atleast_3d(photo))
        taken.add((view.exposure_s, view.iso))
    dark = stack.dark_frame()
    if len(taken) > 1:
        raise InputError("the shutter time or ISO changed meanwhile; leave the camera's dials alone")
    ((exposure_s, iso),) = taken
    meta = {"exposure_s": exposure_s, "iso": iso, "photos": stack.count}
    stored = Output(dark.frame.reshape(photo.shape), "count", meta)
    step = math.ceil(dark.frame.shape[1] / _PICTURE_WIDTH_PX)
    return Findings(
        [
            f"{stack.count} photographs of {exposure_s:g} s{_at_iso(iso)} show {dark.hot.sum()} hot values",
            f"black lies at {_by_channel(np.median(dark.frame[::step, ::step], axis=(0, 1)))}",
        ],
        bench.valid_while([*_same_gain(bench.rig), *_SAME_DARK], {names.DARK_FRAME: stored}),
        pictures={names.DARK_FRAME: Output(dark.frame[::step, ::step].max(axis=2), "count")},
    )


def _flat_level(bench: Bench, exposure_s: float, share: tuple[float, float]) -> tuple[Level, int | None]:
    bench.set({f"devices.{CAMERA}.exposure_s": exposure_s})
    views, fields = [], []
    for view, photo in _views(bench, share=share):
        top, left = (max(side - _FIELD_SIDE_PX, 0) // 2 for side in photo.shape[:2])
        views.append(view)
        fields.append(np.atleast_3d(photo)[top : top + _FIELD_SIDE_PX, left : left + _FIELD_SIDE_PX].copy())
    if len(views) < 2:
        raise InputError("fewer than two photographs arrived; check the camera and calibrate again")
    view = views[0]
    return measure_level(np.stack(fields), view.exposure_s, view.white_level or math.inf), view.iso


def _measure_gain(bench: Bench, parameters: GainParameters) -> Findings:
    rig, longest_s = bench.rig, parameters.longest_exposure_s
    camera = rig.device(CAMERA, CameraSettings)
    if camera.unit != "count":
        raise InputError(
            "processed pictures do not keep the sensor's noise; have the rig's camera take raw ones"
        )
    _light_well(bench, longest_s, target="flat")
    # Four photographs from as nearly one place as a grid may be.
    pitch_mm = max(3 * rig.device(STAGE, PositionerSettings).tolerance_mm, 0.001)
    bench.set(
        {"sequence.rows": 2, "sequence.columns": 2, "sequence.pitch_mm": pitch_mm, "sequence.settle_s": 0.0}
    )
    exposures_s = (camera.shortest_exposure_s, longest_s / 16, longest_s / 4, longest_s)
    shares = [(step / len(exposures_s), (step + 1) / len(exposures_s)) for step in range(len(exposures_s))]
    levels, isos = zip(
        *(_flat_level(bench, *step) for step in zip(exposures_s, shares, strict=True)), strict=True
    )
    gain, read_noise_e = fit_transfer(levels)
    stored = {
        names.ELECTRONS_PER_COUNT: Output(gain, "electrons/count", {"iso": isos[0]}),
        names.READ_NOISE_E: Output(read_noise_e, "electrons", {"iso": isos[0]}),
    }
    channel, picture = (1, "green_variance") if len(gain) == 3 else (0, "variance")
    means, variances = np.transpose(
        [(level.mean[channel], level.variance[channel]) for level in levels if not level.is_saturated]
    )
    return Findings(
        [
            f"electrons a count{_at_iso(isos[0])}: {_by_channel(gain)}",
            f"read noise in electrons: {_by_channel(read_noise_e)}",
        ],
        bench.valid_while(_same_gain(rig), stored),
        pictures={picture: curve(variances, "count squared", "mean_count", means)},
    )


def _measure_stage(bench: Bench, parameters: StageParameters) -> Findings:
    rig, distance_mm = bench.rig, parameters.distance_mm
    grid = _grid(rig)
    _light_well(
        bench, rig.device(CAMERA, CameraSettings).exposure_s, target="chart", chart_depth_mm=distance_mm
    )
    bench.set(
        {"sequence.rows": min(grid.rows, _CHART_VIEWS), "sequence.columns": min(grid.columns, _CHART_VIEWS)}
    )
    details, offsets_mm = [], []
    for view, photo in _views(bench):
        binning = math.ceil(photo.shape[1] / _PICTURE_WIDTH_PX)
        details.append(detail_of(photo, binning))
        offsets_mm.append(view.offset_mm)
    fit = fit_stage(details, offsets_mm)
    px_per_mm = fit.px_per_mm * binning
    scale = px_per_mm * distance_mm / view.geometry.focal_length_px(photo.shape[1])
    if not 1 / _MAX_SCALE_ERROR < scale < _MAX_SCALE_ERROR:
        raise InputError(
            f"the chart moves as if it stood at {distance_mm / scale:.0f} mm; correct distance_mm, or the "
            "rig's focal_length_mm and sensor_width_mm"
        )
    stored = Output(
        np.array([scale, fit.rotation_deg]), meta={"px_per_mm": px_per_mm, "distance_mm": distance_mm}
    )
    residuals_px = fit.residuals_px * binning
    return Findings(
        [
            f"{px_per_mm:.4f} pixels for each mm of travel at {distance_mm:g} mm",
            f"that is {scale:.4f} of what the rig's focal length and sensor width give",
            f"the stage is turned by {fit.rotation_deg:+.3f} degrees against the sensor",
            f"views lie {np.sqrt(np.square(residuals_px).mean()):.3f} pixels RMS from the fit",
        ],
        bench.valid_while(_SAME_MOUNTING, {names.STAGE_TO_SENSOR: stored}),
        pictures={"residuals": curve(residuals_px, "px", "view", np.arange(len(residuals_px)))},
    )


PROCEDURES = (
    Procedure(
        "dark",
        "Dark frame",
        "Cap the lens and close the viewfinder's shutter. The stage will move.",
        DarkParameters,
        _measure_dark,
        (names.DARK_FRAME,),
    ),
    Procedure(
        "gain",
        "Gain and read noise",
        "Fill the picture with a plain, defocused white surface under a steady lamp, well below "
        "saturation at {longest_exposure_s:g} s. The stage will move.",
        GainParameters,
        _measure_gain,
        (names.ELECTRONS_PER_COUNT, names.READ_NOISE_E),
    ),
    Procedure(
        "stage",
        "Pixels per mm of travel, and stage-to-sensor rotation",
        "Fill the picture with a flat, well-lit chart whose pattern does not repeat, square to the camera at "
        "{distance_mm:g} mm. Leave the focus where you will use it. The stage will move.",
        StageParameters,
        _measure_stage,
        (names.STAGE_TO_SENSOR,),
    ),
)
