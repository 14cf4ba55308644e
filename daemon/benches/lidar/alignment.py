"""Aligning the LiDAR: count rate, pile-up and the summed histogram, of a tenth of a second each."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, ClassVar

import numpy as np

from scotopic.client.alignment_aid import Aid, Curve, Gauge, Knob, Reading
from scotopic.client.wire import Message
from scotopic.config.errors import RigError
from scotopic.config.lidar.kinds import MirrorSettings
from scotopic.config.lidar.pipeline import LidarPipelineSettings
from scotopic.config.lidar.scan import plan_pass
from scotopic.config.lidar.sequence import parts_of
from scotopic.config.lidar.timing import DELAYER, LASER, MIRRORS, range_m_per_ps
from scotopic.config.rig import Rig

_CYCLE_US = 100_000
_LINE_US = 12_500
_QUICK = {"method": "xcorr", "window_cycles": 1, "surfaces": 1, "pixel_histograms_s": 0.0}
_PILE_UP_PHOTONS_PER_PULSE = 0.05
_SATURATED_SHARE = 0.9


class LidarAid(Aid):
    pipelines: ClassVar = {"align": {"pipeline": "lidar", **_QUICK}}

    def __init__(self, rig: Rig) -> None:
        parts = parts_of(rig)
        names = [name for name, table in rig.pipelines.items() if isinstance(table, LidarPipelineSettings)]
        if not names:
            raise RigError(f"{rig.name} has no LiDAR pipeline to count its photons; add one")
        name = min(names, key=lambda name: rig.pipelines[name].remote)
        self.topic = f"result/{name}/{'histogram' if parts.mode == 'tcspc' else 'intensity'}"
        self.changes = {f"pipelines.{name}.{key}": value for name in names for key, value in _QUICK.items()}
        if parts.mirrors:
            raster = _coarse_raster(parts.mirrors)
            self.changes |= {f"devices.{MIRRORS}.{key}": value for key, value in raster.items()}
            self.changes["sequence.revisit"] = ""
            self._interval_s = plan_pass(parts.mirrors.model_copy(update=raster)).duration_s
        else:
            self.changes["sequence.frames_per_cycle"] = round(_CYCLE_US / parts.frame_time_us)
            self._interval_s = _CYCLE_US / 1e6
        self.knobs = []
        if parts.laser:
            self.knobs.append(Knob.stepping("Laser", f"devices.{LASER}.intensity_percent", 1, "%"))
        if parts.delayer:
            step_ps = max(100 // parts.delays_ps.step, 1) * parts.delays_ps.step
            self.knobs.append(Knob.stepping("Delay", f"devices.{DELAYER}.delay_ps", step_ps, "ps"))

    def read(self, message: Message) -> Reading | None:
        header = message.header
        # A cycle that was all settling time has no frames, and its zero is no measurement.
        if not (header["final"] and header["frames"]):
            return None
        gauges = {"Count rate": Gauge(header["count_rate_hz"], "Hz", is_peaked=True)}
        if "pile_up" not in header:
            return Reading(gauges, self._interval_s, picture=message.array)
        gauges["Pile-up"] = Gauge(header["pile_up"], "share", alarm=pile_up_warning(header))
        times_ps = header["start_ps"] + header["bin_width_ps"] * np.arange(len(message.array))
        ranges_m = times_ps * range_m_per_ps(header["refractive_index"])
        title = f"All pixels, highest at {ranges_m[message.array.argmax()]:.2f} m"
        return Reading(
            gauges, self._interval_s, Curve(title, ranges_m, message.array, "range (m)", "photons")
        )


def pile_up_warning(header: Mapping[str, Any]) -> str:
    if header.get("pile_up", 0) > _PILE_UP_PHOTONS_PER_PULSE:
        return f"Pile-up: {header['pile_up']:.2f} photons a pulse bias the range. Dim the laser."
    if header.get("firing_share", 0) > _SATURATED_SHARE:
        return "Pile-up: the pixels fire in nearly every frame. Dim the light or shorten the frame."
    return ""


def _coarse_raster(mirrors: MirrorSettings) -> dict[str, Any]:
    """Few lines over the same region, as quick as the mirrors' limits allow."""
    line_us = _LINE_US
    while line_us < 2 * mirrors.columns * mirrors.dwell_us or line_us == _LINE_US:
        dwell_us = min(max(line_us / mirrors.columns, 1.0), mirrors.dwell_us)
        rows = min(max(round(_CYCLE_US / (mirrors.columns * dwell_us)), 2), mirrors.rows)
        raster = {"rows": rows, "dwell_us": dwell_us}
        with suppress(RigError):
            plan_pass(mirrors.model_copy(update=raster))
            return raster
        line_us *= 2
    return {}
