"""A bench's alignment mode: an unrecorded session on a lease, and the figures that an operator peaks."""

import math
import threading
import time
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from scotopic.client.alignment_aid import Aid, Gauge, Knob, Reading
from scotopic.client.connection import RefusedError
from scotopic.client.control import Client
from scotopic.client.subscriber import Subscriber
from scotopic.config.errors import InputError
from scotopic.config.overrides import look_up, with_changes
from scotopic.config.plugins import load_plugin, plugin_names
from scotopic.config.rig_parser import parse_rig

TREND_S = 30.0
_GRACE_S = 1.0
"""How late a reading may be before the last one is stale."""
_ASK_EVERY_S = 1.0
_WARNING_S = 10.0


def aid_of(bench: str) -> type[Aid]:
    if bench not in plugin_names("alignments"):
        raise InputError(f"the {bench} bench has no alignment mode; watch a session of it instead")
    aid: type[Aid] = load_plugin("alignments", bench)
    return aid


class Alignment:
    """One thread reads. Any other may look at the figures, and change settings."""

    def __init__(self, bench: Client, aid: Aid, subscriber: Subscriber, arm: bool | None) -> None:
        self.aid = aid
        self.reading: Reading | None = None
        """The newest, however old."""
        self.best: dict[str, Gauge] = {}
        """The highest of each peaked gauge that had no alarm, since the settings last changed."""
        self.warn("")
        self._bench, self._subscriber = bench, subscriber
        self._first = self._settings = bench.rig()
        self._history: deque[tuple[float, Mapping[str, Gauge]]] = deque(maxlen=10_000)
        self._revision: int | None = None
        self._least_delay_s = math.inf
        self._gap_s = self._interval_s = 0.0
        self._turning = threading.Lock()
        self._session = bench.start(arm=arm, record=False, notes="alignment")
        self._measured_s = self._asked_s = time.monotonic()
        status = bench.status()
        has_laser = any(device["kind"] == "laser" for device in status["devices"].values())
        self.is_dark = has_laser and not (status["session"] or {}).get("armed")
        """Whether the rig has a laser, and that stays locked."""

    def __iter__(self) -> Iterator[Reading]:
        while True:
            if reading := self.read(_ASK_EVERY_S):
                yield reading

    def read(self, timeout_s: float) -> Reading | None:
        """The newest reading, or None if there is no new one yet. Raises once the session has ended."""
        message = self._subscriber.receive(timeout_s)
        if time.monotonic() - max(self._measured_s, self._asked_s) > _ASK_EVERY_S:
            self._raise_if_ended()
        if message is None or message.header["session"] != self._session:
            return None
        header = message.header
        if message.topic == "event":
            if header["type"] in ("warning", "fault"):
                self.warn(header["message"])
            elif header["type"] == "end":
                self._raise_ending(header)
            return None
        reading = self.aid.read(message) if message.array.size else None
        if reading:
            self._take(reading, header["time_s"], header["settings_revision"])
        return reading

    @property
    def staleness(self) -> str:
        """Empty while `reading` is live."""
        age_s = time.monotonic() - self._measured_s
        if self.reading is None:
            return "waiting for the first reading"
        return f"no reading for {age_s:.0f} s" if age_s > self._interval_s + _GRACE_S else ""

    @property
    def warning(self) -> str:
        """The daemon's last. It expires, since nothing says when the operator's hand has mended its cause."""
        text, until_s = self._warning
        return text if time.monotonic() < until_s else ""

    def warn(self, text: str) -> None:
        self._warning = text, time.monotonic() + _WARNING_S

    def trend(self, name: str) -> list[tuple[float, float]]:
        """A gauge's recent values, each with the seconds by which it came before the newest."""
        history = [(time_s, gauges[name].value) for time_s, gauges in self._history.copy() if name in gauges]
        return [(time_s - history[-1][0], value) for time_s, value in history]

    def reset_best(self) -> None:
        self.best = {}

    def set(self, changes: Mapping[str, Any]) -> None:
        """Change live settings until the alignment ends."""
        self.warn("")
        self._bench.set(changes)
        self._settings = with_changes(self._bench.rig(), self._bench.status()["pending"])

    def turn(self, knob: Knob, clicks: int) -> None:
        """A turn during another is dropped, so that a stage does not go on after the hand has stopped."""
        if self._turning.acquire(blocking=False):
            try:
                self.set({knob.key: knob.turned(look_up(self._settings, knob.key), clicks)})
            finally:
                self._turning.release()

    @property
    def is_turning(self) -> bool:
        return self._turning.locked()

    def position(self, knob: Knob) -> str:
        return knob.shown(look_up(self._settings, knob.key))

    def turned_settings(self) -> dict[str, Any]:
        """The knobs' settings that are no longer what the alignment began with."""
        now = {knob.key: look_up(self._settings, knob.key) for knob in self.aid.knobs}
        return {key: value for key, value in now.items() if value != look_up(self._first, key)}

    def _take(self, reading: Reading, time_s: float, revision: int) -> None:
        # The daemon's clock may differ from ours, so a reading is late by how far it trails the promptest.
        self._least_delay_s = min(self._least_delay_s, time.monotonic() - time_s)
        best = self.best if revision == self._revision else {}
        self.best = best | {
            name: gauge
            for name, gauge in reading.gauges.items()
            if gauge.is_peaked and not gauge.alarm and (name not in best or gauge.value > best[name].value)
        }
        # A bench that is slower than planned twice in a row, as with large pictures, is just that slow.
        gap_s = time_s - self._history[-1][0] if self._history else 0.0
        self._interval_s, self._gap_s = max(reading.interval_s, min(gap_s, self._gap_s)), gap_s
        self._history.append((time_s, reading.gauges))
        while self._history[0][0] < time_s - TREND_S:
            self._history.popleft()
        self.reading, self._revision, self._measured_s = reading, revision, time_s + self._least_delay_s

    def _raise_if_ended(self) -> None:
        """In case the `end` event went missing, or the daemon has gone."""
        status, self._asked_s = self._bench.status(), time.monotonic()
        if (status["session"] or {}).get("id") != self._session:
            self._raise_ending(status["summary"] or {})

    def _raise_ending(self, summary: Mapping[str, Any]) -> None:
        raise RefusedError("; ".join(summary.get("faults", [])) or self.warning or "the session has ended")


@contextmanager
def aligning(client: Client, changes: Mapping[str, Any], arm: bool | None) -> Iterator[Alignment]:
    with client.lease("an alignment") as bench:
        if changes:
            bench.set(changes)
        rig = parse_rig(bench.rig())
        aid = aid_of(rig.bench)(rig)
        bench.set(aid.changes)
        with bench.subscribe(aid.topic, "event", latest_only=True) as subscriber:
            yield Alignment(bench, aid, subscriber, arm)
