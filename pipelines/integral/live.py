"""The integral-imaging pipeline: a preview after each view, and every output at the end of the scan."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from scotopic.config.errors import InputError
from scotopic.config.frames import Output, RawBlock, Result
from scotopic.config.integral.devices import CameraSettings
from scotopic.config.integral.pipeline import IntegralPipelineSettings
from scotopic.config.integral.view import CAMERA, VIEWS_STREAM, ViewMeta
from scotopic.config.rig import Rig
from scotopic.pipelines.integral.methods.sweep_denoise import WEIGHTS
from scotopic.pipelines.integral.preparation.corrections import Corrections
from scotopic.pipelines.integral.preparation.views import Views, binning_of
from scotopic.pipelines.integral.scan import Scan, most_planes, warm_up_kernels
from scotopic.pipelines.method import load_method
from scotopic.pipelines.pipeline import Pipeline

_KEPT_BYTES = 2_000_000_000
_VIEWS_OF_GRACE = 3
"""A finished scan makes way once the next has more views than this, if the two exceed `_KEPT_BYTES`."""


@dataclass
class _Cycle:
    index: int
    first_frame: int
    stop_frame: int
    scan: Scan | None = None
    taken: NDArray[np.uint8] = field(default_factory=lambda: np.zeros((0, 0), np.uint8))
    finished: bool = False
    was_stopped: bool = False
    notices: dict[str, None] = field(default_factory=dict)
    calibrations: set[str] = field(default_factory=set)

    @property
    def views(self) -> int:
        return self.scan.views.count if self.scan else 0


class IntegralPipeline(Pipeline[IntegralPipelineSettings]):
    def __init__(self, settings: IntegralPipelineSettings, rig: Rig) -> None:
        super().__init__(settings, rig)
        self._method = load_method("integral", settings.method)
        # Only the scene, which pipelines never see, tells the size of simulated views.
        self._view_shape = None if rig.simulated else rig.device(CAMERA, CameraSettings).view_shape
        self.reset()

    def warm_up(self) -> None:
        large = self._view_shape is not None and binning_of(self._view_shape) > 1
        warm_up_kernels(self._method, self.settings, large=large)
        if self.settings.device not in ("auto", "cpu"):
            # A missing GPU must show now, and not at a live change of method.
            from scotopic.pipelines.networks.device import pick_device

            pick_device(self.settings.device)

    def files(self) -> list[Path]:
        return [WEIGHTS, *self._method.files]

    def history_cycles(self) -> int:
        return 0

    def reset(self) -> None:
        self._corrections = Corrections()
        self._current: _Cycle | None = None
        self._finished: _Cycle | None = None
        self._due: _Cycle | None = None
        self._has_finished = False

    def attach(self, name: str, asset: Output) -> None:
        self._corrections.attach(name, asset)

    def configure(self, settings: IntegralPipelineSettings) -> bool:
        changed = settings != self.settings
        if settings.method != self.settings.method:
            self._method = load_method("integral", settings.method)
        self.settings = settings
        cycle = self._finished or self._current
        if not (changed and cycle and cycle.views):
            return False
        self._due = cycle
        return True

    def accumulate(self, block: RawBlock) -> bool:
        if (block.device, block.stream) != (CAMERA, VIEWS_STREAM):
            return False
        self._due = None
        if self._current and self._current.index != block.cycle:
            # The block that should have ended that scan was lost.
            self._finish(self._current)
        cycle = self._current = self._current or _Cycle(block.cycle, block.first_frame, block.first_frame)
        if block.frame_count:
            self._add_view(cycle, block)
        if block.ends_cycle:
            self._finish(cycle)
        elif cycle.views:
            self._due = self._due or cycle
        return self._due is not None

    def reconstruct(self) -> Result:
        cycle = self._due
        if cycle is None or cycle.scan is None:
            raise InputError("there is no view to reconstruct from yet; take a scan first")
        scan, notices = cycle.scan, list(cycle.notices)
        depths_mm = self.settings.depths_mm[: most_planes(scan.views)]
        if len(depths_mm) < len(self.settings.depths_mm):
            notices.append(f"only the first {len(depths_mm)} planes fit in memory; shorten depths_mm")
        if cycle.finished:
            outputs = scan.reconstruct(self.settings, scan.disparities_at(depths_mm), method=self._method)
        else:
            outputs = scan.preview(self._method, self.settings, scan.disparities_at(depths_mm))
        outputs["views_taken"] = Output(cycle.taken.copy(), "", {"axes": ["row", "column"]})
        if cycle.finished and cycle.views < cycle.taken.size:
            notices.append(f"{cycle.taken.size - cycle.views} of {cycle.taken.size} views are missing")
        if cycle.finished and scan.parallax_is_reversed():
            notices.append("the parallax runs backwards; check sequence.camera_right and camera_down")
        meta = {
            "method": outputs["planes"].meta["method"] if "planes" in outputs else self._method.name,
            "calibrations": sorted(cycle.calibrations),
            "cycle": cycle.index,
            "views": cycle.views,
            **({"stopped": True} if cycle.was_stopped else {}),
        }
        return Result(outputs, cycle.first_frame, cycle.stop_frame, cycle.finished, "; ".join(notices), meta)

    def finish(self) -> list[Result]:
        """A scan that was stopped is reconstructed as it is, unless that would displace a whole one."""
        if self._has_finished or not (self._current and self._current.views):
            return []
        self._current.was_stopped = True
        self._finish(self._current)
        return [self.reconstruct()]

    def _finish(self, cycle: _Cycle) -> None:
        cycle.finished = True
        self._current = None
        if cycle.views:
            self._finished = self._due = cycle
            self._has_finished = True

    def _add_view(self, cycle: _Cycle, block: RawBlock) -> None:
        view, pixels = ViewMeta.from_meta(block.meta), block.dense()[0]
        corrections = self._corrections
        if cycle.scan is None:
            cycle.taken = np.zeros((view.geometry.rows, view.geometry.columns), np.uint8)
            cycle.scan = Scan(
                Views(cycle.taken.size, pixels.shape),
                corrections.geometry(view),
                corrections.noise(view, pixels.shape),
                block.unit,
                {"white_balance": list(view.white_balance)} if pixels.ndim == 3 else {},
            )
        cycle.stop_frame = block.first_frame + 1
        cycle.notices |= dict.fromkeys(corrections.unusable(view, pixels.shape))
        cycle.calibrations |= corrections.usable(view, pixels.shape)
        self._make_room(cycle.scan.views)
        try:
            if (
                view.row >= len(cycle.taken)
                or view.column >= cycle.taken.shape[1]
                or cycle.taken[view.row, view.column]
            ):
                raise InputError("a view has no free place on the scan's grid")
            cycle.scan.views.add(
                corrections.less_dark(view, pixels), corrections.offset(view), block.first_frame
            )
        except InputError as error:
            cycle.notices[f"left out: {error}"] = None
            return
        cycle.taken[view.row, view.column] = 1
        cycle.scan.catch_up(self._method, self.settings, len(self.settings.depths_mm))

    def _make_room(self, growing: Views) -> None:
        kept = self._finished.scan if self._finished else None
        if (
            kept
            and growing.count >= _VIEWS_OF_GRACE
            and kept.views.stored_bytes + growing.stored_bytes > _KEPT_BYTES
        ):
            self._finished = None
