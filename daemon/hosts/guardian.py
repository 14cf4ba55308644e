"""The process that owns one hazardous device, and makes it safe whatever happens to the others."""

import json
import logging
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import zmq

from scotopic.client.connection import new_socket
from scotopic.client.header import encode_header
from scotopic.config.rig_parser import parse_rig, parse_table
from scotopic.config.settings import DeviceSettings
from scotopic.daemon.hosts.device_lock import device_lock
from scotopic.daemon.hosts.driver_factory import driver_class, make_driver
from scotopic.daemon.hosts.host import Host, Json, Launch
from scotopic.daemon.links import reports
from scotopic.daemon.links.fault import Fault, switch_off_warning
from scotopic.daemon.processes.endings import Turn, on_windows_ending
from scotopic.drivers import Device, Emitter
from scotopic.simulators import World

LEASE_S = 0.6
"""In a session, the device is made safe if the supervisor or acquisition is silent for this long."""
_CHECK_EVERY_S = {True: 0.2, False: 1.0}
_REOPEN_EVERY_S = 1.0
_OPEN_S = 30.0
_LAST_TRIES_S = 10.0
_OWN_METHODS = frozenset({"open", "close", "emit"})
_ALWAYS_ALLOWED = frozenset({"configure", "identity", "readback", "check", "make_safe"})


class GuardianHost(Host):
    exit_within_s = _LAST_TRIES_S + 5

    def __init__(self, launch: Launch) -> None:
        super().__init__(launch)
        self._device: Device[Any] | None = None
        self._safety: Literal["safe", "emitting", "free to move", "unknown"] = "unknown"
        self._fault: Fault | None = None
        self._responsible = False
        self._checked_s = self._acquisition_seen_s = 0.0
        on_windows_ending(self.leave, Turn.GUARDIAN)

    def do_prepare(self, rig: Json, emulators: str | None, may_be_live: bool) -> Json:
        """`may_be_live` says that the device's last guardian died."""
        self._rig = parse_rig(rig)
        self._world = World(Path(emulators)) if emulators else None
        self.cleanup.enter_context(device_lock(self._rig, self.launch.name, self._world))
        self._calls = new_socket(zmq.ROUTER)
        address = self.launch.network.bind_internal(self._calls)
        self.watch(self._calls, self._read_calls)
        self._responsible = self._may_be_live = may_be_live
        self._checked_s = time.monotonic()
        self.cleanup.callback(self._leave_safe)
        return {"address": address}

    def do_open(self) -> None:
        if self._device is not None:
            return
        try:
            self._open()
        except Exception:
            # A laser keeps emitting when its last holder dies, so one that cannot be asked is not safe.
            if self._may_be_live or issubclass(driver_class(self._rig, self.launch.name), Emitter):
                self._responsible, self._checked_s = True, time.monotonic()
                if self._safety == "unknown":
                    self.tell(reports.SafetyKnown(False))
            raise

    def do_begin(self) -> None:
        self.do_open()
        self.active = self._may_be_live = True
        if not isinstance(self._device, Emitter):
            self._safety = "free to move"
        assert self._device
        self._device.begin()
        self.pinged_s = self._acquisition_seen_s = time.monotonic()

    def do_emit(self) -> None:
        if not (self.active and isinstance(self._device, Emitter)):
            raise self._fault or Fault(self.launch.name, "stays locked, because the session has ended")
        try:
            self._safety = "unknown"
            self._device.emit()
            self._safety = "emitting"
            self.pinged_s = self._acquisition_seen_s = time.monotonic()
        finally:
            if self._safety == "unknown":
                self._secure()

    def do_lock(self) -> None:
        if isinstance(self._device, Emitter):
            self._secure()

    def do_end(self) -> None:
        self.active = False
        self._secure()

    def status(self) -> Json:
        health = str(self._fault) if self._fault else "ok"
        readback = dict(self._device.readback()) if self._device else {}
        return {
            "safety": self._safety if self._responsible else "not opened",
            "health": health,
            "readback": readback,
        }

    def tick(self) -> None:
        now_s = time.monotonic()
        if self.active and now_s - min(self.pinged_s, self._acquisition_seen_s) > LEASE_S:
            # Renewals may have queued up behind a slow call to the device.
            self.read_commands()
            self._read_calls()
            self._enforce_lease(now_s)
        elif self._device and now_s - self._checked_s >= _CHECK_EVERY_S[self.active]:
            try:
                self._device.check()
            except Exception as error:
                self._give_up(Fault.from_error(self.launch.name, error))
            self._checked_s = time.monotonic()
        elif self._responsible and not self._device and now_s - self._checked_s >= _REOPEN_EVERY_S:
            self._try_to_open()

    def _enforce_lease(self, now_s: float) -> None:
        for part, seen_s in (("supervisor", self.pinged_s), ("acquisition", self._acquisition_seen_s)):
            if self.active and now_s - seen_s > LEASE_S:
                self.do_end()
                problem = f"was silent for {LEASE_S:g} s, so the guardian of {self.launch.name} took over"
                advice = "Check that the machine is not overloaded or asleep, then start again."
                self.tell(reports.Faulted(Fault(part, problem, advice)))

    def _open(self) -> None:
        self.allowance_s = _OPEN_S
        device = make_driver(self._rig, self.launch.name, self._world)
        try:
            device.open()
        except Exception as error:
            self._fault = Fault.from_error(self.launch.name, error)
            with suppress(Exception):
                device.close()
            raise
        self._device, self._safety, self._fault, self._responsible = device, "safe", None, True

    def _try_to_open(self) -> None:
        with suppress(Exception):
            self._open()
            self.tell(reports.SafetyKnown(True))
        self._checked_s = time.monotonic()

    def _secure(self) -> None:
        if self._device is not None:
            try:
                self._device.make_safe()
                self._safety = "safe"
            except Exception as error:
                self._give_up(Fault.from_error(self.launch.name, error))

    def _give_up(self, fault: Fault) -> None:
        """Make the device safe if it still listens, and let go of it. `tick` then tries to open it again."""
        device, self._device = self._device, None
        self.active, self._fault, self._safety = False, fault, "unknown"
        self.tell(reports.Faulted(fault))
        # A silent device runs into several timeouts here. A laser's guardian is rather replaced.
        self.allowance_s = 0.0 if isinstance(device, Emitter) else _OPEN_S
        if device is not None:
            with suppress(Exception):
                device.make_safe()
                self._safety = "safe"
            with suppress(Exception):
                device.close()
        if self._safety != "safe":
            self.tell(reports.SafetyKnown(False))

    def _leave_safe(self) -> None:
        if not self._responsible:
            return
        self.do_end()
        deadline_s = time.monotonic() + _LAST_TRIES_S * self._may_be_live
        while self._safety != "safe" and time.monotonic() < deadline_s:
            time.sleep(0.2)
            self._try_to_open()
        if self._safety != "safe":
            logging.critical("%s", switch_off_warning(self.launch.name))
        if self._device:
            self._device.close()

    def _configure(self, device: Device[Any], settings: DeviceSettings) -> None:
        before = device.readback()
        try:
            device.configure(settings)
        except Exception:
            # A plain refusal changes nothing. Anything else may have left the laser locked, or half set.
            if self._safety == "emitting" and device.readback() != before:
                self._secure()
                message = "is locked, because a change failed; `scotopic arm` lets it emit again"
                self.tell(reports.Notice(self.launch.name, message))
            raise
        self._rig = replace(self._rig, devices={**self._rig.devices, self.launch.name: settings})

    def _read_calls(self) -> None:
        while self._calls.poll(0):
            *route, text = self._calls.recv_multipart()
            call = json.loads(text)
            if call["token"] == self.launch.token:
                self._acquisition_seen_s = time.monotonic()
                if "method" in call:
                    self._calls.send_multipart([*route, encode_header(self._answer(call))])
                    return

    def _answer(self, call: Json) -> Json:
        method, name = call["method"], self.launch.name
        try:
            if self._device is None:
                raise self._fault or Fault(name, "is not open")
            if (
                method.startswith("_")
                or method in _OWN_METHODS
                or not (self.active or method in _ALWAYS_ALLOWED)
            ):
                raise Fault(name, f"refused {method}, because its guardian holds it safe")
            if method != "configure":
                return {"result": getattr(self._device, method)(*call["arguments"], **call["keywords"])}
            self._configure(self._device, parse_table(type(self._device.settings), call["arguments"][0]))
            return {"result": None}
        except Exception as error:
            return {"fault": Fault.from_error(name, error).to_json()}
