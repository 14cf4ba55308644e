"""Feeds a recording to a pipeline as a live worker does."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from scotopic.client.recording import Recording
from scotopic.client.recording_format import RAW_PREFIX, Entry
from scotopic.client.stream import ASSET_PREFIX, SESSION_CHANGE, message_block, message_output
from scotopic.config.errors import InputError
from scotopic.config.frames import Meta, Output, Result
from scotopic.config.plugins import load_plugin
from scotopic.config.settings import PipelineSettings
from scotopic.daemon.recording import RecordedRig
from scotopic.pipelines import Pipeline

_KEPT_NOTICES = 10
_SETUP = (SESSION_CHANGE, ASSET_PREFIX)


class CycleResult(NamedTuple):
    result: Result
    envelope: Meta
    """The header fields that do not come from the pipeline."""


class OfflinePipeline:
    def __init__(self, recording: Recording, rig: RecordedRig, name: str) -> None:
        self._recording, self._rig, self._name = recording, rig, name
        self._pipeline = self._make(recording.start)
        self._notices: list[str] = []

    def history_cycles(self) -> int | None:
        """The longest under any of the settings and assets with which frames were taken."""
        in_force, assets, longest, is_new = self._recording.start, dict[str, Output](), 0, True

        def is_needed(entry: Entry) -> bool:
            return entry.topic.startswith(_SETUP) or (is_new and entry.topic.startswith(RAW_PREFIX))

        for message in self._recording.select(is_needed):
            is_new = message.topic.startswith(_SETUP)
            if message.topic == SESSION_CHANGE:
                in_force = message.header
            elif is_new:
                assets[message.topic.removeprefix(ASSET_PREFIX)] = message_output(message)
            else:
                pipeline = self._make(in_force)
                for name, asset in assets.items():
                    pipeline.attach(name, asset)
                if (history := pipeline.history_cycles()) is None:
                    return None
                longest = max(longest, history)
        return longest

    def results(self, cycles: range) -> Iterator[CycleResult]:
        """The final result of each of `cycles` that has one, as if the whole recording had been fed."""
        history = self.history_cycles()

        def is_needed(entry: Entry) -> bool:
            if entry.topic.startswith(RAW_PREFIX):
                return history is None or (entry.cycle or 0) >= cycles.start - history
            return entry.topic.startswith(_SETUP)

        in_force = self._recording.start
        self._pipeline = self._make(in_force)
        for message in self._recording.select(is_needed):
            if message.topic == SESSION_CHANGE:
                in_force = message.header
                self._configure(self._rig.at(in_force).pipelines[self._name])
            elif message.topic.startswith(ASSET_PREFIX):
                self._pipeline.attach(message.topic.removeprefix(ASSET_PREFIX), message_output(message))
            else:
                block = message_block(message)
                if block.cycle >= cycles.stop:
                    return
                is_due = self._pipeline.accumulate(block) and block.ends_cycle
                # The history's results are made too, or outputs that wait for one would come out late.
                if is_due and (block.cycle in cycles or history is not None):
                    result = self._reconstruct()
                    if result.final and block.cycle in cycles:
                        yield CycleResult(
                            result, self._envelope(in_force) | {"time_s": block.time_s, "cycle": block.cycle}
                        )

    def warnings(self) -> list[str]:
        """What the pipeline has noticed, and shipped models that have changed since the recording."""
        changed = [
            f"the installed {path.name} is not the recorded one, so results may differ from the live ones"
            for path in self._pipeline.files()
            if path.name in self._rig.files and self._rig.files[path.name] != path.read_bytes()
        ]
        return [f"{self._name}: {text}" for text in (*changed, *self._notices)]

    def _make(self, header: Meta) -> Pipeline[PipelineSettings]:
        rig = self._rig.at(header)
        settings = rig.pipelines[self._name]
        pipeline: Pipeline[PipelineSettings] = load_plugin("pipelines", settings.pipeline)(settings, rig)
        pipeline.reset()
        return pipeline

    def _configure(self, settings: PipelineSettings) -> None:
        if settings != self._pipeline.settings:
            self._pipeline.configure(settings)

    def _reconstruct(self) -> Result:
        result = self._pipeline.reconstruct()
        if result.notice and result.notice not in self._notices and len(self._notices) < _KEPT_NOTICES:
            self._notices.append(result.notice)
        return result

    def _envelope(self, in_force: Meta) -> dict[str, object]:
        # The folder of the attached files differs from run to run.
        settings = self._pipeline.settings
        names = {key: value.name for key, value in settings if isinstance(value, Path)}
        return {key: in_force.get(key) for key in ("session", "simulated", "settings_revision")} | {
            "settings": settings.model_dump(mode="json") | names
        }


def finished_cycles(recording: Recording) -> range:
    """From the first cycle that has ended to the last."""
    first, last, has_raw = None, None, False
    for entry in recording.entries():
        has_raw |= entry.topic.startswith(RAW_PREFIX)
        if entry.ends_cycle:
            first, last = entry.cycle if first is None else first, entry.cycle
    if first is None or last is None:
        problem = "no finished window, sweep or scan" if has_raw else "no raw frames"
        raise InputError(
            f"{recording.path}: holds {problem} to reconstruct; `scotopic export` gives what it has"
        )
    return range(first, last + 1)
