"""Brings workers and the recorder into a session's stream, and sees them to its end."""

import asyncio
import time
from collections.abc import Callable
from pathlib import Path

from scotopic.config.goal import Goal
from scotopic.daemon.hosts.acquisition import AcquisitionHost
from scotopic.daemon.hosts.consumer import ConsumerHost
from scotopic.daemon.hosts.gateway import GatewayHost
from scotopic.daemon.hosts.recorder import RecorderHost
from scotopic.daemon.hosts.worker import WorkerHost
from scotopic.daemon.links.fault import Fault
from scotopic.daemon.supervisor.bus import Bus
from scotopic.daemon.supervisor.child import ACQUISITION, GATEWAY, RECORDER, WORKER, Child
from scotopic.daemon.supervisor.children import Children, all_of
from scotopic.daemon.supervisor.events import Events
from scotopic.daemon.supervisor.frame_counts import FrameCounts

CALL_S = 20.0
DRAIN_S = 60.0
_REMOTE_WORKER_S = 60.0


class Consumers:
    def __init__(
        self,
        session: str,
        children: Children,
        bus: Bus,
        events: Events,
        counts: FrameCounts,
        goal: Goal | None,
    ) -> None:
        self._goal = goal
        self.joined: set[Child[ConsumerHost]] = set()
        self.recorder: Child[RecorderHost] | None = None
        """Set once it has a file open."""
        self._session, self._children, self._bus, self._events, self._counts = (
            session,
            children,
            bus,
            events,
            counts,
        )

    async def await_worker(self, name: str) -> Child[WorkerHost]:
        deadline_s = time.monotonic() + _REMOTE_WORKER_S
        if not self._children.ready(WORKER, name):
            self._events.emit("warning", f"waiting for `scotopic worker {name}` to connect", part=name)
        while not (worker := self._children.ready(WORKER, name)):
            if time.monotonic() > deadline_s:
                problem = f"did not connect within {_REMOTE_WORKER_S:g} s"
                raise Fault(
                    f"worker {name}", problem, f"Run `scotopic worker {name}`, or set remote = false."
                )
            await asyncio.sleep(0.05)
        # After a change it redraws the last result, which may take a slow or uncompiled method minutes.
        await worker.call(WorkerHost.do_ping, WORKER.busy_s)
        return worker

    async def join_worker(self, worker: Child[WorkerHost]) -> None:
        feed = self._children.need(ACQUISITION).facts["address"]
        gateway = self._children.need(GATEWAY).facts["address"]
        await self._admit(worker)
        goal = self._goal.text if self._goal and self._goal.pipeline == worker.name else None
        await worker.call(WorkerHost.do_join, CALL_S, self._session, feed, gateway, goal)
        self.joined.add(worker)

    async def join_recorder(self, path: Path, workers: list[Child[WorkerHost]], *, keep_raw: bool) -> None:
        children, recorder = self._children, self._children.need(RECORDER)
        files = {key: str(file) for key, file in children.rig.files().items()}
        files |= {Path(file).name: file for w in workers if w.process for file in w.facts["files"]}
        limits = children.rig.recording.model_dump(exclude={"keep"})
        await recorder.call(RecorderHost.do_open, CALL_S, path=str(path), files=files, **limits)
        self.recorder = recorder
        await self._admit(recorder)
        feeds = {
            "feed": children.need(ACQUISITION).facts["address"],
            "results": children.need(GATEWAY).facts["feed"],
        }
        await recorder.call(RecorderHost.do_join, CALL_S, session=self._session, keep_raw=keep_raw, **feeds)
        self.joined.add(recorder)

    async def drain(self, is_hurried: Callable[[], bool]) -> None:
        """Wait for every queue to empty. Unless hurried, a consumer has time for as long as it gets on."""
        deadline_s = time.monotonic() + DRAIN_S
        source_gone = False
        progress: list[object] = []
        while waiting := [
            child for child in self.joined if child.ready and child.token not in self._counts.tallies
        ]:
            if not source_gone and not self._children.ready(ACQUISITION):
                source_gone = True
                for consumer in waiting:
                    consumer.notify(ConsumerHost.do_cut_short)
            if not self._children.ready(GATEWAY):
                # Their results, and their last word, have nowhere to go.
                for worker in (child for child in waiting if child.role is WORKER):
                    self._bus.dismiss(worker, Fault(worker.label, "lost the gateway"), 0.0)
            before, progress = progress, [consumer.status.get("delivered") for consumer in waiting]
            if progress != before and not is_hurried():
                deadline_s = time.monotonic() + DRAIN_S
            if time.monotonic() > deadline_s:
                problem = f"had not finished its queue {DRAIN_S:g} s after the session"
                for consumer in waiting:
                    self._bus.fail(
                        consumer, Fault(consumer.label, problem, "Choose a lighter method or a lower rate.")
                    )
            await asyncio.sleep(0.005)

    async def _admit(self, consumer: Child[ConsumerHost]) -> None:
        self._counts.enrol(consumer)
        pipeline = consumer.name if consumer.role is WORKER else None
        await all_of(
            [
                self._children.need(ACQUISITION).call(AcquisitionHost.do_admit, CALL_S, token=consumer.token),
                self._children.need(GATEWAY).call(
                    GatewayHost.do_admit, CALL_S, token=consumer.token, pipeline=pipeline
                ),
            ]
        )
