"""The corner of the header that shows, arms and locks the lasers."""

import time
from collections.abc import Awaitable, Callable

from fastapi.responses import PlainTextResponse
from nicegui import ui

from scotopic.config.errors import ScotopicError
from scotopic.daemon.console.console import Console
from scotopic.daemon.console.link import DaemonLink, Json
from scotopic.daemon.console.safety import lasers, safety_facts
from scotopic.daemon.console.widgets import FactList, box, button, showing_refusals

_CONFIRM_WITHIN_S = 10.0


def laser_off(console: Console) -> PlainTextResponse:
    """A plain route with threads of its own: it works while the page's socket is down or a command hangs."""
    link, calibration = console.link, console.cancel_calibration()
    try:
        link.client.disarm()
        if calibration:
            # It may have been about to start an armed session.
            calibration.wait()
            link.client.disarm()
        status = link.client.status()
    except ScotopicError as error:
        return PlainTextResponse(f"NOT CONFIRMED: switch the laser off by hand ({error}).", 502)
    finally:
        link.hurry()
    states = lasers(status)
    if not states:
        return PlainTextResponse("This rig controls no laser. If one is on, switch it off by hand.", 409)
    if unsafe := [f"{name} is {state}" for name, state in states.items() if state != "safe"]:
        return PlainTextResponse(f"NOT CONFIRMED: switch the laser off by hand ({', '.join(unsafe)}).", 502)
    return PlainTextResponse("The laser is locked.")


class LaserControls:
    def __init__(self, link: DaemonLink, start_armed: Callable[[], Awaitable[None]]) -> None:
        self._link, self._start_armed = link, start_armed
        self._asked_s = 0.0
        self._asked_about: object = None
        with box("laser"):
            self._states = FactList("safety")
            self._arm = button("Arm…", self._ask, "arm needs-link")
            self._off = button("LASER OFF", classes="laser-off")
            self._off.on("click", self._withdraw, js_handler="() => { scotopic.laserOff(); emit(); }")
            with box("confirm needs-link") as self._question:
                self._text = ui.label()
                with box("buttons"):
                    button("Emit", self._confirm, "emit")
                    button("Cancel", self._withdraw)
        self._withdraw()

    def refresh(self, status: Json | None) -> None:
        self._states.show(safety_facts(status))
        states = lasers(status) if status else {}
        can_arm = bool(status and status["state"] in ("idle", "fault", "running"))
        self._arm.set_visibility(bool(states))
        self._arm.set_enabled(can_arm and "safe" in states.values())
        self._off.classes(**{"add" if status and not states else "remove": "unused"})
        if not self._is_asking():
            self._withdraw()

    def _occasion(self) -> object:
        """A confirmation holds only for the daemon and the session that it was asked about."""
        status = self._link.status
        return status and (status["processes"]["supervisor"], (status["session"] or {}).get("id"))

    def _is_asking(self) -> bool:
        in_time = time.monotonic() - self._asked_s < _CONFIRM_WITHIN_S
        return in_time and self._asked_about is not None and self._asked_about == self._occasion()

    def _ask(self) -> None:
        if status := self._link.status:
            self._asked_s, self._asked_about = time.monotonic(), self._occasion()
            what = "The laser will emit" if status["session"] else "A session will start with the laser on"
            self._text.set_text(f"{what}. Is the beam path clear, and is everyone wearing eye protection?")
            self._question.set_visibility(True)

    def _withdraw(self) -> None:
        self._asked_about = None
        self._question.set_visibility(False)

    async def _confirm(self) -> None:
        status, is_asking = self._link.status, self._is_asking()
        self._withdraw()
        if status and is_asking and status["session"]:
            with showing_refusals():
                await self._link.command(lambda client: client.arm())
        elif status and is_asking:
            await self._start_armed()
