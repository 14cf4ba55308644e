"""The daemon's state: `starting`, `idle`, `running`, `stopping` or `fault`."""

import asyncio
import logging
import os
from dataclasses import replace
from typing import Any

from scotopic.config.data_folder import data_folder
from scotopic.config.errors import ScotopicError
from scotopic.config.overrides import look_up
from scotopic.config.rig import Rig
from scotopic.daemon.hosts.gateway import GatewayHost
from scotopic.daemon.hosts.host import Host
from scotopic.daemon.hosts.worker import WorkerHost
from scotopic.daemon.links import reports
from scotopic.daemon.links.fault import Fault
from scotopic.daemon.links.network import Network, is_revoked
from scotopic.daemon.supervisor.bus import Bus
from scotopic.daemon.supervisor.child import ACQUISITION, GATEWAY, GUARDIAN, RECORDER, WORKER, Child, Json
from scotopic.daemon.supervisor.children import Children
from scotopic.daemon.supervisor.events import Events
from scotopic.daemon.supervisor.lease import IsConnected, Leases
from scotopic.daemon.supervisor.options import DaemonOptions, SessionPlan
from scotopic.daemon.supervisor.safety import Safety
from scotopic.daemon.supervisor.session import Session
from scotopic.daemon.supervisor.setting_changes import SettingChanges
from scotopic.daemon.supervisor.settings_in_force import SettingsInForce
from scotopic.daemon.supervisor.wakefulness import Wakefulness

_NO_LASER = "this rig controls no laser; switch any laser on the bench by hand"
_KEPT_ASSETS = 64
_LATEST_S = 30.0
# SIGTERM from a service manager reaches every process at once, and then the supervisor takes the lead.
_SIGTERM_S = 0.5
_log = logging.getLogger("scotopic")


class Supervisor:
    def __init__(self, rig: Rig, options: DaemonOptions, network: Network) -> None:
        self.options = options
        self.bus = Bus(network)
        self.events = Events(simulated=rig.simulated)
        self.settings = SettingsInForce(rig)
        self.children = Children(self.settings, options, self.bus, self.events)
        self.changes = SettingChanges(self.children, self.bus, self.events, lambda: self.session)
        self.safety = Safety(self.children, options, self.bus, self.events)
        self.leases = Leases(self.children, self.changes, self.bus, self.events, self.stop)
        self.session: Session | None = None
        self.summary: Json | None = None
        self.last_session_rig = rig
        self.lent_to_goal: Json = {}
        """The settings that the session's goal changes, with the values that go back afterwards."""
        self.takes_sessions = True
        self._is_leaving = False
        self._wakefulness = Wakefulness(self.events, warn=not (rig.simulated or options.replay))
        self._running: asyncio.Task[None] | None = None
        self._booted = asyncio.Event()
        self._fault: Fault | None = None
        self._assets: dict[str, list[bytes]] = {}
        self._calibration_folder = str(data_folder("calibrations"))
        self.bus.on_report = self._on_report
        self.bus.on_failure = self._on_failure
        self.bus.on_applicant = self._on_applicant

    async def boot(self) -> None:
        """Open the devices and warm the pipelines ahead of the first session."""
        await self.children.start_missing(recorder=True)
        self._booted.set()

    def begin(self, plan: SessionPlan) -> Session:
        if self.session:
            raise ScotopicError(f"session {self.session.id} is {self.session.state}; stop it first")
        if not self.takes_sessions:
            raise ScotopicError("this daemon is shutting down")
        if plan.arm:
            self.safety.refuse_if_latched()
        if plan.resume:
            from scotopic.daemon.recording.stopped_cycle import check_resumable

            check_resumable(plan.resume, self.children.rig)
            plan = replace(plan, cycles=plan.cycles or 1, record=True if plan.record is None else plan.record)
        self.session = Session(
            plan, self.children, self.bus, self.events, self.safety, replaying=self.options.replay is not None
        )
        self._fault = None
        self._assets.clear()
        self._running = asyncio.create_task(self._run(self.session))
        return self.session

    async def start(self, plan: SessionPlan) -> str:
        session = self.begin(plan)
        await session.started.wait()
        if not session.has_run:
            raise (
                session.faults[0]
                if session.faults
                else ScotopicError("the session was stopped before it began")
            )
        return session.id

    async def stop(self) -> None:
        if self.session:
            self.session.end("stopped")
        await self.wait(None)

    async def wait(self, timeout_s: float | None) -> None:
        """Every step of a session's end has a deadline of its own."""
        if self._running:
            await asyncio.wait([self._running], timeout=timeout_s)

    async def lend(self, purpose: str, is_connected: IsConnected) -> str:
        await self.leases.admit(None)
        if not self.session:
            # After a fault, the holder would find no raw port, and no device's identity.
            await self.children.start_missing(recorder=False)
            await self.leases.admit(None)
        if self.session or self.settings.pending:
            raise ScotopicError(f"the bench is busy; stop its session before {purpose}")
        return self.leases.grant(purpose, is_connected)

    async def arm(self) -> None:
        self.safety.refuse_if_latched()
        if not (self.session and self.session.state == "running"):
            raise ScotopicError(
                "arming lasts for one session, and none is running; use `scotopic start --arm`"
            )
        if not self.safety.lasers:
            self.events.emit("warning", _NO_LASER, part="laser")
            return
        try:
            if not await self.safety.unlock():
                raise ScotopicError("the laser stays locked, because an order to lock it came meanwhile")
        except Fault:
            await self.safety.lock()
            raise
        finally:
            self.changes.apply({})
        self.events.emit("laser", "armed", armed=True)

    async def disarm(self, *, latch: bool) -> None:
        """With `latch` this is LASER OFF."""
        if self.session:
            self.session.armed = False
        if not self.safety.lasers:
            self.events.emit("warning", _NO_LASER, part="laser")
            return
        try:
            if latch:
                self.safety.latch.set()
        except OSError as error:
            self.events.emit(
                "warning", f"LASER OFF lasts only until this daemon exits: {error}", part="laser"
            )
        try:
            await self.safety.lock()
        finally:
            if self.session:
                self.changes.apply({})
        self.events.emit(
            "laser", "disarmed: lasers are locked" + " until LASER OFF is released" * latch, armed=False
        )

    def release(self) -> None:
        if self.safety.latch.is_set:
            self.safety.latch.release()
            self.safety.witnesses.advance()
            self.events.emit("laser", "LASER OFF is released; lasers stay locked until armed", armed=False)

    async def shut_down(self) -> list[str]:
        """End the session and every process. Returns the devices that could not be confirmed safe."""
        self.takes_sessions, self._is_leaving = False, True
        await self.stop()
        await self.safety.settled()
        self.safety.give_up()
        unknown = self.safety.named("unknown")
        await self.children.dismiss_all()
        return unknown

    def asset(self, name: str) -> list[bytes]:
        if name not in self._assets:
            raise ScotopicError(
                f"no asset {name!r:.80}; this session has {', '.join(self._assets) or 'none'}"
            )
        return self._assets[name]

    async def latest(self, prefix: str) -> list[Any]:
        gateway = self.children.ready(GATEWAY)
        return await gateway.call(GatewayHost.do_latest, _LATEST_S, prefix) if gateway else []

    def status(self) -> Json:
        rig, session = self.children.rig, self.session
        resting = "fault" if self._fault else "idle" if self._booted.is_set() else "starting"
        figures = session.figures.live() if session else {}
        is_about_to_emit = session is not None and session.state == "starting" and session.armed
        armed = is_about_to_emit or bool(self.safety.named("arming", "emitting"))
        about = session and {"id": session.id, "armed": armed, "notes": session.plan.notes}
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
            "settings_revision": self.settings.revision,
            "pending": self.settings.pending,
            "lease": self.leases.held and {"purpose": self.leases.held.purpose},
            "laser_off": self.safety.latch.is_set,
            "safety_revision": self.safety.witnesses.revision,
            "assets": list(self._assets),
            "calibration_folder": self._calibration_folder,
            "next_event_seq": self.events.next_seq,
            "processes": {"supervisor": os.getpid()}
            | {c.label: c.process.pid for c in children if c.process},
            "waiting_for": [child.label for child in children if not child.ready],
            "emulators": self.children.emulators,
        }

    def _device_status(self, name: str) -> Json:
        acquisition = self.children.ready(ACQUISITION)
        facts = acquisition.facts if acquisition else {}
        status: Json = {
            "driver": self.children.rig.devices[name].driver,
            "kind": self.safety.kinds.get(name),
            "health": "ok" if acquisition else "closed",
            "identity": facts.get("devices", {}).get(name, {}),
            "readback": (self.settings.readback or facts.get("settings", {})).get(name, {}),
        }
        if guardian := self.children.last(GUARDIAN, name):
            status |= guardian.status if guardian.ready else {"health": str(guardian.fault or "opening")}
            status["safety"] = self.safety.of(guardian)
        elif self._fault and self._fault.part == name:
            status["health"] = str(self._fault)
        return status

    async def _run(self, session: Session) -> None:
        document = self.settings.rig.to_document()
        for_goal = self._goal_settings(session)
        self.lent_to_goal = {key: look_up(document, key) for key in (*for_goal, *self._steered_keys(session))}
        try:
            if for_goal:
                await self.changes.apply(for_goal)
            with self._wakefulness.kept():
                self.summary = await session.run()
            self.last_session_rig = self.settings.rig
            if self.lent_to_goal:
                await self.changes.apply(self.lent_to_goal)
            if self.summary["outcome"] == "fault":
                self._fault = self._fault or session.faults[0]
        finally:
            self.session, self.lent_to_goal = None, {}
            self._booted.set()
            # The settings from before would make the result again, from less than met the goal.
            if not for_goal:
                self.changes.push_to_workers()

    def _goal_settings(self, session: Session) -> Json:
        rig, goal = self.settings.rig, session.goal
        if not goal:
            return {}
        own = rig.pipelines[goal.pipeline].goal_settings(rig)
        return {f"pipelines.{goal.pipeline}.{key}": value for key, value in own.items()}

    def _steered_keys(self, session: Session) -> tuple[str, ...]:
        goal = session.goal
        return self.settings.rig.pipelines[goal.pipeline].steered_keys if goal and goal.is_adaptive else ()

    def _follow_goal(self, session: Session, worker: str, reading: reports.GoalReading) -> None:
        progress = session.figures.goal
        if not progress or (worker, reading.session) != (progress.goal.pipeline, session.id):
            return
        progress.add(reading)
        steering = {
            key: value for key, value in reading.steering.items() if key in self._steered_keys(session)
        }
        if reading.is_met:
            session.meet_goal()
        elif steering and session.state == "running":
            try:
                self.changes.apply(self.changes.accept(steering))
            except ScotopicError as refusal:
                self.events.emit("warning", f"the bench was not steered: {refusal}", part=worker)

    def _report(self, fault: Fault) -> None:
        self._fault = self._fault or fault
        if self.session:
            self.session.fail(fault)
        else:
            self.events.fault(fault, fatal=False)

    def _on_report(self, child: Child[Host], report: reports.Report, buffers: list[bytes]) -> None:
        session = self.session
        match report:
            case reports.Notice(part, message):
                self.events.emit("warning", f"{part}: {message}", part=part)
            case reports.LogLine(level, text):
                _log.log(level, "%s: %s", child.label, text)
            case reports.Terminated():
                asyncio.get_running_loop().call_later(_SIGTERM_S, self._on_terminated, child)
            case reports.GoalReading() if session:
                self._follow_goal(session, child.name, report)
            case _ if child.role is WORKER:
                pass  # A remote worker has no other say in the session.
            case reports.Faulted(fault):
                self._report(fault)
            case reports.SafetyKnown(is_safe=False):
                self.safety.raise_alarm(child.name)
            case reports.SafetyKnown():
                message = f"{child.name} answers again and is confirmed safe"
                self.events.emit("recovered", message, part=child.name)
            case reports.Asset(name):
                self._assets[name] = buffers
                if len(self._assets) > _KEPT_ASSETS:
                    del self._assets[next(iter(self._assets))]
            case reports.Replayed(changes, readback):
                self.bus.background(self.changes.replay(changes, readback))
            case reports.Completed() if session:
                session.end("completed")
            case reports.Drained(token, tally) if session and session.counts.own(tally):
                session.counts.tallies.setdefault(token, tally)
            case reports.Unreachable(token) if session:
                consumer = self.bus.children.get(token)
                if consumer and consumer in session.consumers.joined:
                    broken = Fault(consumer.label, "its connection broke")
                    self.bus.fail(consumer, consumer.diagnose() or broken)

    def _on_failure(self, child: Child[Host], fault: Fault) -> None:
        if child.role is WORKER and self.session:
            self.session.worker_failed(child, fault)
        elif child.role is WORKER or (child.role is RECORDER and not (self.session and self.session.records)):
            self.events.fault(fault, fatal=False)
        else:
            self._report(fault)
        if child.role is GUARDIAN:
            self.safety.guardian_failed(child.name)
        elif child.role is GATEWAY and not self.session:
            self.bus.background(self.children.ensure_gateway())

    def _on_terminated(self, child: Child[Host]) -> None:
        if not self._is_leaving:
            self.bus.fail(
                child, Fault(child.label, "was ended by SIGTERM", "Use `scotopic stop` instead."), 4.0
            )

    def _on_applicant(self, worker: Child[WorkerHost]) -> None:
        remote = [name for name, settings in self.children.rig.pipelines.items() if settings.remote]
        if is_revoked(worker.key):
            worker.notify(WorkerHost.do_refuse, reason="this key has been revoked")
        elif worker.name not in remote:
            worker.notify(
                WorkerHost.do_refuse,
                reason=f"the rig has no such remote pipeline; it has {', '.join(remote)}",
            )
        elif (present := self.children.last(WORKER, worker.name)) is None or present.fault:
            self.children.add_remote(worker)
            self.bus.background(self._adopt(worker))

    async def _adopt(self, worker: Child[WorkerHost]) -> None:
        try:
            await self.children.prepare_remote(worker)
        except (Fault, OSError) as error:
            self.bus.dismiss(worker, Fault.from_error(worker.label, error), 0.0)
            self.events.fault(Fault.from_error(worker.label, error), fatal=False)
        else:
            if self.session and self.session.state == "running":
                await self.session.rejoin(worker.name)
