"""Carries changes of settings to the devices and pipelines, in the order in which they were asked for."""

import asyncio
from collections.abc import Callable, Iterable, Mapping
from textwrap import shorten
from typing import Any

from scotopic.config.errors import RigError
from scotopic.config.rig_parser import check_rig
from scotopic.daemon.hosts.acquisition import AcquisitionHost
from scotopic.daemon.hosts.worker import WorkerHost
from scotopic.daemon.links.fault import Fault
from scotopic.daemon.supervisor.bus import Bus
from scotopic.daemon.supervisor.child import ACQUISITION, WORKER, Json
from scotopic.daemon.supervisor.children import Children
from scotopic.daemon.supervisor.events import Events
from scotopic.daemon.supervisor.session import Session

_REPLY_S = 5.0
# A bench may take changes only between scans, and the watchdog bounds each step of a scan.
_APPLY_S = 7 * 24 * 3600.0
_SHOWN_LETTERS = 100
_MAX_WAITING = 100
_BENCH_SECTIONS = frozenset({"devices", "sequence", "scene"})


def _sections(keys: Iterable[str]) -> set[str]:
    return {key.partition(".")[0] for key in keys}


class SettingChanges:
    def __init__(
        self, children: Children, bus: Bus, events: Events, session: Callable[[], Session | None]
    ) -> None:
        self._children, self._bus, self._events, self._session = children, bus, events, session
        self._settings = children.settings
        self._for_bench: list[Json] = []
        """The waiting changes that the bench takes between blocks, sweeps or scans."""

    def accept(self, requested: Mapping[str, Any]) -> Json:
        """The changes by full key, if they may be made now."""
        if len(self._settings.waiting) >= _MAX_WAITING:
            raise RigError(f"{_MAX_WAITING} changes are waiting for the bench already; try again later")
        changes = self._settings.checked(requested)
        if "recording" in _sections(changes) and self._session():
            raise RigError("recording: cannot change during a session; stop it first")
        return changes

    async def make(self, changes: Json) -> Json:
        """Say what came of accepted changes within a few seconds."""
        applying = self.apply(changes)
        if not (await asyncio.wait([applying], timeout=_REPLY_S))[0]:
            return {"applied": False, "changes": changes}
        if isinstance(outcome := applying.result(), Fault):
            raise outcome
        return {"applied": True, **outcome}

    def apply(self, changes: Json) -> asyncio.Task[Json | Fault]:
        """With no changes, the frames that follow get fresh read-back values, such as a laser's lock."""
        held_up = _BENCH_SECTIONS.union(*map(_sections, self._for_bench))
        # A change may overtake those that wait only if it is in another section, and needs none of them.
        if not changes or _sections(changes) & held_up or not self._stands_alone(changes):
            self._for_bench.append(changes)
        self._settings.waiting.append(changes)
        return self._bus.background(self._carry(changes))

    async def replay(self, changes: Json, readback: Json) -> None:
        """Make a recording's own change, while the replay waits at its frame."""
        await self._children.hardware_opened()
        sections = self._whole_sections(self._settings.pending | changes, _sections(changes))
        if acquisition := self._children.ready(ACQUISITION):
            # An operator's change that comes meanwhile must include this one.
            self._settings.waiting.append(changes)
            try:
                self._adopt(await acquisition.call(AcquisitionHost.do_resume, _REPLY_S, sections, readback))
            finally:
                self._settings.waiting.remove(changes)

    def push_to_workers(self) -> None:
        """Between sessions no stream carries changes, yet a finished scan can be refocused."""
        for worker in self._children.all(WORKER):
            if worker.ready:
                worker.notify(
                    WorkerHost.do_configure, self._settings.rig.to_document(), self._settings.revision
                )

    def _stands_alone(self, changes: Json) -> bool:
        try:
            return not self._for_bench or bool(check_rig(self._settings.wanted(changes)))
        except RigError:
            return False

    def _whole_sections(self, changes: Json, names: Iterable[str]) -> Json:
        document = self._settings.wanted(changes).to_document()
        return {name: document[name] for name in names if name in document}

    def _adopt(self, outcome: Json) -> None:
        self._settings.adopt(outcome.pop("sections"), outcome["settings_revision"], outcome["settings"])

    async def _carry(self, changes: Json) -> Json | Fault:
        try:
            await self._children.hardware_opened()
            outcome = await self._send(changes)
        except Fault as fault:
            if changes:
                self._events.emit("warning", f"not changed: {', '.join(changes)}. {fault}", part=fault.part)
            return fault
        finally:
            self._settings.waiting = [other for other in self._settings.waiting if other is not changes]
            self._for_bench = [other for other in self._for_bench if other is not changes]
        self._adopt(outcome)
        if changes:
            listed = ", ".join(
                f"{key} = {shorten(str(value), _SHOWN_LETTERS)}" for key, value in changes.items()
            )
            self._events.emit("setting", f"set {listed}", changes=changes, **outcome)
        if session := self._session():
            session.revive_workers()
        else:
            self.push_to_workers()
        return {"changes": changes, **outcome}

    async def _send(self, changes: Json) -> Json:
        is_for_bench = any(other is changes for other in self._for_bench)
        # The bench takes all that waits in one step, so a value that was corrected never reaches it.
        together = self._for_bench if is_for_bench else [changes]
        sections = self._whole_sections(self._settings.pending, set().union(*map(_sections, together)))
        if acquisition := self._children.whole_acquisition():
            command = AcquisitionHost.do_set_bench if is_for_bench else AcquisitionHost.do_set_pipelines
            return await acquisition.call(command, _APPLY_S, sections)
        revision = self._settings.revision + 1
        return {"sections": sections, "settings_revision": revision, "settings": {}, "first_frame": {}}
