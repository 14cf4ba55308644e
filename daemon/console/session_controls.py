"""Start and stop, and what the next session is asked to do."""

from typing import Any

from nicegui import run, ui

from scotopic.config.errors import InputError
from scotopic.daemon.console.link import DaemonLink, Json
from scotopic.daemon.console.widgets import box, button, showing_refusals

_SUBSCRIBE_S = 3.0


class SessionControls:
    def __init__(self, link: DaemonLink) -> None:
        self._link = link
        self._simulated: bool | None = None
        with box("session-controls needs-link"):
            with box("buttons"):
                self._start = button("Start", lambda: self.start(None), "start")
                self._stop = button("Stop", self.stop, "stop")
            with box("plan") as self._plan:
                self._record = ui.switch("Record")
                self._cycles = ui.input("Stop after").props("dense outlined suffix=cycles type=number min=1")
                self._notes = ui.input("Notes").props("dense outlined maxlength=10000").classes("notes")

    def refresh(self, status: Json | None) -> None:
        can_start = bool(status and not status["session"] and not status["replay"])
        self._start.set_enabled(can_start)
        # With no answer a session may still be running, and asking it to stop can do no harm.
        self._stop.set_enabled(not status or bool(status["session"]))
        self._plan.set_visibility(can_start)
        if status and status["simulated"] != self._simulated:
            self._simulated = status["simulated"]
            self._record.set_value(not self._simulated)

    async def start(self, arm: bool | None) -> None:
        """With `arm` None, only a simulated laser emits."""
        with showing_refusals():
            cycles = str(self._cycles.value or "")
            if cycles and not cycles.isdecimal():
                raise InputError("Stop after: give a whole number of cycles, or leave it empty")
            plan: dict[str, Any] = {"record": self._record.value, "notes": self._notes.value or ""}
            await run.io_bound(self._link.latest.subscribed.wait, _SUBSCRIBE_S)
            await self._link.command(
                lambda client: client.start(cycles=int(cycles) if cycles else None, arm=arm, **plan)
            )

    async def stop(self) -> None:
        with showing_refusals():
            await self._link.command(lambda client: client.stop())
