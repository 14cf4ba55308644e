"""One session, from `starting` through `running` and `stopping` to its summary."""

import asyncio
import secrets
import time
from collections import Counter
from collections.abc import Awaitable
from contextlib import suppress
from typing import Any, Literal

from scotopic.config.data_folder import data_folder
from scotopic.config.goal import Goal
from scotopic.daemon.hosts.acquisition import AcquisitionHost
from scotopic.daemon.hosts.gateway import GatewayHost
from scotopic.daemon.hosts.host import Host
from scotopic.daemon.hosts.recorder import RecorderHost
from scotopic.daemon.hosts.worker import WorkerHost
from scotopic.daemon.links.fault import Fault
from scotopic.daemon.monitoring.losses import describe_loss
from scotopic.daemon.storage.laser_latch import LATCHED
from scotopic.daemon.supervisor.bus import Bus
from scotopic.daemon.supervisor.child import (
    ACQUISITION,
    GATEWAY,
    GUARDIAN,
    RECORDER,
    WORKER,
    Child,
    Json,
    NoReply,
)
from scotopic.daemon.supervisor.children import Children, all_of
from scotopic.daemon.supervisor.consumers import CALL_S, DRAIN_S, Consumers
from scotopic.daemon.supervisor.events import Events
from scotopic.daemon.supervisor.frame_counts import FrameCounts
from scotopic.daemon.supervisor.goal_progress import GoalProgress
from scotopic.daemon.supervisor.options import SessionPlan
from scotopic.daemon.supervisor.safety import Safety
from scotopic.daemon.supervisor.session_figures import SessionFigures

Outcome = Literal["completed", "stopped", "fault"]

_WORKER_RESTARTS = 3
# The last frames should be lit, but a laser must not wait for a slow stop.
_LAST_BLOCK_S = 0.2
_STOP_S = 5.0
# A disk that is slower than the camera can be gigabytes behind.
_SYNC_S = 240.0
_KEPT_FAULTS = 100


class Session:
    def __init__(
        self,
        plan: SessionPlan,
        children: Children,
        bus: Bus,
        events: Events,
        safety: Safety,
        *,
        replaying: bool,
    ) -> None:
        self.id = f"{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-{secrets.token_hex(4)}"
        self.plan = plan
        self.goal = Goal.parse(plan.until).on(children.rig) if plan.until else None
        self.state: Literal["starting", "running", "stopping"] = "starting"
        wants_light = children.rig.simulated if plan.arm is None else plan.arm
        self.armed = wants_light and not replaying and not safety.latch.is_set
        self.faults: list[Fault] = []
        self.started = asyncio.Event()
        """Set once frames flow, or the session has given up."""
        self.has_run = False
        self._children, self._bus, self._events, self._safety = children, bus, events, safety
        self._replaying = replaying
        self._limits: Json = {"cycles": plan.cycles, "duration_s": plan.duration_s}
        self._is_hurried = False
        self._outcome: Outcome = "fault"
        self._is_ended_by_goal = False
        self._ending = asyncio.Event()
        self._restarts: Counter[str] = Counter()
        self._enrolled: set[Child[WorkerHost]] = set()
        record = not (children.rig.simulated or replaying) if plan.record is None else plan.record
        self._path = data_folder("recordings") / f"{self.id}.mcap" if record is True else record or None
        self._keeps_raw = children.rig.recording.keep == "all"
        self.counts = FrameCounts(
            self.id, [*children.rig.pipelines, *["recorder"] * bool(self._path and self._keeps_raw)]
        )
        self.consumers = Consumers(self.id, children, bus, events, self.counts, self.goal)
        progress = GoalProgress(self.goal, plan) if self.goal else None
        self.figures = SessionFigures(
            children, events, self.counts, progress, recording=self._path is not None
        )

    def end(self, outcome: Outcome) -> None:
        self._is_hurried |= outcome != "completed"
        if not self._ending.is_set():
            self._outcome, self.state = outcome, "stopping"
            self._ending.set()

    def meet_goal(self) -> None:
        self._is_ended_by_goal |= not self._ending.is_set()
        self.end("completed")

    def fail(self, fault: Fault, *, fatal: bool = True) -> None:
        # One failure that ends a session is often met by several of its steps.
        if not (fatal and str(fault) in map(str, self.faults)):
            self.faults = [*self.faults, fault][:_KEPT_FAULTS]
            self._events.fault(fault, fatal=fatal)
        if fatal:
            self.end("fault")
            self._outcome = "fault"

    async def run(self) -> Json:
        """Returns the summary. It never raises a fault: the summary lists them."""
        self._events.session = self.id
        self._bus.set_in_session(True)
        beginning = asyncio.create_task(self._attempt(self._begin()))
        await self._attempt(self._watch())
        beginning.cancel()
        await asyncio.wait([beginning])
        await self._stop_hardware()
        stopped_s = time.monotonic()
        await self._attempt(self.consumers.drain(lambda: self._is_hurried))
        if self._replaying:
            # A replay reads ahead, so it is over only when its pipelines are.
            self.figures.overrun_s = time.monotonic() - stopped_s
        summary = await self._close()
        self._bus.set_in_session(False)
        self._events.session = None
        self.started.set()
        return summary

    def worker_failed(self, worker: Child[Host], fault: Fault) -> None:
        # Without the pipeline that judges the goal, the session might never end.
        is_judge = self.goal is not None and self.goal.pipeline == worker.name
        self.fail(fault, fatal=self.state == "starting" or is_judge)
        if acquisition := self._children.ready(ACQUISITION):
            acquisition.notify(AcquisitionHost.do_forget, token=worker.token)
        if worker.process and self.state == "running":
            self._restarts[worker.name] += 1
            if self._restarts[worker.name] <= _WORKER_RESTARTS:
                self._bus.background(self.rejoin(worker.name))
            else:
                problem = "keeps failing, so it stays down until a setting changes or the next session starts"
                self.fail(Fault(worker.label, problem), fatal=False)

    def revive_workers(self) -> None:
        """A changed setting may have taken away what a pipeline failed on."""
        self._restarts.clear()
        for name, settings in self._children.rig.pipelines.items():
            if self.state == "running" and not settings.remote and not self._children.ready(WORKER, name):
                self._bus.background(self.rejoin(name))

    async def rejoin(self, name: str) -> None:
        """Bring a pipeline back into the running session."""
        try:
            worker = await self._children.ensure_worker(name)
            if self.state == "running" and worker not in self._enrolled:
                self._enrolled.add(worker)
                await self.consumers.join_worker(worker)
                if self._ending.is_set():
                    worker.notify(WorkerHost.do_cut_short)
                self._events.emit("recovered", f"{worker.label} is running again", part=name)
        except Fault as fault:
            if self.state == "running":
                self.fail(fault, fatal=False)

    @property
    def records(self) -> bool:
        return self._path is not None

    async def _attempt(self, step: Awaitable[Any]) -> Any:
        try:
            return await step
        except Exception as error:
            self.fail(Fault.from_error("supervisor", error))

    async def _watch(self) -> None:
        while not self._ending.is_set():
            with suppress(TimeoutError):
                await asyncio.wait_for(self._ending.wait(), 1.0)
            self.figures.sample()

    async def _begin(self) -> None:
        children = self._children
        await children.start_missing(recorder=self._path is not None)
        workers = [await self.consumers.await_worker(name) for name in children.rig.pipelines]
        gateway, acquisition = children.need(GATEWAY), children.need(ACQUISITION)
        self._enrolled.update(workers)
        self.figures.follow(gateway)
        self.figures.follow(acquisition)
        await gateway.call(GatewayHost.do_begin, CALL_S, session=self.id, truth_from=acquisition.token)
        if self._path:
            await self.consumers.join_recorder(self._path, workers, keep_raw=self._keeps_raw)
            self.figures.follow(children.need(RECORDER))
        await all_of(map(self.consumers.join_worker, workers))
        recording = str(self._path) if self._path else None
        facts = {"notes": self.plan.notes, "armed": self.armed}
        message = f"session {self.id} started" + (f", recording to {recording}" if recording else "")
        self._events.emit(
            "start",
            message,
            rig=children.rig.to_document(),
            recording=recording,
            next_seq=self.figures.next_seq(),
            **facts,
        )
        await self._begin_guarding()
        header = {"session": self.id, **facts}
        # The shortest session may end, and cancel this step, before the reply is read.
        self.has_run = True
        await acquisition.call(
            AcquisitionHost.do_start,
            CALL_S,
            header=header,
            gateway=gateway.facts["address"],
            resume=str(self.plan.resume) if self.plan.resume else None,
            **self._limits,
        )
        if not self._ending.is_set():
            self.state = "running"
            self.started.set()

    async def _begin_guarding(self) -> None:
        safety = self._safety
        if self.armed and safety.lasers:
            self.armed = await safety.unlock(beginning=True)
        else:
            await safety.begin()
        reason = LATCHED if safety.latch.is_set else "this session is not armed; use --arm to emit"
        for laser in safety.named("safe"):
            self._events.emit("warning", f"{laser} stays locked, because {reason}", part=laser)

    async def _stop_hardware(self) -> None:
        stopping = asyncio.create_task(self._attempt(self._stop_acquisition()))
        await asyncio.wait([stopping], timeout=_LAST_BLOCK_S)
        await self._attempt(self._safety.end())
        self.armed = False
        await stopping

    async def _stop_acquisition(self) -> None:
        if acquisition := self._children.ready(ACQUISITION):
            try:
                await acquisition.call(AcquisitionHost.do_stop, _STOP_S)
            except NoReply as no_reply:
                activity = acquisition.status.get("activity")
                self._events.emit("warning", f"gave up waiting for {activity}", part="acquisition")
                self._bus.dismiss(acquisition, no_reply, 0.0)

    async def _close(self) -> Json:
        gateway = self._children.ready(GATEWAY)
        flushed = gateway and await self._attempt(gateway.call(GatewayHost.do_flush, CALL_S))
        await self._safety.settled()
        self.figures.announce_losses(self.figures.now(final=True))
        if (recorder := self.consumers.recorder) and recorder.ready:
            end_event = self._events.header("end", self._verdict(), **self._summary())
            results_follow = bool(flushed and flushed["session"] == self.id)
            closing: Json = {"end_event": end_event, "results_follow": results_follow, "sync_s": _SYNC_S}
            await self._attempt(recorder.call(RecorderHost.do_finish, DRAIN_S + _SYNC_S, **closing))
        await self._attempt(self._children.ensure_gateway())
        summary = self._summary()
        self._events.emit("end", self._verdict(), **summary, next_seq=self.figures.next_seq())
        return summary

    def _summary(self) -> Json:
        figures = self.figures.now(final=True)
        limit = "cycles" if figures["cycles"] == self.plan.cycles else self.plan.duration_s and "duration_s"
        ended_by = "goal" if self._is_ended_by_goal else limit
        return {
            "outcome": self._outcome,
            "ended_by": ended_by if self._outcome == "completed" else None,
            "session": self.id,
            "planned": self._limits,
            **figures,
            "faults": [str(fault) for fault in self.faults],
            "safety": {guardian.name: self._safety.of(guardian) for guardian in self._children.all(GUARDIAN)},
        }

    def _verdict(self) -> str:
        raw = self.figures.now(final=True)["raw"].values()
        frames = sum(counts["frames"] for counts in raw)
        losses = ", ".join(describe_loss(counts) for counts in raw if counts["lost"]) or "0 lost"
        how = "ended with a fault" if self._outcome == "fault" else self._outcome
        return f"session {self.id} {how}: {frames:,} raw frames, {losses}"
