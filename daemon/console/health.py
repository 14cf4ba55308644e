"""The side panel's figures: devices, rates, loss, latency, disk space and events."""

import logging
import shutil
import time
from collections.abc import Iterator

from nicegui import ui

from scotopic.config.data_folder import data_folder
from scotopic.daemon.console.link import DaemonLink, Json, Snapshot
from scotopic.daemon.console.outcome import loss_text, lost_frames, outcome
from scotopic.daemon.console.widgets import Fact, FactList, Tone, box
from scotopic.daemon.console.wording import duration_text, number_text, size_text, value_text
from scotopic.daemon.monitoring.logs import event_level

_SOON_FULL_S = 1800.0


class HealthPanel:
    def __init__(self, link: DaemonLink) -> None:
        self._link = link
        with box("part"):
            self._waiting = ui.label("Waiting for the bench").classes("heading")
            self._pending = FactList("pending")
            ui.label("Devices").classes("heading")
            self._devices = FactList("devices")
            self._heading = ui.label().classes("heading")
            self._counts = FactList("counts")
        with box("part log"):
            ui.label("Events").classes("heading")
            self._events = FactList("events")

    def refresh(self, status: Json | None) -> None:
        snapshot, pending = self._link.snapshot, self._link.pending if status else {}
        self._waiting.set_visibility(bool(pending))
        self._pending.show(
            [Fact("", f"{key} = {value_text(value):.100}", "warn") for key, value in pending.items()]
        )
        if snapshot is None:
            self._devices.show([Fact("", self._link.problem, "bad")])
            return
        self._devices.show(list(_device_facts(snapshot.status, answering=status is not None)))
        self._heading.set_text(
            "Last session" if snapshot.session and not snapshot.status["session"] else "Session"
        )
        counts = _count_facts(snapshot.session) if status and snapshot.session else ()
        self._counts.show([*counts, _disk_fact(snapshot)])
        self._events.show([_event_fact(event) for event in reversed(snapshot.events)])


def _device_facts(status: Json, *, answering: bool) -> Iterator[Fact]:
    tones: dict[str, Tone] = {"ok": "good", "closed": "plain", "opening": "plain"}
    for name, device in status["devices"].items():
        health = device["health"] if answering else "unknown"
        yield Fact(f"{name} · {device['driver']}", health, tones.get(health, "bad"))


def _count_facts(session: Json) -> Iterator[Fact]:
    def rate(counts: Json) -> str:
        mean_hz = counts["frames"] / session["duration_s"] if session["duration_s"] else 0
        return number_text(counts.get("rate_hz", mean_hz))

    if "outcome" in session:
        how, tone = outcome(session)
        yield Fact("outcome", f"{how} after {duration_text(session['duration_s'])}", tone)
    for name, counts in session["raw"].items():
        yield Fact(name, f"{rate(counts)} frames/s")
    yield (
        Fact("lost", loss_text(session), "bad") if lost_frames(session) else Fact("lost", "0 frames", "good")
    )
    if unrecorded := (session["recording"] or {}).get("lost_results"):
        yield Fact("not recorded", f"{unrecorded:,} results", "bad")
    for name, counts in session["results"].items():
        skipped = f", {counts['skipped']:,} skipped" if counts["skipped"] else ""
        yield Fact(name, f"{rate(counts)} results/s{skipped}", "warn" if skipped else "plain")
        if counts["latency_p99_ms"]:
            yield Fact("  latency, p99", f"{number_text(counts['latency_p99_ms'])} ms")


def _disk_fact(snapshot: Snapshot) -> Fact:
    recording = (snapshot.status["session"] or {}).get("recording") or {}
    free_bytes = recording.get("free_bytes") or shutil.disk_usage(data_folder("recordings")).free
    text, is_low = f"{size_text(free_bytes)} free", free_bytes < 2e9 * snapshot.rig.recording.reserve_gb
    if (left_s := recording.get("seconds_left")) is not None:
        text, is_low = f"{text}, {number_text(left_s / 3600)} h", left_s < _SOON_FULL_S
    return Fact("disk", text, "warn" if is_low else "plain")


def _event_fact(event: Json) -> Fact:
    level = event_level(event["type"])
    tone: Tone = "bad" if level >= logging.ERROR else "warn" if level >= logging.WARNING else "plain"
    message = event["message"].replace(f"session {event['session']}", "session")
    return Fact(time.strftime("%H:%M:%S", time.localtime(event["time_s"])), message, tone)
