"""The LiDAR pipeline: a sliding window over raw SPAD frames, reconstructed at the end of every cycle."""

import math
from collections import deque
from dataclasses import replace
from pathlib import Path

import numpy as np

from scotopic.config.errors import InputError
from scotopic.config.frames import (
    CALIBRATION_PREFIX,
    SESSION_PHOTONS,
    Meta,
    Output,
    PhotonList,
    RawBlock,
    Result,
)
from scotopic.config.lidar import calibration
from scotopic.config.lidar.pipeline import DEFAULT_METHOD, LidarPipelineSettings
from scotopic.config.lidar.scan import pack_pixels
from scotopic.config.lidar.sequence import parts_of
from scotopic.config.lidar.timing import CAMERA, MAX_PIXEL_CODES, STREAM, FrameTiming, ScanLines
from scotopic.config.rig import Rig
from scotopic.pipelines.lidar.kernel import Flags
from scotopic.pipelines.lidar.live_preview import Preview
from scotopic.pipelines.lidar.live_results import ResultMaker
from scotopic.pipelines.lidar.methods.pooled import WEIGHTS
from scotopic.pipelines.lidar.preparation.code_counts import count_codes, new_code_counts
from scotopic.pipelines.lidar.preparation.growing_window import MAX_CYCLES, GrowingWindow, warm_up_comparison
from scotopic.pipelines.lidar.preparation.window import SlidingWindow, Tally
from scotopic.pipelines.lidar.steering import unsure_pixels
from scotopic.pipelines.pipeline import Pipeline

_MAX_WAITING_CUBES = 16
_READING_ONLY = {
    "gate_start_ps",
    "gate_stop_ps",
    "refractive_index",
    "pulse_fwhm_ps",
    "sync_offset_ps",
    "settling",
}
"""These say how to read the codes and change none of them, so a window can span a change."""


class LidarPipeline(Pipeline[LidarPipelineSettings]):
    def __init__(self, settings: LidarPipelineSettings, rig: Rig) -> None:
        super().__init__(settings, rig)
        parts = parts_of(rig)
        self._is_scanned = parts.mirrors is not None
        self._planned = parts.frame_time_us, parts.frames_per_cycle
        self._maker = ResultMaker(settings, parts)
        self._lay_out(parts.shape, parts.source.capabilities.code_count)
        self.reset()

    def warm_up(self) -> None:
        counts = new_code_counts(1, 2)
        count_codes(np.zeros((1, 1), np.uint16), counts)
        count_codes(PhotonList((1,), np.zeros(1, np.uint32), np.empty(0, np.uint32)), counts)
        self._maker.warm_up()
        warm_up_comparison()

    def files(self) -> list[Path]:
        return [WEIGHTS] if self.settings.method == DEFAULT_METHOD else list(self._maker.method.files)

    def history_cycles(self) -> int | None:
        if self._learns_skew or self._is_scanned or self.settings.window_cycles == 0:
            return None
        frame_time_us, frames_per_cycle = self._planned
        cube_cycles = math.ceil(self._cube_frames(frame_time_us) / frames_per_cycle)
        return max(MAX_CYCLES if self._grows else self._window_cycles, cube_cycles) - 1

    def reset(self) -> None:
        self._window.restart()
        self._growing = GrowingWindow()
        self._unpublished.clear()
        self._maker.reset(self._unpublished)
        self._timing: FrameTiming | None = None
        self._scan: ScanLines | None = None
        self._preview, self._is_preview_due = Preview(), False
        self._whole_dwell_us = self._planned[0]
        self._steered: Flags = np.ones(self._unpublished.shape, np.bool_)
        self._waiting_calibrations: dict[str, Output] = {}
        self._cycle = 0
        self._revisits = 0
        """Cycles that only added to the one before, and so do not move the window on."""
        self._finished_cycle = -1
        self._stop_frame = 0
        self._session_photons = 0
        self._cubes: deque[Output] = deque(maxlen=_MAX_WAITING_CUBES)
        self._due_cube: Output | None = None
        """It goes out with the result that is due."""

    def attach(self, name: str, asset: Output) -> None:
        own_name = name.removeprefix(CALIBRATION_PREFIX)
        if own_name == name or own_name not in calibration.NAMES:
            return
        if self._is_scanned:  # Only its lines tell its shape.
            self._waiting_calibrations[own_name] = asset
        else:
            self._maker.attach(own_name, asset)

    def configure(self, settings: LidarPipelineSettings) -> bool:
        self._maker.configure(settings)
        changed, self.settings, self._due_cube = settings != self.settings, settings, None
        self._is_preview_due = False
        self._preview.forget_bands()
        if settings.window_cycles != 0:
            self._window.forget_before(self._finished_cycle + 1 - self._window_cycles)
        if not self._grows:
            self._growing = GrowingWindow()
        return changed and self._window.total.frames > 0

    def accumulate(self, block: RawBlock) -> bool:
        self._is_preview_due = False
        if (block.device, block.stream) == (CAMERA, STREAM):
            if block.cycle != self._cycle and self._window.current.frames:
                self._finish_cycle()  # Its last block was lost.
            self._stop_frame = block.first_frame + block.frame_count
            if block.frame_count:
                self._add_frames(block)
        self._cycle = block.cycle
        if not block.ends_cycle or self._timing is None:
            return self._is_preview_due
        self._finish_cycle()
        self._due_cube = self._cubes.popleft() if self._cubes else None
        return True

    def reconstruct(self) -> Result:
        if self._timing is None:
            raise InputError("no SPAD frames have come yet, so there is nothing to reconstruct")
        if self._is_preview_due:
            return self._preview.result(self._window.current, self._timing, self._maker)
        result = self._maker.result(self._window.total, self._timing, self._growing, self._scan)
        reach_cycles = self._growing.reach_cycles if self._grows else self._window_cycles
        reach = {} if self._keeps_all else {"reach_cycles": reach_cycles}
        result = replace(result, meta={**result.meta, SESSION_PHOTONS: self._session_photons, **reach})
        if not self._window.total.frames:
            result = replace(result, first_frame=self._stop_frame, stop_frame=self._stop_frame)
        if self._due_cube:
            result = replace(result, outputs={**result.outputs, "pixel_histograms": self._due_cube})
        return result

    def steer(self, result: Result, within_m: float) -> Meta:
        self._steered = unsure_pixels(result.outputs, within_m, self._whole_dwell_us, self._steered)
        return {"sequence.revisit": pack_pixels(self._steered)}

    def skip(self) -> list[Result]:
        """A recording may keep nothing but the pixels' histograms, so they go out all the same."""
        return [_alone(self._due_cube)] if self._due_cube and not self._is_preview_due else []

    def finish(self) -> list[Result]:
        """The histograms of every frame since the last ones went out, a cycle that was cut off included."""
        self._keep_for_cube(self._window.current)
        self._queue_cube()
        return [_alone(self._cubes.popleft()) for _ in range(len(self._cubes))]

    def _lay_out(self, shape: tuple[int, ...], code_count: int) -> None:
        if len(shape) != 2 or not 0 < math.prod(shape) * code_count <= MAX_PIXEL_CODES:
            raise InputError(
                f"frames of {shape} pixels and {code_count} codes cannot be used; give rows and columns "
                f"with at most {MAX_PIXEL_CODES:,} codes in all"
            )
        self._unpublished = Tally(shape, code_count)
        self._window = SlidingWindow(self._unpublished)
        self._steered = np.ones(shape, np.bool_)

    def _add_frames(self, block: RawBlock) -> None:
        timing = FrameTiming.from_meta(block.meta)
        scan = ScanLines.from_meta(block.meta) if self._is_scanned else None
        layout = scan.scan_shape if scan else block.data.shape[1:], timing.code_count
        is_laid_out = layout == (self._unpublished.shape, self._unpublished.code_count)
        if not is_laid_out or (
            self._timing and _exposures_differ(timing, self._timing, is_scanned=bool(scan))
        ):
            self._keep_for_cube(self._window.current)
            self._queue_cube()
            self._window.restart()
            self._growing, self._preview = GrowingWindow(), Preview()
            self._maker.camera.self_timing.restart()
        if not is_laid_out:
            self._lay_out(*layout)
            self._waiting_calibrations |= self._maker.camera.calibrations
            self._maker.reset(self._unpublished)
        for name in list(self._waiting_calibrations):
            self._maker.attach(name, self._waiting_calibrations.pop(name))
        if self._timing and timing != self._timing:
            self._preview.forget_bands()
        self._timing, self._scan = timing, scan
        if timing.settling:
            return
        if scan:
            if not scan.revisit:
                self._whole_dwell_us = timing.frame_time_us
            self._session_photons += self._window.current.add_lines(block, scan, timing.frame_time_us)
            self._is_preview_due = not block.ends_cycle and self._preview.is_due(scan, timing.frame_time_us)
        else:
            self._session_photons += self._window.current.add_block(block, timing.mode)

    def _finish_cycle(self) -> None:
        cycle = self._window.current
        if self._timing and cycle.frames:
            if self._learns_skew and self._timing.mode == "tcspc":
                self._maker.camera.self_timing.learn(cycle, self._timing)
            if self._grows and self._timing.mode == "tcspc":
                fwhm_bins = self._timing.pulse_fwhm_ps / self._timing.bin_width_ps
                self._growing.add(self._cycle, cycle, self._maker.cube(cycle, self._timing), fwhm_bins)
            self._keep_for_cube(cycle)
            if self._is_cube_due(self._timing):
                self._queue_cube()
        self._preview = Preview()
        if self._keeps_all:
            self._revisits += 1
            self._window.extend_last_cycle(self._cycle - self._revisits)
        else:
            self._window.finish_cycle(self._cycle - self._revisits, self._window_cycles)
        self._finished_cycle = self._cycle - self._revisits

    def _is_cube_due(self, timing: FrameTiming) -> bool:
        waiting = self._unpublished
        if self._is_scanned:
            return bool(waiting.exposure_ns.sum() >= 1e9 * self.settings.pixel_histograms_s)
        interval = self._cube_frames(timing.frame_time_us)
        return waiting.stop_frame // interval > waiting.first_frame // interval

    @property
    def _keeps_all(self) -> bool:
        return self.settings.window_cycles == 0 or bool(self._scan and self._scan.revisit)

    @property
    def _window_cycles(self) -> int:
        return self.settings.window_cycles or 1

    @property
    def _grows(self) -> bool:
        """Other methods may assume that every pixel was exposed for equally long."""
        is_default = self.settings.window_cycles is None and self.settings.method == DEFAULT_METHOD
        return is_default and not self._is_scanned

    @property
    def _learns_skew(self) -> bool:
        is_unknown = not self._is_scanned and calibration.SKEW_PS not in self._maker.camera.calibrations
        return self.settings.learn_skew and is_unknown

    def _cube_frames(self, frame_time_us: float) -> int:
        return max(1, round(self.settings.pixel_histograms_s * 1e6 / frame_time_us))

    def _keep_for_cube(self, tally: Tally) -> None:
        if self.settings.pixel_histograms_s and self._timing and self._timing.mode == "tcspc":
            self._unpublished.add(tally)

    def _queue_cube(self) -> None:
        if self._timing and self._unpublished.frames:
            cube = self._maker.pixel_histograms(self._unpublished, self._timing)
            if len(self._cubes) >= _MAX_WAITING_CUBES // 2 and _axis(self._cubes[-1]) == _axis(cube):
                cube = _merged(self._cubes.pop(), cube)
            self._cubes.append(cube)
            self._unpublished.clear()


def _alone(cube: Output) -> Result:
    return Result({"pixel_histograms": cube}, cube.meta["first_frame"], cube.meta["stop_frame"])


def _axis(cube: Output) -> tuple[object, ...]:
    return cube.data.shape, cube.meta["start_ps"], cube.meta["bin_width_ps"]


def _merged(earlier: Output, later: Output) -> Output:
    frames = {
        "first_frame": earlier.meta["first_frame"],
        "frames": earlier.meta["frames"] + later.meta["frames"],
    }
    return Output(earlier.data + later.data, later.unit, {**later.meta, **frames})


def _exposures_differ(one: FrameTiming, other: FrameTiming, *, is_scanned: bool) -> bool:
    """A scan's revisits have dwells of their own."""
    ignored = _READING_ONLY | {"frame_time_us"} if is_scanned else _READING_ONLY
    return one != other and one.model_dump(exclude=ignored) != other.model_dump(exclude=ignored)
