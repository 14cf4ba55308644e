"""The daemon's state: `starting`, `idle`, `running`, `stopping` or `fault`."""

import asyncio
import logging
import os

from scotopic.config.errors import ScotopicError
from scotopic.config.rig import Rig
from scotopic.daemon.data_folder import data_folder
from scotopic.daemon.fault import Fault
from scotopic.daemon.links.network import Network
from scotopic.daemon.supervisor.bus import Bus
from scotopic.daemon.supervisor.child import ACQUISITION, GATEWAY, GUARDIAN, RECORDER, WORKER, Child, Json
from scotopic.daemon.supervisor.crew import Crew, all_of
from scotopic.daemon.supervisor.events import Events
from scotopic.daemon.supervisor.live_settings import LiveSettings
from scotopic.daemon.supervisor.options import DaemonOptions, SessionPlan
from scotopic.daemon.supervisor.session import Session

_KEPT_ASSETS = 64
_RESCUE_S = 3.0
_EMIT_S = 20.0
_log = logging.getLogger("scotopic")


def _alarm(device: str) -> str:
    return f"{device} MAY STILL BE ON OR MOVING: a safe state could not be confirmed. Switch it off by hand."


class Supervisor:
    def __init__(self, rig: Rig, options: DaemonOptions, network: Network) -> None:
        self.options = options
        self.bus = Bus(network, WORKER)
        self.events = Events(simulated=rig.simulated)
        self.crew = Crew(rig, options, self.bus, self.events)
        self.settings = LiveSettings(self.crew, self.bus, self.events, lambda: self.session is not None)
        self.session: Session | None = None
        self.summary: Json | None = None
        self.takes_sessions = True
        self._running: asyncio.Task[None] | None = None
        self._booted = asyncio.Event()
        self._fault: Fault | None = None
        self._assets: dict[str, list[bytes]] = {}
        self._calibration_folder = str(data_folder("calibrations"))
        self.bus.on_message = self._on_message
        self.bus.on_failure = self._on_failure
        self.bus.on_applicant = self._on_applicant

    async def boot(self) -> None:
        """Open the devices and warm the pipelines ahead of the first session."""
        await self.crew.assemble(recorder=True)
        self._booted.set()

    def begin(self, plan: SessionPlan) -> Session:
        if self.session:
            raise ScotopicError(f"session {self.session.id} is {self.session.state}; stop it first")
        if not self.takes_sessions:
            raise ScotopicError("this daemon is shutting down")
        self._fault = None
        self._assets.clear()
        self.session = Session(
            plan, self.crew, self.bus, self.events, replaying=self.options.replay is not None
        )
        self._running = asyncio.create_task(self._run(self.session))
        return self.session

    async def start(self, plan: SessionPlan) -> str:
        session = self.begin(plan)
        await session.started.wait()
        if session.faults and session.state != "running":
            raise session.faults[0]
        return session.id

    async def stop(self) -> None:
        if self.session:
            self.session.end("stopped")
        await self.wait(None)

    async def wait(self, timeout_s: float | None) -> None:
        """Every step of a session's end has a deadline of its own."""
        if self._running:
            await asyncio.wait([self._running], timeout=timeout_s)

    async def set_armed(self, armed: bool) -> None:
        session = self.session
        is_running = session is not None and session.state == "running"
        if armed and not is_running:
            raise ScotopicError(
                "arming lasts for one session, and none is running; use `scotopic start --arm`"
            )
        if session:
            session.armed = False
        guardians = self.crew.all(GUARDIAN)
        try:
            await all_of(
                guardian.call("emit", _EMIT_S, emit=armed) for guardian in guardians if guardian.ready
            )
        finally:
            if is_running and not self.options.replay:
                self.bus.background(self.settings.refresh())
        if unknown := [guardian.name for guardian in guardians if self.crew.safety(guardian) == "unknown"]:
            raise ScotopicError(_alarm(" and ".join(unknown)))
        if session:
            session.armed = any(self.crew.safety(guardian) == "emitting" for guardian in guardians)
            self.events.emit("laser", "armed" if armed else "disarmed: lasers are locked", armed=armed)

    def asset(self, name: str) -> list[bytes]:
        if name not in self._assets:
            raise ScotopicError(
                f"no asset {name!r:.80}; this session has {', '.join(self._assets) or 'none'}"
            )
        return self._assets[name]

    def status(self) -> Json:
        rig, session = self.crew.rig, self.session
        resting = "fault" if self._fault else "idle" if self._booted.is_set() else "starting"
        figures = session.report.live() if session else {}
        about = session and {"id": session.id, "armed": session.armed, "notes": session.plan.notes}
        children = self.bus.children.values()
        return {
            "state": session.state if session else resting,
            "rig": rig.name,
            "bench": rig.bench,
            "simulated": rig.simulated,
            "replay": str(self.options.replay.path) if self.options.replay else None,
            "session": about and about | figures,
            "summary": self.summary,
            "fault": str(self._fault) if self._fault else None,
            "devices": {name: self._device_status(name) for name in rig.devices},
            "settings_revision": self.crew.settings_revision,
            "assets": list(self._assets),
            "calibration_folder": self._calibration_folder,
            "next_event_seq": self.events.next_seq,
            "processes": {"supervisor": os.getpid()}
            | {c.label: c.process.pid for c in children if c.process},
            "waiting_for": [child.label for child in children if not child.ready],
            "emulators": self.crew.emulators,
        }

    def _device_status(self, name: str) -> Json:
        acquisition = self.crew.ready(ACQUISITION)
        facts = acquisition.facts if acquisition else {}
        status: Json = {
            "driver": self.crew.rig.devices[name].driver,
            "health": "ok" if acquisition else "closed",
            "identity": facts.get("devices", {}).get(name, {}),
            "readback": (self.settings.readback or facts.get("settings", {})).get(name, {}),
        }
        if guardian := self.crew.last(GUARDIAN, name):
            status |= guardian.status if guardian.ready else {"health": str(guardian.fault or "opening")}
            status["safety"] = self.crew.safety(guardian)
        elif self._fault and self._fault.part == name:
            status["health"] = str(self._fault)
        return status

    async def _run(self, session: Session) -> None:
        try:
            self.summary = await session.run()
            if self.summary["outcome"] == "fault":
                self._fault = self._fault or session.faults[0]
        finally:
            self.session = None
            self._booted.set()
            self.settings.push_to_workers()

    def _report(self, fault: Fault) -> None:
        self._fault = self._fault or fault
        if self.session:
            self.session.fail(fault)
        else:
            self.events.fault(fault, fatal=False)

    def _on_message(self, child: Child, message: Json, buffers: list[bytes]) -> None:
        kind, session = message["type"], self.session
        if kind == "warning":
            self.events.emit("warning", f"{message['part']}: {message['message']}", part=message["part"])
        elif child.role is WORKER:
            return  # A remote worker has no say in the session.
        elif kind == "fault":
            self._report(Fault(**message["fault"]))
        elif kind == "unsafe":
            self._raise_alarm(child.name)
        elif kind == "recovered":
            self.events.emit(
                "recovered", f"{child.name} answers again and is confirmed safe", part=child.name
            )
        elif kind == "note":
            _log.debug("%s: %s", child.label, message["text"])
        elif kind == "asset":
            self._assets[message["name"]] = buffers
            if len(self._assets) > _KEPT_ASSETS:
                del self._assets[next(iter(self._assets))]
        elif kind == "completed" and session:
            session.end("completed")
        elif kind == "drained" and session and session.ledger.own(message["tally"]):
            session.ledger.tallies.setdefault(message["consumer"], message["tally"])
        elif kind == "unreachable" and session:
            consumer = self.bus.children.get(message["consumer"])
            if consumer and session.has_joined(consumer):
                self.bus.fail(consumer, consumer.diagnose() or Fault(consumer.label, "its connection broke"))

    def _on_failure(self, child: Child, fault: Fault) -> None:
        if child.role is WORKER and self.session:
            self.session.worker_failed(child, fault)
        elif child.role is WORKER or (child.role is RECORDER and not (self.session and self.session.records)):
            self.events.fault(fault, fatal=False)
        else:
            self._report(fault)
        if child.role is GUARDIAN:
            self.crew.unconfirmed.add(child.name)
            self.bus.background(self._rescue(child.name))
        elif child.role is GATEWAY and not self.session:
            self.bus.background(self.crew.ensure_gateway())

    async def _rescue(self, device: str) -> None:
        overdue = asyncio.get_running_loop().call_later(_RESCUE_S, self._raise_alarm, device)
        try:
            await self.crew.rescue(device)
        except Fault as fault:
            self._report(fault)
            self._raise_alarm(device)
        else:
            self.events.emit("recovered", f"{device} was reopened and is confirmed safe", part=device)
        finally:
            overdue.cancel()

    def _raise_alarm(self, device: str) -> None:
        self.events.emit("unsafe", _alarm(device), part=device)

    def _on_applicant(self, worker: Child) -> None:
        remote = [name for name, settings in self.crew.rig.pipelines.items() if settings.remote]
        if worker.name not in remote:
            worker.notify("refuse", reason=f"the rig has no such remote pipeline; it has {', '.join(remote)}")
        elif (present := self.crew.last(WORKER, worker.name)) is None or present.fault:
            self.crew.enlist(worker)
            self.bus.background(self._adopt(worker))

    async def _adopt(self, worker: Child) -> None:
        try:
            await self.crew.prepare_remote(worker)
        except (Fault, OSError) as error:
            self.bus.dismiss(worker, Fault.from_error(worker.label, error), 0.0)
            self.events.fault(Fault.from_error(worker.label, error), fatal=False)
        else:
            if self.session and self.session.state == "running":
                await self.session.rejoin(worker.name)
