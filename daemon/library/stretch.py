"""Runs a recording's own pipeline between two times, with a method that hands back what it is given."""

import inspect
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scotopic.client.recording import Recording
from scotopic.client.recording_format import Entry
from scotopic.client.stream import ASSET_PREFIX, SESSION_CHANGE
from scotopic.client.wire import Message
from scotopic.config.errors import InputError
from scotopic.config.frames import Meta, PhotonList, Result
from scotopic.daemon.recording import recorded_rig, recording_warnings
from scotopic.daemon.recording.steady_clock import SteadyClock
from scotopic.daemon.reprocess.offline_pipeline import OfflinePipeline

_log = logging.getLogger(__name__)
_JOINED_CYCLE = 1 << 40
"""Later than any recorded one."""

Arrays = dict[str, NDArray[Any]]


class Stretch:
    """From `start_s` up to `stop_s` after the first block, in the raw stream `topic`."""

    def __init__(self, recording: Recording, topic: str, start_s: float, stop_s: float) -> None:
        self._recording, self._topic = recording, topic
        self.name = f"{recording.path}: from {start_s:g} s to {stop_s:g} s"
        if not start_s < stop_s:
            raise InputError(f"{self.name} is no stretch of time; give the earlier time first")
        clock = SteadyClock(recording)
        blocks = [
            (clock.elapsed_s(each.cycle, each.time_s), each.position + each.shape[0], each.cycle or 0)
            for each in recording.entries()
            if each.topic == topic
        ]
        if not blocks:
            raise InputError(f"{recording.path}: holds no raw frames; `scotopic export` gives what it has")
        times_s, stop_frames, cycles = np.array(blocks).T
        times_s = np.maximum.accumulate(times_s)
        self._last_s = float(times_s[-1])
        self.times_s = dict(zip(cycles.astype(int).tolist(), times_s.tolist(), strict=True))
        """When each cycle ended."""
        self._cycles = [cycle for cycle, time_s in self.times_s.items() if start_s <= time_s < stop_s]
        # A block is stamped as its last frame ends, and its frames are evenly spread since the one before.
        self._frames = range(
            *(int(np.interp(t, times_s, stop_frames)) if t > 0 else 0 for t in (start_s, stop_s))
        )

    def joined(self, method: Callable[..., Arrays], **settings: Any) -> Result:
        """One result from exactly the frames of the stretch."""
        with self._pipeline(method, settings) as pipeline:
            result, frames = pipeline.joined(self._topic, self._frames) if self._frames else (None, 0)
        if result is None:
            raise self._emptiness()
        if result.meta["frames"] != frames:
            raise InputError(
                f"{self.name} a setting changes, and frames from before and after cannot be added up; "
                "`scotopic inspect` gives the times"
            )
        return result

    def each_cycle(self, method: Callable[..., Arrays], *names: str, **settings: Any) -> Arrays:
        """The outputs of those names for each sweep or scan that ends in the stretch, on a new first axis."""
        results = self._results(method, settings, self._cycles)
        try:
            arrays = {
                name: np.stack([each.outputs[name].data for each in results.values()]) for name in names
            }
        except ValueError:
            raise InputError(
                f"{self.name} the number or size of the frames changes; choose other times"
            ) from None
        return arrays | {"time_s": np.array([self.times_s[cycle] for cycle in results])}

    def last_cycle(self, method: Callable[..., Arrays], **settings: Any) -> Result:
        return self._results(method, settings, self._cycles[-1:]).popitem()[1]

    def _results(self, method: Callable[..., Arrays], settings: Meta, cycles: list[int]) -> dict[int, Result]:
        with self._pipeline(method, settings) as pipeline:
            results = pipeline.results(range(cycles[0], cycles[-1] + 1)) if cycles else ()
            if by_cycle := {each.envelope["cycle"]: each.result for each in results}:
                return by_cycle
        raise self._emptiness()

    def _emptiness(self) -> InputError:
        return InputError(f"{self.name} it has nothing whole; its last frame is at {self._last_s:.3g} s")

    @contextmanager
    def _pipeline(self, method: Callable[..., Arrays], settings: Meta) -> Iterator["_JoiningPipeline"]:
        """The first recorded pipeline of the bench's own kind, or else a new one."""
        recording, bench = self._recording, self._recording.start["rig"]["bench"]
        tables = recording.start["rig"]["pipelines"]
        name = next((name for name in tables if tables[name]["pipeline"] == bench), "calibrated")
        table = {**settings, "pipeline": bench, "method": f"{inspect.getfile(method)}:{method.__name__}"}
        with recorded_rig(recording, {f"pipelines.{name}.{key}": table[key] for key in table}) as rig:
            yield _JoiningPipeline(recording, rig, name)
        for warning in recording_warnings(recording):
            _log.warning("warning: %s", warning)


class _JoiningPipeline(OfflinePipeline):
    def joined(self, topic: str, frames: range) -> tuple[Result | None, int]:
        """The result of `frames` as one cycle, and how many of them were neither lost nor settling."""
        learns, feeder, count = self.history_cycles is None, self._feeder, 0

        def is_needed(entry: Entry) -> bool:
            if entry.topic == topic:
                return learns or entry.position + entry.shape[0] > frames.start
            return entry.topic.startswith((SESSION_CHANGE, ASSET_PREFIX))

        last = None
        for message in self._recording.select(is_needed):
            header, payload = message.header, message.payload
            if message.topic != topic:
                feeder.take(self._judged(message) if message.topic == SESSION_CHANGE else message)
                continue
            first, stop = (
                min(max(frame - header["first_frame"], 0), payload.shape[0])
                for frame in (frames.start, frames.stop)
            )
            # What the pipeline learns from earlier frames is part of its calibration.
            if first:
                ends_cycle = header["ends_cycle"] or first < payload.shape[0]
                feeder.take(_part(message, 0, first, ends_cycle=ends_cycle))
            if stop > first:
                feeder.take(last := _part(message, first, stop, cycle=_JOINED_CYCLE, ends_cycle=False))
                count += 0 if header.get("settling") else stop - first
            if header["first_frame"] + payload.shape[0] >= frames.stop:
                break
        if not (
            last
            and count
            and feeder.take(_part(last, stop := last.payload.shape[0], stop, ends_cycle=True)).is_due
        ):
            return None, 0
        return self._reconstruct(), count


def _part(block: Message, first: int, stop: int, **fields: Any) -> Message:
    frames = block.payload
    part = frames.part(first, stop) if isinstance(frames, PhotonList) else frames[first:stop]
    return Message(
        block.topic, {**block.header, "first_frame": block.header["first_frame"] + first, **fields}, part
    )
