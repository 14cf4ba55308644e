"""Where a scan's points come from: a session for each on a leased bench, or a pass over a recording."""

import json
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from scotopic.client import Client, LeaseLostError
from scotopic.client.recording import Recording
from scotopic.client.wire import Message
from scotopic.config.errors import InputError, ScotopicError
from scotopic.config.frames import Meta, Output
from scotopic.daemon.calibration.bench import apply
from scotopic.daemon.hosts.result_messages import result_messages
from scotopic.daemon.recording import recorded_rig, recording_warnings
from scotopic.daemon.reprocess.last_result import last_result
from scotopic.daemon.reprocess.offline_pipeline import OfflinePipeline
from scotopic.daemon.scans.point import point_values

_POLL_S = 0.03
_WARNINGS = ("warning", "loss")


class ScanStoppedError(ScotopicError):
    """An operator ended the scan."""


@dataclass(frozen=True)
class BenchPoints:
    """Pipelines forget everything between sessions, so no point has another's light."""

    bench: Client
    start: Meta
    """Arguments of `Client.start`."""
    settle_s: float
    cancel: threading.Event

    def __call__(self, changes: Mapping[str, Any]) -> dict[str, Output]:
        bench, first_event = self.bench, self.bench.status()["next_event_seq"]
        apply(bench, changes)
        self._pause(self.settle_s)
        time_s, session = time.time(), bench.start(**self.start)
        # The daemon bounds every step of a session, so the wait ends unless the daemon has gone.
        while (status := bench.status())["session"]:
            self._pause(_POLL_S)
        messages = bench.latest()
        # Only the holder may ask this, so no LASER OFF has darkened the point or changed its settings.
        summary = bench.stop()
        assert summary
        if summary["outcome"] != "completed" or summary["faults"]:
            raise ScotopicError("; ".join(summary["faults"]) or "its session was stopped")
        warnings = [event["message"] for event in bench.events(first_event) if event["type"] in _WARNINGS]
        if not any(topic.startswith("result/") for topic in messages):
            raise ScotopicError("; ".join(["no pipeline finished a result", *warnings[-1:]]))
        raw, goal = summary["raw"].values(), summary["goal"]
        facts = {
            "time_s": time_s,
            "duration_s": summary["duration_s"],
            "cycles": summary["cycles"],
            "ended_by": summary["ended_by"] or "",
            "frames": sum(counts["frames"] for counts in raw),
            "lost_frames": sum(counts["lost"] for counts in raw),
            **({"goal_met": goal["met"], "goal_value": goal["value"]} if goal else {}),
            "session": session,
            "recording": "".join((summary["recording"] or {}).get("files", [])[:1]),
            "readback": json.dumps({name: device["readback"] for name, device in status["devices"].items()}),
            "assets": " ".join(status["assets"]),
            "warnings": "\n".join(warnings),
        }
        return point_values(messages.values(), facts)

    def _pause(self, duration_s: float) -> None:
        if self.cancel.wait(duration_s):
            raise ScanStoppedError("it was interrupted")


@contextmanager
def leased_bench(client: Client) -> Iterator[Client]:
    try:
        with client.lease("a scan") as bench:
            yield bench
    except LeaseLostError:
        raise ScanStoppedError("Stop or LASER OFF ended it") from None


@dataclass(frozen=True)
class RecordedPoints:
    recording: Recording
    pipelines: list[str]
    cycles: range

    def __call__(self, changes: Mapping[str, Any]) -> dict[str, Output]:
        recording, messages = self.recording, list[Message]()
        warnings = list(recording_warnings(recording))
        with recorded_rig(recording, changes) as rig:
            for name in self.pipelines:
                offline = OfflinePipeline(recording, rig, name)
                if not (last := last_result(offline, self.cycles)):
                    raise InputError("; ".join([f"{name} gives no result", *offline.warnings()[:1]]))
                messages += result_messages(name, last.result, last.envelope)
                warnings += offline.warnings()
        cycle = messages[0].header["cycle"]
        for topic in (topic for topic in recording.topics if topic.startswith("truth/")):
            messages += filter(None, [self._last(topic, cycle)])
        lost = sum(counts["lost"] for counts in (recording.end or {}).get("raw", {}).values())
        facts = {"time_s": messages[0].header["time_s"], "cycles": len(self.cycles), "lost_frames": lost}
        return point_values(messages, facts | {"warnings": "\n".join(warnings)})

    def _last(self, topic: str, cycle: int) -> Message | None:
        return self.recording.last(lambda entry: entry.topic == topic and (entry.cycle or 0) <= cycle)
