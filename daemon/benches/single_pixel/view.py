"""The console's view of the single-pixel bench."""

from dataclasses import replace

import numpy as np

from scotopic.client import Message
from scotopic.config.single_pixel.kinds import COUNT_UNIT
from scotopic.daemon.console.figures import Figure, Line, Note, Picture, Plot, Rows
from scotopic.daemon.console.latest import Messages
from scotopic.daemon.console.link import DaemonLink
from scotopic.daemon.console.view import View, picture_of, with_truth
from scotopic.daemon.exports.pictures import is_picture

_SAMPLES = "raw/daq/samples"
_LEVEL = "raw/daq/level"
_CLOSE_UP_EXPOSURES = 8


class SinglePixelView(View):
    pipeline_kind = "single-pixel"
    raw_topics = (_SAMPLES, _LEVEL)
    known_outputs = ("image", "confidence", "residual")

    def __init__(self, link: DaemonLink) -> None:
        super().__init__(link)
        self._close_up_ms: float | None = None

    def choices(self) -> dict[str, str]:
        own = [name for name in self.rig.pipelines if self.is_own(name)]
        others = {name: name for name in self.rig.pipelines if name not in own}
        return {own[0]: "side by side", **others} if own else others

    def shown_pipelines(self) -> list[str]:
        return (
            list(filter(self.is_own, self.rig.pipelines)) if self.is_own(self.pipeline) else [self.pipeline]
        )

    def pick(self, key: str, x: float, y: float) -> None:
        if key == "sweep":
            self._close_up_ms = x

    def warning(self) -> str:
        samples = self.link.latest.messages.get(_SAMPLES)
        return (
            f"Sweep rejected: {samples.header['rejected']}" if samples and samples.header["rejected"] else ""
        )

    def bench_rows(self, outputs: Messages, messages: Messages) -> Rows:
        if getattr(self.rig.sequence, "is_holding", False):
            level = messages.get(_LEVEL)
            return [[_meter(level)]] if level and level.array.size else []
        pictures = [
            _method_picture(name, image)
            for name in self.shown_pipelines()
            if (image := self.outputs(name, messages).get("image")) and is_picture(image.array.shape)
        ]
        images = [*pictures[:-1], *with_truth("image", pictures[-1], messages)] if pictures else []
        traces = self._traces(messages[_SAMPLES]) if _SAMPLES in messages else []
        return [row for row in (images, traces) if row]

    def _traces(self, samples: Message) -> list[Figure]:
        if not samples.array.size:
            return []
        photodiode_v, marker_v = samples.array[-1]
        step_ms = 1000 / samples.header["rate_hz"]
        exposure_ms = (samples.header["exposure_us"] + samples.header["dark_us"]) / 1000
        length = min(len(marker_v), max(2, round(_CLOSE_UP_EXPOSURES * exposure_ms / step_ms)))
        middle = len(marker_v) / 2 if self._close_up_ms is None else self._close_up_ms / step_ms
        start = round(min(max(middle - length / 2, 0), len(marker_v) - length))
        axis_ms = start * step_ms, step_ms
        threshold_v = (np.fmin.reduce(marker_v) + np.fmax.reduce(marker_v)) / 2
        sweep = Plot(
            key="sweep",
            title="Photons" if samples.header["unit"] == COUNT_UNIT else "Photodiode",
            caption="click to move the close-up",
            line=Line(photodiode_v, (0.0, step_ms)),
            x_label="time in the sweep (ms)",
            y_label=samples.header["unit"],
            band=(start * step_ms, (start + length) * step_ms),
        )
        close_up = replace(
            sweep,
            key="close-up",
            title="Close-up",
            caption="shaded while the DMD's marker is high",
            line=Line(photodiode_v[start : start + length], axis_ms),
            shading=Line(marker_v[start : start + length] > threshold_v, axis_ms),
            band=None,
        )
        return [sweep, close_up]


def _meter(level: Message) -> Note:
    header, value = level.header, float(level.array[-1])
    clipping = "CLIPPED" if header["clipped"] else f"{header['peak_share']:.0%} of clipping"
    text = f"{value:.4g} ± {header['noise']:.2g} {header['unit']}, {clipping}"
    return Note(key="level", title="Level", caption=f"holding {header['hold']}", text=text)


def _method_picture(pipeline: str, image: Message) -> Picture:
    method = image.header["method"]
    caption = "" if method == pipeline else method
    return replace(picture_of("image", image, pipeline), key=f"{pipeline}/image", caption=caption)
