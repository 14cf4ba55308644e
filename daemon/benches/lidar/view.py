"""The console's view of the LiDAR bench."""

from collections import deque
from dataclasses import replace

import numpy as np

from scotopic.client import Message
from scotopic.config.lidar.timing import MIRRORS, range_m_per_ps
from scotopic.daemon.benches.lidar.alignment import pile_up_warning
from scotopic.daemon.console.figures import Cloud, Figure, Line, Note, Plot, Rows
from scotopic.daemon.console.latest import Messages
from scotopic.daemon.console.link import DaemonLink
from scotopic.daemon.console.view import View, picture_of, with_truth
from scotopic.daemon.console.wording import number_text

_TRACE_S = 30.0
_DRAWN = ("depth_m", "intensity")
_MAPS = (*_DRAWN, "depth_sigma_m", "confidence")
_TAGGER_COUNTS = {
    "lost_markers": "lost markers",
    "fifo_full": "full FIFOs",
    "counts_dropped": "reports of dropped counts",
    "out_of_range": "photons past the last bin",
    "overflows": "overflows, which lose nothing",
}


class LidarView(View):
    pipeline_kind = "lidar"
    occasional_outputs = ("pixel_histograms",)
    known_outputs = (
        *_MAPS,
        *(f"layer_{name}" for name in _MAPS),
        "labels",
        "histogram",
        "pixel_histograms",
        "exposure_us",
    )

    def __init__(self, link: DaemonLink) -> None:
        super().__init__(link)
        self._shape: tuple[int, ...] = (0, 0)
        self._pixel = 0, 0
        self._rates: deque[tuple[float, float]] = deque()
        self._traced: object = None

    def pick(self, key: str, x: float, y: float) -> None:
        if key.endswith(_DRAWN):
            rows, columns = self._shape
            if 0 <= y < rows and 0 <= x < columns:
                self._pixel = int(y), int(x)

    def warning(self) -> str:
        newest = self.outputs(self.pipeline, self.link.latest.messages).get("histogram")
        return pile_up_warning(newest.header) if newest else ""

    def bench_rows(self, outputs: Messages, messages: Messages) -> Rows:
        newest = outputs.get("depth_m")
        if newest is None or MIRRORS not in self.rig.devices:
            return self._finished_rows(outputs, messages)
        finished = self.outputs(self.pipeline, self.link.latest.finals)
        return [*self._finished_rows(finished, messages), _scan_row(newest, finished)]

    def _finished_rows(self, outputs: Messages, messages: Messages) -> Rows:
        maps = {name: one for name, one in outputs.items() if name in _DRAWN and one.array.ndim == 2}
        # The camera's counting mode gives no depth, and a user's method need give no map at all.
        newest = maps.get("depth_m") or maps.get("intensity") or outputs.get("histogram")
        if newest is None:
            return []
        if maps and newest.array.shape != self._shape:
            self._shape = newest.array.shape
            self._pixel = self._shape[0] // 2, self._shape[1] // 2
        pictures: list[Figure] = []
        plots: list[Figure] = [self._count_rate(newest)]
        if "histogram" in outputs:
            plots.insert(0, _summed_histogram(outputs["histogram"]))
        if "depth_m" in maps:
            depth_m = float(newest.array[self._pixel])
            found = f"{depth_m:.3f} m" if np.isfinite(depth_m) else "no surface"
            depth = replace(picture_of("depth_m", newest, "Depth"), marker=self._pixel, caption=found)
            pictures += with_truth("depth_m", depth, messages)
            if "histogram" in outputs:
                plots.insert(0, self._pixel_histogram(outputs, depth_m))
        if (light := maps.get("intensity")) and light.array.shape == self._shape:
            photons = f"{number_text(float(light.array[self._pixel]))} photons"
            picture = replace(
                picture_of("intensity", light, "Intensity"), marker=self._pixel, caption=photons
            )
            pictures += with_truth("intensity", picture, messages, "of one cycle")
        if "depth_m" in maps:
            (plots if len(pictures) > 2 else pictures).append(_cloud(outputs.get("layer_depth_m", newest)))
        return [row for row in (pictures, plots) if row]

    def _pixel_histogram(self, outputs: Messages, depth_m: float) -> Figure:
        title, cube = "Pixel ({}, {})".format(*self._pixel), outputs.get("pixel_histograms")
        summed = outputs["histogram"].header
        if not summed["settings"]["pixel_histograms_s"]:
            return Note(key="pixel", title=title, text="The pipeline's pixel histograms are off.")
        if cube is None or cube.array.shape[:2] != self._shape:
            return Note(key="pixel", title=title, text="Gathering photons…")
        m_per_ps = range_m_per_ps(summed["refractive_index"])
        axis_m = cube.header["start_ps"] * m_per_ps, cube.header["bin_width_ps"] * m_per_ps
        return Plot(
            key="pixel",
            title=title,
            caption="click a pixel",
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
            line=Line(rates_mhz, times_s - time_s),
            x_label="time (s)",
            y_label="M/s",
            headline=f"{rates_mhz[-1]:#.3g} M/s",
        )


def _scan_row(newest: Message, finished: Messages) -> list[Figure]:
    """The pass that is under way, where the time has gone, and what the tagger has counted."""
    rows = len(newest.array)
    caption = f"line {newest.header.get('rows_done', rows)} of {rows}"
    scale_of = "depth_m" if "depth_m" in finished else None
    figures: list[Figure] = [
        replace(picture_of("depth_m", newest, "This pass"), key="pass", caption=caption, scale_of=scale_of)
    ]
    if exposure := finished.get("exposure_us"):
        counts = exposure.header["tagger_counts"]
        text = ", ".join(f"{counts.get(key, 0):,} {name}" for key, name in _TAGGER_COUNTS.items())
        figures.append(picture_of("exposure_us", exposure, "Time on each pixel"))
        figures.append(Note(key="tagger", title="Tagger", text=text))
    return figures


def _summed_histogram(histogram: Message) -> Plot:
    header = histogram.header
    start_ns, bin_ns = header["start_ps"] / 1000, header["bin_width_ps"] / 1000
    marks = [("gate", start_ns, start_ns + bin_ns * len(histogram.array))]
    if searched := header["settings"].get("gate_bins"):
        marks.append(("searched", start_ns + bin_ns * searched[0], start_ns + bin_ns * searched[1]))
    pulse, sync_ns = "stop" if header["sync_stops"] else "start", header["sync_ps"] / 1000
    return Plot(
        key="histogram",
        title="All pixels",
        caption=f"{pulse} {sync_ns:.2f} ns",
        line=Line(histogram.array, (start_ns, bin_ns)),
        x_label="round trip (ns)",
        y_label="photons",
        marks=(*marks, (pulse, sync_ns, sync_ns)),
    )


def _cloud(layers: Message) -> Cloud:
    return Cloud(
        key="cloud", title="Point cloud", caption="drag", depth=layers.array, unit="m", scale_of="depth_m"
    )
