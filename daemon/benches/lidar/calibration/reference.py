"""The capture on which the KNN methods train, with proposed labels."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from scotopic.config.frames import Output
from scotopic.config.lidar import calibration as names
from scotopic.config.lidar.pipeline import LidarPipelineSettings
from scotopic.config.lidar.sequence import parts_of
from scotopic.config.lidar.timing import CAMERA, MIRRORS, FrameTiming
from scotopic.config.rig import Rig
from scotopic.config.settings import Settings
from scotopic.daemon.benches.lidar.calibration.capture import (
    SAME_CAMERA,
    add_block,
    new_tally,
    settled_blocks,
    time_photons,
    timed_camera,
)
from scotopic.daemon.calibration import Bench, Findings, Procedure
from scotopic.pipelines.lidar.calibration.scene import propose_labels
from scotopic.pipelines.lidar.inputs import read_label_image
from scotopic.pipelines.lidar.methods import run as methods
from scotopic.pipelines.lidar.preparation.alignment import aligned_cube
from scotopic.pipelines.lidar.preparation.histograms import full_histograms

# Three of the KNN's four features are counts, and these scale them.
_SAME_COUNTS = (
    f"devices.{CAMERA}.frame_time_us",
    "devices.laser.rate_hz",
    "devices.laser.intensity_percent",
    "sequence.laser_rate_hz",
    "sequence.frames_per_cycle",
    "sequence.gate_start_ns",
    "sequence.gate_stop_ns",
    *(f"devices.{MIRRORS}.{key}" for key in ("rows", "columns", "dwell_us")),
)


class ReferenceParameters(Settings):
    duration_s: float = Field(3.0, ge=0.1, le=600)
    """Length of the exposure from which labels are proposed. One window of it becomes the reference."""


def _knn_window(rig: Rig) -> tuple[list[str], int]:
    """The key that sets the window, and its cycles: of the first KNN pipeline, or else of the first."""
    tables = {
        name: table for name, table in rig.pipelines.items() if isinstance(table, LidarPipelineSettings)
    }
    if not tables:
        return [], 1
    name = max(tables, key=lambda name: tables[name].method.startswith("knn"))
    return [f"pipelines.{name}.window_cycles"], tables[name].window_cycles or 1


def _read_labels(path: Path) -> NDArray[Any]:
    image = read_label_image(path)
    if image.ndim == 2:
        return image
    colours = image.reshape(image.shape[0] * image.shape[1], -1)
    return np.unique(colours, axis=0, return_inverse=True)[1].reshape(image.shape[:2])


def _measure(bench: Bench, parameters: ReferenceParameters) -> Findings:
    rig, camera = bench.rig, timed_camera(bench)
    parts, (window_keys, window_cycles) = parts_of(rig), _knn_window(rig)
    window_frames = window_cycles * (parts.mirrors.rows if parts.mirrors else parts.frames_per_cycle)
    bench.stage(motion_speed=0.0)
    bench.set({"sequence.revisit": "", **time_photons(rig)})
    window_s = window_frames * parts.frame_time_us * 1e-6 * (parts.mirrors.columns if parts.mirrors else 1)
    whole, window = new_tally(rig), new_tally(rig)
    for block in settled_blocks(bench, max(parameters.duration_s, 1.2 * window_s)):
        for tally in (whole, window) if window.frames < window_frames else (whole,):
            add_block(tally, block)
    bench.set({"sequence.frames_per_cycle": parts.sequence.frames_per_cycle})

    timing = FrameTiming.from_meta(block.meta)
    pixels, pulse = camera.pixel_timing(timing), camera.pulse(timing.bin_width_ps, None, timing.pulse_fwhm_ps)
    surfaces = methods.reconstruct(full_histograms(aligned_cube(whole, timing, pixels)), pulse)
    labels = Output(propose_labels(surfaces.position_bins[0], pulse.sigma_bins), meta={"source": "proposed"})
    reference = aligned_cube(window, timing, pixels) * np.float32(window_frames / window.frames)
    axis = {"start_ps": timing.gate_start_ps, "bin_width_ps": timing.bin_width_ps}
    stored = {names.KNN_REFERENCE: Output(reference, "photons", axis), names.KNN_LABELS: labels}
    maps = surfaces.outputs(timing.bin_width_ps, timing.refractive_index, timing.gate_start_ps)
    return Findings(
        [f"proposed open water and {labels.data.max()} classes of depth"],
        bench.valid_while([*SAME_CAMERA, *_SAME_COUNTS, *window_keys], stored),
        pictures={"depth_m": maps["depth_m"], "intensity": maps["intensity"], names.KNN_LABELS: labels},
        labels=names.KNN_LABELS,
    )


KNN_REFERENCE = Procedure(
    name="knn-reference",
    title="KNN reference capture and labels",
    setup="Set up a typical scene, in the water that you will work in, and keep it still.",
    parameters=ReferenceParameters,
    measure=_measure,
    stores=(names.KNN_REFERENCE, names.KNN_LABELS),
    needs_emission=True,
    read_labels=_read_labels,
)
