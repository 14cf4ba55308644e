"""The acquisition process. One thread reads the source; the loop sends, and watches that thread."""

import logging
import queue
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

from scotopic.client.connection import PortOffset
from scotopic.client.stream import output_message
from scotopic.config.frames import Meta, Output
from scotopic.config.rig_parser import parse_rig
from scotopic.daemon.hosts.driver_factory import driver_class
from scotopic.daemon.hosts.gateway import GatewayLink
from scotopic.daemon.hosts.guardian_proxy import Lease
from scotopic.daemon.hosts.host import Host, Json, Launch
from scotopic.daemon.hosts.live_source import LiveSource
from scotopic.daemon.hosts.raw_stream import RawStream
from scotopic.daemon.hosts.source import Source
from scotopic.daemon.links import reports
from scotopic.daemon.links.fault import Fault
from scotopic.daemon.links.feed import Feed
from scotopic.daemon.links.publisher import Publisher, queue_limit
from scotopic.drivers import SessionStopped
from scotopic.simulators import World

_HANDOVER_DEPTH = 8
_RENEW_EVERY_S = 0.1
_CLOSE_S = 3.0
_RESUME_S = 20.0
_REPLAY_QUEUE_BYTES = 16 << 20
# Once its duration is up, a session gets this long to finish the cycle that it is in.
_FINISH_CYCLE_S = 1.0


class AcquisitionHost(Host):
    def __init__(self, launch: Launch) -> None:
        super().__init__(launch)
        self._stream: RawStream | None = None
        self._source: Source | None = None
        self._leases: list[Lease] = []
        self._jobs: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._handover = threading.Semaphore(_HANDOVER_DEPTH)
        self._has_room = threading.Event()
        self._resumed = threading.Event()
        self._ended: Future[Json] = Future()
        self._renewed_s = 0.0
        self._is_time_up = False
        self._ended_s: float | None = None

    def do_bind(self, rig: Json, settings_revision: int, next_seq: dict[str, int], replaying: bool) -> Json:
        self._rig = parse_rig(rig)
        network, limits = self.launch.network, self._rig.daemon
        feed = Feed(network, PortOffset.WORKER_RAW, int(limits.queue_mb * 1e6))
        publisher = Publisher(network, PortOffset.RAW, queue_limit(self._rig, PortOffset.RAW), next_seq)
        self.watch(feed.socket, feed.read_report)
        self.watch(publisher.socket, publisher.read_subscriptions)
        self._stream = RawStream(feed, publisher, rig, settings_revision, self.warn)
        guarded = (
            [] if replaying else [name for name in self._rig.devices if driver_class(self._rig, name).guarded]
        )
        return {"address": feed.address, "guarded": guarded}

    def do_prepare(
        self, emulators: str | None, guardians: dict[str, Json], replay: Json | None
    ) -> Future[Json]:
        if replay:
            from scotopic.daemon.hosts.replay_source import ReplaySource

            self._source = ReplaySource(self, self._rig, **replay)
        else:
            self._source = LiveSource(
                self, self._rig, World(Path(emulators)) if emulators else None, guardians
            )
        self._leases = [
            self.cleanup.enter_context(closing(Lease(**guardian))) for guardian in guardians.values()
        ]
        opened: Future[Json] = Future()
        thread = threading.Thread(target=self._serve_source, args=(self._source, opened), daemon=True)
        thread.start()
        self.cleanup.callback(thread.join, _CLOSE_S)
        self.cleanup.callback(self._release_source, self._source)
        return opened

    def do_start(
        self,
        header: Json,
        gateway: str,
        cycles: int | None,
        duration_s: float | None,
        resume: str | None = None,
    ) -> None:
        assert self._source
        self._source.resumed = Path(resume) if resume else None
        self._gateway = GatewayLink(gateway, self.launch.token)
        self._source.stopping.clear()
        self._ended = Future()
        self._source.began_s = self._ended_s = None
        self.active = True
        self._jobs.put(partial(self._run_session, self._source, header, cycles, duration_s))

    def do_stop(self) -> Future[Json] | None:
        assert self._source
        assert self._stream
        if self.active:
            self._source.stopping.set()
            return self._ended
        self._stream.end()
        return None

    def do_set_pipelines(self, sections: Json) -> Future[Json]:
        assert self._stream
        done: Future[Json] = Future()
        done.set_result(self._stream.change(sections))
        return done

    def do_set_bench(self, sections: Json) -> Future[Json]:
        assert self._source
        done: Future[Json] = Future()
        self._source.request_change(sections, done)
        self._jobs.put(self._source.tend)
        return done

    def do_resume(self, sections: Json, readback: Json) -> Json:
        """The supervisor's answer to a recorded change."""
        assert self._stream
        self._resumed.set()
        return self._stream.change(sections, readback)

    def do_admit(self, token: str) -> None:
        assert self._stream
        self._stream.feed.admit(token)

    def do_forget(self, token: str) -> None:
        assert self._stream
        self._stream.feed.forget(token)

    def status(self) -> Json:
        activity = self._source.activity if self._source else None
        began_s = self._source.began_s if self._source else None
        elapsed_s = (self._ended_s or time.monotonic()) - began_s if began_s else 0.0
        return {
            **(self._stream.counts() if self._stream else {}),
            "elapsed_s": elapsed_s,
            "activity": f"{activity.part}: {activity.text}" if activity else "",
            "progress": activity.progress if activity else None,
        }

    def tick(self) -> None:
        if not (self._source and self._stream):
            return
        now_s, activity, feed = time.monotonic(), self._source.activity, self._stream.feed
        if activity and now_s - activity.since_s > activity.within_s:
            problem = f"hung: no answer for {activity.within_s:.3g} s while {activity.text}"
            self._fail(
                Fault(activity.part, problem, "Check its cable, switch it off and on, and start again.")
            )
        if self.active and now_s - self._renewed_s >= _RENEW_EVERY_S:
            self._renewed_s = now_s
            for lease in self._leases:
                lease.renew()
        self._stream.publisher.cut_off_revoked()
        while feed.unreachable:
            self.tell(reports.Unreachable(feed.unreachable.pop()))
        if self._source.lossless and max(feed.queued_bytes().values(), default=0) > _REPLAY_QUEUE_BYTES:
            self._has_room.clear()
        else:
            self._has_room.set()

    def _fail(self, fault: Fault) -> None:
        """Report at once, so that guardians act before this process starts closing devices."""
        assert self._source
        assert self._stream
        self._source.activity = None
        self._stream.end()
        if self.active:
            self._gateway.close()
        self.tell(reports.Failed(fault, self.status()))
        self.leave()

    def _release_source(self, source: Source) -> None:
        source.stopping.set()
        self._jobs.put(None)
        self._handover.release(1 << 10)

    def _finish_session(self, completed: bool) -> None:
        assert self._stream
        self.active = False
        self._stream.end()
        self._gateway.close()
        self._ended.set_result(self.status())
        if completed:
            self.tell(reports.Completed())

    # The rest runs in the source's thread.

    def _serve_source(self, source: Source, opened: Future[Json]) -> None:
        try:
            source.open()
            opened.set_result(source.describe())
            while job := self._next_job(source):
                job()
        except Exception as error:
            blamed = source.activity.part if source.activity else self.launch.name
            self.post(partial(self._fail, Fault.from_error(blamed, error)))
        finally:
            source.activity = None
            with suppress(Exception):
                source.close()

    def _next_job(self, source: Source) -> Callable[[], None] | None:
        source.activity = None
        try:
            return self._jobs.get(timeout=1.0)
        except queue.Empty:
            return source.tend

    def _run_session(
        self, source: Source, header: Json, cycles: int | None, duration_s: float | None
    ) -> None:
        assert self._stream
        self._hand_over(self._stream.begin, header | source.describe() | {"lossless": source.lossless})
        completed = self._is_time_up = False
        try:
            self._acquire(source, cycles, duration_s)
            completed = True
        except SessionStopped:
            completed = self._is_time_up
        except Exception as error:
            # A guardian that stops its stage under a running sequence makes that sequence fail.
            if not source.stopping.is_set():
                raise
            self.tell(reports.LogLine(logging.DEBUG, f"while stopping: {error}"))
        self._ended_s = self._ended_s or time.monotonic()
        self._hand_over(self._finish_session, completed)

    def _acquire(self, source: Source, cycles: int | None, duration_s: float | None) -> None:
        assert self._stream
        finished_cycles = 0
        with closing(source.blocks()) as blocks:
            for block in blocks:
                source.start_clock()
                assert source.began_s
                while source.lossless and not self._has_room.wait(0.1):
                    source.expect("replay", "waiting for the pipelines", 10.0)
                stamp_s = time.time() if source.lossless else block.time_s
                self._hand_over(
                    partial(self._stream.send_block, may_drop=not source.lossless), block, stamp_s
                )
                finished_cycles += block.ends_cycle
                overtime_s = time.monotonic() - source.began_s - (duration_s or float("inf"))
                if finished_cycles == cycles or (block.ends_cycle and overtime_s >= 0):
                    self._ended_s = time.monotonic()
                    return
                if overtime_s >= _FINISH_CYCLE_S:
                    self._is_time_up = True
                    source.stopping.set()

    def _hand_over(self, action: Callable[..., object], *arguments: object) -> None:
        def run() -> None:
            self._handover.release()
            action(*arguments)

        self._handover.acquire()
        self.post(run)

    def send_asset(self, name: str, asset: Output) -> None:
        def send(stream: RawStream) -> None:
            if parts := stream.send_asset(name, asset):
                self.tell(reports.Asset(name), parts)

        self._hand_over(send, self._stream)

    def send_truth(self, name: str, truth: Output, cycle: int) -> None:
        def send(stream: RawStream) -> None:
            self._gateway.offer(output_message(f"truth/{name}", truth, stream.envelope() | {"cycle": cycle}))

        self._hand_over(send, self._stream)

    def send_change(self, sections: Meta, readback: Meta, waiting: Sequence[Future[Json]]) -> None:
        def send(stream: RawStream) -> None:
            outcome = stream.change(sections, readback)
            for done in waiting:
                done.set_result(outcome)

        self._hand_over(send, self._stream)

    def replay_change(self, changes: Meta, readback: Meta) -> None:
        self._resumed.clear()
        self._hand_over(self.tell, reports.Replayed(dict(changes), dict(readback)))
        if not self._resumed.wait(_RESUME_S):
            raise Fault("recording", f"its change of {', '.join(changes)} could not be made")

    def warn(self, part: str, message: str) -> None:
        self.tell(reports.Notice(part, message))
