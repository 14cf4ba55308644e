"""The console's view of the LiDAR bench."""

from collections import deque
from dataclasses import replace

import numpy as np

from scotopic.client import Message
from scotopic.config.lidar.timing import FRAME_SHAPE, range_m_per_ps
from scotopic.daemon.console.figures import Cloud, Figure, Line, Note, Plot, Rows
from scotopic.daemon.console.latest import Messages
from scotopic.daemon.console.link import DaemonLink
from scotopic.daemon.console.view import View, picture_of, with_truth
from scotopic.daemon.console.wording import number_text

_TRACE_S = 30.0
_PILE_UP_PHOTONS_PER_PULSE = 0.05
_SATURATED_SHARE = 0.9


class LidarView(View):
    pipeline_kind = "lidar"

    def __init__(self, link: DaemonLink) -> None:
        super().__init__(link)
        self._pixel = FRAME_SHAPE[0] // 2, FRAME_SHAPE[1] // 2
        self._rates: deque[tuple[float, float]] = deque()
        self._traced: object = None

    def pick(self, key: str, x: float, y: float) -> None:
        if key.endswith(("depth_m", "intensity")) and 0 <= y < FRAME_SHAPE[0] and 0 <= x < FRAME_SHAPE[1]:
            self._pixel = int(y), int(x)

    def warning(self) -> str:
        newest = self.link.latest.messages.get(f"result/{self.pipeline}/intensity")
        header = newest.header if newest else {}
        if header.get("pile_up", 0) > _PILE_UP_PHOTONS_PER_PULSE:
            return f"Pile-up: {header['pile_up']:.2f} photons a pulse bias the range. Dim the laser."
        if header.get("firing_share", 0) > _SATURATED_SHARE:
            return "Pile-up: the pixels fire in nearly every frame. Dim the light or shorten the frame."
        return ""

    def bench_rows(self, outputs: Messages, messages: Messages) -> Rows:
        if "intensity" not in outputs:
            return []
        newest = outputs["intensity"]
        photons = f"{number_text(float(newest.array[self._pixel]))} photons"
        light = replace(picture_of("intensity", newest, "Intensity"), marker=self._pixel, caption=photons)
        intensity = with_truth("intensity", light, messages, "of one cycle")
        # The camera's counting mode gives no depth.
        if not {"depth_m", "histogram"} <= outputs.keys() & set(newest.header["outputs"]):
            return [intensity, [self._count_rate(newest)]]
        depth_m = float(outputs["depth_m"].array[self._pixel])
        found = f"{depth_m:.3f} m" if np.isfinite(depth_m) else "no surface"
        depth = replace(picture_of("depth_m", outputs["depth_m"], "Depth"), marker=self._pixel, caption=found)
        layers = outputs["layer_depth_m" if "layer_depth_m" in newest.header["outputs"] else "depth_m"].array
        cloud = Cloud(
            key="cloud",
            title="Point cloud",
            caption="drag to turn",
            depth=layers,
            unit="m",
            scale_of="depth_m",
        )
        pictures = [*with_truth("depth_m", depth, messages), *intensity]
        plots = [self._histogram(outputs, depth_m), self._count_rate(newest)]
        return [pictures, [*plots, cloud]] if len(pictures) > 2 else [[*pictures, cloud], plots]

    def _histogram(self, outputs: Messages, depth_m: float) -> Figure:
        title = "Pixel ({}, {})".format(*self._pixel)
        if "pixel_histograms" not in outputs:
            is_off = not outputs["histogram"].header["settings"]["pixel_histograms_s"]
            text = "The pipeline's pixel histograms are off." if is_off else "Gathering photons…"
            return Note(key="pixel", title=title, text=text, span=1.2)
        cube = outputs["pixel_histograms"]
        m_per_ps = range_m_per_ps(outputs["histogram"].header["refractive_index"])
        axis_m = cube.header["start_ps"] * m_per_ps, cube.header["bin_width_ps"] * m_per_ps
        return Plot(
            key="pixel",
            title=title,
            caption="click a pixel",
            span=1.2,
            line=Line(cube.array[self._pixel], axis_m),
            x_label="range (m)",
            y_label="photons",
            band=(depth_m, depth_m) if np.isfinite(depth_m) else None,
        )

    def _count_rate(self, newest: Message) -> Plot:
        time_s, rate_mhz = newest.header["time_s"], newest.header["count_rate_hz"] / 1e6
        if self._traced != newest.header["session"]:
            self._traced = newest.header["session"]
            self._rates.clear()
        # A window that was all settling time has no frames, and its zero is no measurement.
        if not self._rates or (time_s > self._rates[-1][0] and newest.header["frames"]):
            self._rates.append((time_s, rate_mhz))
        while len(self._rates) > 1 and self._rates[0][0] < time_s - _TRACE_S:
            self._rates.popleft()
        times_s, rates_mhz = np.array([(time_s - _TRACE_S, np.nan), *self._rates]).T
        return Plot(
            key="count-rate",
            title="Count rate",
            caption=f"peak {number_text(np.nanmax(rates_mhz))}",
            span=1.2,
            line=Line(rates_mhz, times_s - time_s),
            x_label="time (s)",
            y_label="M/s",
            headline=f"{rates_mhz[-1]:#.3g} M/s",
        )
