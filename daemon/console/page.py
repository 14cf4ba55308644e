"""What is always in view. Tabs swap only the middle of the page, so the laser's button never goes away."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial

from nicegui import ui
from nicegui.awaitable_response import AwaitableResponse

from scotopic.daemon.console.align_page import align_page
from scotopic.daemon.console.calibrate_page import calibrate_page
from scotopic.daemon.console.console import Console
from scotopic.daemon.console.goal_panel import GoalPanel
from scotopic.daemon.console.health import HealthPanel
from scotopic.daemon.console.laser_controls import LaserControls
from scotopic.daemon.console.link import SURE_S, DaemonLink, Json
from scotopic.daemon.console.live_page import live_page, replay_page
from scotopic.daemon.console.safety import alarm
from scotopic.daemon.console.scan_page import scan_page
from scotopic.daemon.console.session_controls import SessionControls
from scotopic.daemon.console.sessions_page import sessions_page
from scotopic.daemon.console.widgets import Tone, box, say, set_tone
from scotopic.daemon.console.wording import duration_text, size_text

_FIRST_ANSWER_S = 1.0
_UNPROMPTED_S = 1.0
_LATCHED = "LASER OFF holds: nothing emits until it is released."
_TABS: dict[str, tuple[str, Callable[[Console], None]]] = {
    "/": ("Live", live_page),
    "/align": ("Align", align_page),
    "/scan": ("Scan", scan_page),
    "/sessions": ("Sessions", sessions_page),
    "/calibrate": ("Calibrate", calibrate_page),
}
"""By path: the tab's label, and what builds its page."""
_STATE_TONES: dict[str, Tone] = {"running": "good", "idle": "plain", "fault": "bad"}


async def build_page(console: Console) -> None:
    console.link.want()
    if console.link.status is None:
        await console.link.next_answer(_FIRST_ANSWER_S)
    ui.colors(primary="#5fb0c9", negative="#8f2a26", positive="#1f5f43")
    _Page(console)


class _Page:
    def __init__(self, console: Console) -> None:
        self._link: DaemonLink = console.link
        self._client = ui.context.client
        self._sure_until_s = 0.0
        with box("page"):
            with ui.element("header") as header:
                self._build_header()
            self._alarm = ui.label().classes("banner").props("role=alert")
            with ui.element("main").classes("needs-link"):
                pages = {path: partial(build, console) for path, (_, build) in _TABS.items()}
                ui.sub_pages({**pages, "/replay": partial(replay_page, console)})
            with ui.element("aside"):
                with box("part"):
                    self._session = SessionControls(console)
                    self._latch = ui.label().classes("doing latch")
                    self._doing = ui.label().classes("doing")
                    self._goal = GoalPanel(self._link)
                self._health = HealthPanel(self._link)
            with header:
                self._laser = LaserControls(self._link, lambda: self._session.start(True))
        self._refresh()
        ui.timer(_UNPROMPTED_S, self._tick)
        loop = asyncio.get_running_loop()

        def witness() -> Future[None]:
            return asyncio.run_coroutine_threadsafe(self._show_at_once(), loop)

        self._link.witnesses.add(witness)
        self._client.on_delete(lambda: self._link.witnesses.discard(witness))

    def _build_header(self) -> None:
        with box("identity"):
            self._rig = ui.label().classes("rig")
            self._kind = ui.label().classes("mark")
        with ui.element("nav"):
            self._tabs = {path: ui.link(label, path) for path, (label, _) in _TABS.items()}
        with box("standing"):
            self._recording = ui.label().classes("recording")
            self._state = ui.label().classes("state")

    def _tick(self) -> AwaitableResponse:
        """Awaiting the result waits until the browser shows this."""
        self._link.want()
        # Read first, so that what is shown is no older than this.
        snapshot = self._link.snapshot
        self._refresh()
        self._sure_until_s = snapshot.taken_s + SURE_S if snapshot else 0.0
        sure_ms = round(1000 * (self._sure_until_s - time.monotonic()))
        return self._client.run_javascript(f"scotopic.alive({sure_ms})", timeout=SURE_S)

    async def _show_at_once(self) -> None:
        if self._client.has_socket_connection:
            with self._client, suppress(TimeoutError):
                await self._tick()
        else:
            # The browser may still show the page, and believe what it was last told.
            await asyncio.sleep(self._sure_until_s - time.monotonic())

    def _refresh(self) -> None:
        status, snapshot = self._link.status, self._link.snapshot
        about = snapshot.status if snapshot else {}
        session = (status or {}).get("session") or {}
        self._rig.set_text(about.get("rig", "Scotopic"))
        say(self._kind, "REPLAY" if about.get("replay") else "SIMULATED" if about.get("simulated") else "")
        state = status["state"] if status else "no daemon"
        elapsed = f" {duration_text(session['duration_s'])}" if state == "running" else ""
        say(self._state, state.capitalize() + elapsed, _STATE_TONES.get(state, "warn" if status else "bad"))
        if recording := session.get("recording"):
            say(self._recording, f"● REC {size_text(recording.get('written_bytes', 0))}", "bad")
        else:
            say(self._recording, "not recording" if session else "")
        say(self._alarm, alarm(status), "alarm")
        say(self._latch, _LATCHED if status and status["laser_off"] else "", "warn")
        say(self._doing, *_doing(status))
        self._goal.refresh()
        here = ui.context.client.sub_pages_router.current_path.partition("?")[0]
        for path, tab in self._tabs.items():
            set_tone(tab, "good" if path == {"/replay": "/sessions"}.get(here, here) else "plain")
        for part in (self._laser, self._session, self._health):
            part.refresh(status)


def _doing(status: Json | None) -> tuple[str, Tone]:
    if status is None:
        return "", "plain"
    if status["lease"]:
        return status["lease"]["purpose"], "warn"
    if session := status["session"]:
        if session["progress"] is not None:
            return f"{session['activity']}, {session['progress']:.0%}", "plain"
        if status["state"] == "running":
            # The steps with no progress change many times a second.
            return "acquiring", "plain"
    elif status["fault"]:
        return status["fault"], "bad"
    return (f"preparing {', '.join(status['waiting_for'])}" if status["waiting_for"] else ""), "plain"
