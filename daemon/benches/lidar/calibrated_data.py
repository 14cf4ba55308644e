"""A recording's histograms, from its own pipeline with a method that hands back what it is given."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from scotopic.client.recording import Recording
from scotopic.client.recording_format import Entry
from scotopic.client.stream import ASSET_PREFIX, SESSION_CHANGE
from scotopic.client.wire import Message
from scotopic.config.errors import InputError
from scotopic.config.frames import PhotonList, Result
from scotopic.config.lidar.sequence import parts_of
from scotopic.config.lidar.timing import CAMERA, LIGHT_M_PER_PS, STREAM
from scotopic.daemon.library.stretch import Arrays, Stretch
from scotopic.daemon.recording import recorded_rig
from scotopic.daemon.reprocess.offline_pipeline import OfflinePipeline
from scotopic.pipelines.lidar.preparation.histograms import Histograms

_JOINED_CYCLE = 1 << 40
"""Later than any recorded one."""
_SETTINGS = {
    "pipeline": "lidar",
    "method": f"{__file__}:as_given",
    "window_cycles": 1,
    "pixel_histograms_s": 0,
}
_KEPT = ("counts", "pulse", "usable", "exposure_us")


def calibrated_data(recording: Recording, start_s: float, stop_s: float) -> Arrays:
    stretch = Stretch(recording, f"raw/{CAMERA}/{STREAM}", start_s, stop_s)
    tables = recording.start["rig"]["pipelines"]
    name = next((name for name in tables if tables[name]["pipeline"] == "lidar"), "calibrated")
    with recorded_rig(recording, {f"pipelines.{name}.{key}": _SETTINGS[key] for key in _SETTINGS}) as rig:
        pipeline = _JoiningPipeline(recording, rig, name)
        result = pipeline.joined(stretch)
        stretch.warn(*pipeline.warnings())
    if "counts" not in result.outputs:
        raise InputError(f"{stretch.name} the camera was counting photons, so there are no histograms")
    arrays = {name: output.data for name, output in result.outputs.items() if name in _KEPT}
    axis = result.outputs["histogram"].meta
    time_ps = result.outputs["bins"].data * axis["bin_width_ps"]
    range_m = time_ps * LIGHT_M_PER_PS / (2 * axis["refractive_index"])
    return arrays | {"time_ps": time_ps, "range_m": range_m, "frames": np.array(result.meta["frames"])}


def as_given(
    counts: NDArray[Any], pulse: NDArray[Any], usable: NDArray[Any], histograms: Histograms
) -> Arrays:
    bins = histograms.origin + histograms.step * np.arange(histograms.bin_count)
    return {"counts": counts, "pulse": pulse, "usable": usable, "bins": bins}


class _JoiningPipeline(OfflinePipeline):
    def joined(self, stretch: Stretch) -> Result:
        """From exactly the frames of the stretch, as one cycle."""
        frames, feeder, count, last = stretch.frames(), self._feeder, 0, None
        changes_s: dict[str, None] = {}
        # What an array's pipeline learns from earlier frames is part of its calibration.
        learns = not parts_of(self._rig.at(self._recording.start)).mirrors and self.history_cycles is None

        def is_needed(entry: Entry) -> bool:
            if entry.topic == stretch.topic:
                return learns or entry.position + entry.shape[0] > frames.start
            return entry.topic.startswith((SESSION_CHANGE, ASSET_PREFIX))

        for message in self._recording.select(is_needed) if frames else ():
            if message.topic != stretch.topic:
                is_change = message.topic == SESSION_CHANGE
                feeder.take(self._judged(message) if is_change else message)
                if is_change and last:
                    changes_s[f"{stretch.time_s(last.header['first_frame'] + last.payload.shape[0]):.7f}"] = (
                        None
                    )
                continue
            header, length = message.header, message.payload.shape[0]
            first, stop = (
                min(max(f - header["first_frame"], 0), length) for f in (frames.start, frames.stop)
            )
            if first and learns:
                feeder.take(_part(message, 0, first, ends_cycle=header["ends_cycle"] or first < length))
            if stop > first:
                feeder.take(last := _part(message, first, stop, cycle=_JOINED_CYCLE, ends_cycle=False))
                count += 0 if header.get("settling") else stop - first
            if header["first_frame"] + length >= frames.stop:
                break
        if not (last and count):
            raise stretch.emptiness()
        length = last.payload.shape[0]
        is_due = feeder.take(_part(last, length, length, ends_cycle=True)).is_due
        if not is_due or (result := self._reconstruct()).meta["frames"] != count:
            raise InputError(
                f"{stretch.name} a setting changes, and frames from before and after cannot be added up; "
                f"split it at {', '.join(changes_s):.200} s"
            )
        return result


def _part(block: Message, first: int, stop: int, **fields: Any) -> Message:
    frames, header = block.payload, {**block.header, **fields}
    header["first_frame"] += first
    if "lines" in header:
        header["lines"] = header["lines"][first:stop]
    part = frames.part(first, stop) if isinstance(frames, PhotonList) else frames[first:stop]
    return Message(block.topic, header, part)
