"""Feeds a recording to a pipeline as a live worker does."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import chain, takewhile
from pathlib import Path
from typing import NamedTuple

from scotopic.client.recording import Recording
from scotopic.client.recording_format import RAW_PREFIX, Entry
from scotopic.client.stream import ASSET_PREFIX, SESSION_CHANGE, SESSION_END, SESSION_START, message_output
from scotopic.client.wire import Message
from scotopic.config.errors import InputError
from scotopic.config.frames import CALIBRATION_PREFIX, SESSION_PHOTONS, Meta, Output, Result
from scotopic.config.plugins import load_plugin
from scotopic.daemon.calibration.conditions import describe_bench, misfit
from scotopic.daemon.hosts.pipeline_feeder import PipelineFeeder
from scotopic.daemon.recording import RecordedRig
from scotopic.daemon.recording.stopped_cycle import is_of_resumable_bench

_KEPT_NOTICES = 10
_SETUP = (SESSION_CHANGE, ASSET_PREFIX)


class CycleResult(NamedTuple):
    result: Result
    envelope: Meta
    """The header fields that do not come from the pipeline."""
    is_leftover: bool = False


class OfflinePipeline:
    def __init__(self, recording: Recording, rig: RecordedRig, name: str) -> None:
        self._recording, self._rig, self._name = recording, rig, name
        self._notices: list[str] = []
        self._calibrations = recorded_calibrations(recording)
        self._feeder = self._started(recording.start)

    @cached_property
    def history_cycles(self) -> int | None:
        """The longest under any of the settings and assets with which frames were taken."""
        in_force, assets, longest, is_new = self._recording.start, dict[str, Message](), 0, True

        def is_needed(entry: Entry) -> bool:
            return entry.topic.startswith(_SETUP) or (is_new and entry.topic.startswith(RAW_PREFIX))

        for message in self._recording.select(is_needed):
            is_new = message.topic.startswith(_SETUP)
            if message.topic == SESSION_CHANGE:
                in_force = message.header
            elif is_new:
                assets[message.topic] = message
            else:
                feeder = self._started(in_force)
                for asset in assets.values():
                    feeder.take(asset)
                if (history := feeder.pipeline.history_cycles()) is None:
                    return None
                longest = max(longest, history)
        return longest

    def results(self, cycles: range) -> Iterator[CycleResult]:
        """The final results of `cycles`, as if the whole recording had been fed."""
        history = self.history_cycles
        # What follows the last finished cycle goes with it.
        stop = math.inf if cycles.stop == finished_cycles(self._recording).stop else cycles.stop

        def is_needed(entry: Entry) -> bool:
            if entry.topic.startswith(RAW_PREFIX):
                return history is None or (entry.cycle or 0) >= cycles.start - history
            return entry.topic.startswith(_SETUP)

        self._feeder = feeder = self._started(self._recording.start)
        for message in chain(self._recording.select(is_needed), [Message(SESSION_END, {})]):
            if message.topic.startswith(RAW_PREFIX) and message.header["cycle"] >= stop:
                return
            is_change = message.topic == SESSION_CHANGE
            is_due, block, leftovers = feeder.take(self._judged(message) if is_change else message)
            for result in leftovers:
                if feeder.envelope["cycle"] >= cycles.start:
                    self._notice(result.notice)
                    # What a pipeline makes of a stopped scan stands for that scan.
                    yield CycleResult(result, self._envelope(), is_leftover=not result.meta.get("stopped"))
            # The history's results are made too, or outputs that wait for one would come out late.
            if is_due and block and block.ends_cycle and (block.cycle in cycles or history is not None):
                result = self._reconstruct()
                if result.final and block.cycle in cycles:
                    yield CycleResult(result, self._envelope())

    def warnings(self) -> list[str]:
        """What the pipeline has noticed, and shipped models that have changed since the recording."""
        changed = [
            f"the installed {path.name} is not the recorded one, so results may differ from the live ones"
            for path in self._feeder.pipeline.files()
            if path.name in self._rig.files and self._rig.files[path.name] != path.read_bytes()
        ]
        return [f"{self._name}: {text}" for text in (*changed, *self._notices)]

    def _started(self, header: Meta) -> PipelineFeeder:
        # The feeder must not refer back to this, or its frames would wait for the garbage collector.
        recorded, name = self._rig, self._name
        rig = recorded.at(header, [name])
        settings = rig.pipelines[name]
        pipeline = load_plugin("pipelines", settings.pipeline)(settings, rig)
        feeder = PipelineFeeder(pipeline, lambda header: recorded.at(header, [name]).pipelines[name])
        feeder.take(self._judged(Message(SESSION_START, header)))
        return feeder

    def _judged(self, message: Message) -> Message:
        """Which calibrations fit is decided anew, since the user may have changed settings."""
        withdrawn = misfits(self._calibrations, self._rig.document_at(message.header), message.header)
        for text in withdrawn.values():
            self._notice(text)
        return Message(message.topic, {**message.header, "withdrawn": list(withdrawn)})

    def _reconstruct(self) -> Result:
        result = self._feeder.pipeline.reconstruct()
        self._notice(result.notice)
        # A task that begins in the middle of a recording cannot know a total since its start.
        return replace(
            result, meta={key: value for key, value in result.meta.items() if key != SESSION_PHOTONS}
        )

    def _notice(self, text: str) -> None:
        if text and text not in self._notices and len(self._notices) < _KEPT_NOTICES:
            self._notices.append(text)

    def _envelope(self) -> Meta:
        # The folder of the attached files differs from run to run.
        names = {key: value.name for key, value in self._feeder.pipeline.settings if isinstance(value, Path)}
        envelope = self._feeder.envelope
        return envelope | {"settings": envelope["settings"] | names}


def misfits(calibrations: Mapping[str, Output], rig: Meta, header: Meta) -> dict[str, str]:
    """A notice for each that does not fit `rig` and the devices of a `session/start` or `session/change`."""
    bench = describe_bench(rig, header.get("devices", {}))
    return {
        name: f"{name.removeprefix(CALIBRATION_PREFIX)} is not applied: {problem}"
        for name, calibration in calibrations.items()
        if (problem := misfit(calibration, bench))
    }


def recorded_calibrations(recording: Recording) -> dict[str, Output]:
    """They all come before the first block."""
    messages = recording.messages(ASSET_PREFIX + CALIBRATION_PREFIX, RAW_PREFIX)
    assets = takewhile(lambda message: message.topic.startswith(ASSET_PREFIX), messages)
    return {asset.topic.removeprefix(ASSET_PREFIX): message_output(asset) for asset in assets}


def finished_cycles(recording: Recording) -> range:
    """From the first cycle that has ended to the last, or else a stopped scan."""
    first, last = (
        next((entry.cycle for entry in entries if entry.ends_cycle), None)
        for entries in (recording.entries(), recording.entries_backwards())
    )
    if first is None or last is None:
        cycles = (entry.cycle for entry in recording.entries() if entry.topic.startswith(RAW_PREFIX))
        if (stopped := next(cycles, None)) is not None and is_of_resumable_bench(recording):
            return range(stopped, stopped + 1)
        has_raw = any(topic.startswith(RAW_PREFIX) for topic in recording.topics)
        problem = "no finished window, sweep or scan" if has_raw else "no raw frames"
        raise InputError(
            f"{recording.path}: holds {problem} to reconstruct; `scotopic export` gives what it has"
        )
    return range(first, last + 1)
