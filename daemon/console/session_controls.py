"""Start and stop, and what the next session is asked to do."""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from nicegui import run, ui

from scotopic.config.errors import InputError
from scotopic.daemon.console.console import Console
from scotopic.daemon.console.link import Json
from scotopic.daemon.console.widgets import box, button, showing_refusals

_SUBSCRIBE_S = 3.0


class LimitFields:
    """What ends a session."""

    def __init__(self, cycles: str, seconds: str, until: str) -> None:
        """The arguments are the fields' labels."""
        self._cycles = ui.input(cycles).props("dense outlined inputmode=numeric")
        self._seconds = ui.input(seconds).props("dense outlined inputmode=decimal")
        self._until = ui.input(until, placeholder="95% within 3 mm").props("dense outlined maxlength=200")

    def read(self) -> dict[str, Any]:
        """As `Client.start` takes them."""
        return {
            "cycles": _positive(self._cycles, int, "a whole number"),
            "duration_s": _positive(self._seconds, float, "a number"),
            "until": (self._until.value or "").strip() or None,
        }


def _positive(field: ui.input, kind: Callable[[str], float], wanted: str) -> float | None:
    if not (text := str(field.value or "").strip()):
        return None
    with suppress(ValueError):
        if 0 < kind(text) < math.inf:
            return kind(text)
    raise InputError(f"{field.label}: give {wanted} above 0, or leave it empty")


class SessionControls:
    def __init__(self, console: Console) -> None:
        self._console, self._link = console, console.link
        self._simulated: bool | None = None
        with box("session-controls"):
            with box("buttons"):
                self._start = button("Start", lambda: self.start(None), "start")
                self._stop = button("Stop", self.stop, "stop")
            with box("plan") as self._plan:
                self._record = ui.switch("Record")
                self._limits = LimitFields("Cycles to run", "Seconds", "Until")
                self._notes = ui.input("Notes").props("dense outlined maxlength=10000").classes("notes")

    def refresh(self, status: Json | None) -> None:
        is_lent = bool(status and status["lease"])
        can_start = bool(status and not (status["session"] or status["replay"] or is_lent))
        self._start.set_enabled(can_start)
        # With no answer a session may still be running, and asking it to stop can do no harm.
        self._stop.set_enabled(not status or bool(status["session"] or is_lent or self._console.measuring))
        self._plan.set_visibility(can_start)
        if status and status["simulated"] != self._simulated:
            self._simulated = status["simulated"]
            self._record.set_value(not self._simulated)

    async def start(self, arm: bool | None) -> None:
        """With `arm` None, only a simulated laser emits."""
        with showing_refusals():
            plan = self._limits.read()
            plan.update(record=self._record.value, notes=self._notes.value or "")
            await run.io_bound(self._link.latest.subscribed.wait, _SUBSCRIBE_S)
            await self._link.command(lambda client: client.start(arm=arm, **plan))

    async def stop(self) -> None:
        self._console.cancel_calibration()
        with showing_refusals():
            await self._link.command(lambda client: client.stop())
