"""Feeds a recording to a pipeline as a live worker does."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from scotopic.client.recording import Recording
from scotopic.client.recording_format import RAW_PREFIX, Entry
from scotopic.client.stream import ASSET_PREFIX, SESSION_CHANGE, message_block, message_output
from scotopic.config.errors import InputError
from scotopic.config.frames import Meta, Result
from scotopic.config.plugins import load_plugin
from scotopic.config.settings import PipelineSettings
from scotopic.daemon.recording import RecordedRig
from scotopic.pipelines import Pipeline

_KEPT_NOTICES = 10


class CycleResult(NamedTuple):
    result: Result
    envelope: Meta
    """The header fields that do not come from the pipeline."""


class OfflinePipeline:
    def __init__(self, recording: Recording, rig: RecordedRig, name: str) -> None:
        self._recording, self._rig, self._name = recording, rig, name
        first = rig.at(recording.start)
        self._first_settings = first.pipelines[name]
        kind = load_plugin("pipelines", self._first_settings.pipeline)
        self._pipeline: Pipeline[PipelineSettings] = kind(self._first_settings, first)
        self._notices: list[str] = []

    def history_cycles(self) -> int | None:
        """The longest under any of the settings that were in force."""
        self._pipeline.reset()
        self._configure(self._first_settings)
        histories = [self._pipeline.history_cycles()]
        for change in self._recording.messages(SESSION_CHANGE):
            self._configure(self._rig.at(change.header).pipelines[self._name])
            histories.append(self._pipeline.history_cycles())
        return None if None in histories else max(history or 0 for history in histories)

    def results(self, cycles: range) -> Iterator[CycleResult]:
        """The final result of each of `cycles` that has one, as if the whole recording had been fed."""
        history = self.history_cycles()

        def is_needed(entry: Entry) -> bool:
            if entry.topic.startswith(RAW_PREFIX):
                return history is None or (entry.cycle or 0) >= cycles.start - history
            return entry.topic.startswith((SESSION_CHANGE, ASSET_PREFIX))

        self._pipeline.reset()
        self._configure(self._first_settings)
        in_force = self._recording.start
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
                if self._pipeline.accumulate(block) and block.ends_cycle and block.cycle in cycles:
                    result = self._reconstruct()
                    if result.final:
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
