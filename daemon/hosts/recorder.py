"""The process that writes a session's recording."""

import json
import time
from pathlib import Path

from scotopic.client.stream import SESSION_END, SESSION_START
from scotopic.client.wire import Message, encode
from scotopic.daemon.hosts.consumer import ConsumerHost
from scotopic.daemon.hosts.host import Json, Launch
from scotopic.daemon.links import reports
from scotopic.daemon.links.fault import Fault
from scotopic.daemon.links.feed import Delivery, FeedReader
from scotopic.daemon.recording import RecordingWriter

_FLUSH_EVERY_S = 0.1
_LAST_RESULTS_S = 5.0


class RecorderHost(ConsumerHost):
    def __init__(self, launch: Launch) -> None:
        super().__init__(launch)
        self._writer: RecordingWriter | None = None
        self._results: FeedReader | None = None
        self._files: dict[str, str] = {}
        self._disk: Json = {}
        self._started = self._has_faulted = False
        self._flushed_s = 0.0
        self.cleanup.callback(self._close)

    def do_prepare(self) -> None:
        """Answering shows that the process is up."""

    def do_open(self, path: str, file_limit_gb: float, reserve_gb: float, files: dict[str, str]) -> Json:
        limits = {"file_limit_bytes": int(file_limit_gb * 1e9), "reserve_bytes": int(reserve_gb * 1e9)}
        self._writer = RecordingWriter(Path(path), **limits)
        self._files, self._disk = files, self._writer.status()
        self._started = self._has_faulted = False
        return self._disk

    def do_join(self, session: str, feed: str, results: str, keep_raw: bool) -> None:
        self.join(session, feed, wants_raw=keep_raw)
        self._results = FeedReader(results, self.launch.token)
        self.watch(self._results.socket, self._results.pull)

    def do_finish(self, end_event: Json, results_follow: bool, sync_s: float) -> Json:
        """Write the last results and the end event, and close the file, which may take `sync_s`."""
        assert self._writer
        self.allowance_s = sync_s
        deadline_s = time.monotonic() + _LAST_RESULTS_S * results_follow
        while self._results and time.monotonic() < deadline_s:
            self._results.socket.poll(50)
            self._results.pull()
            self._write_results()
        if self._started:
            self._writer.write(encode(Message("event", end_event)))
        self._close()
        return self._disk

    def status(self) -> Json:
        return super().status() | {"disk": self._disk}

    def consume(self, delivery: Delivery) -> None:
        assert self._writer
        topic = delivery.topic
        if topic == SESSION_END:
            self.part()
            self.tell(reports.Drained(self.launch.token, self.status()))
            return
        self._writer.write(delivery.parts)
        if topic == SESSION_START:
            self._started = True
            for key, path in self._files.items():
                self._writer.attach_file(key, Path(path))
        elif topic.startswith("raw/"):
            self.count(topic, json.loads(bytes(delivery.parts[1])))

    def tick(self) -> None:
        super().tick()
        if self._writer is None:
            return
        if self._started:
            self._write_results()
        if time.monotonic() - self._flushed_s >= _FLUSH_EVERY_S:
            self._writer.tick()
            self._flushed_s = time.monotonic()
            if not self._has_faulted and (fault := self._check_disk(self._writer)):
                self._has_faulted = True
                self.tell(reports.Faulted(fault))

    def _check_disk(self, writer: RecordingWriter) -> Fault | None:
        if not writer.is_in_place():
            problem = f"{self._disk['files'][-1]} has been deleted, moved or replaced"
            return Fault("recorder", problem, "Leave a recording where it is until its session has ended.")
        self._disk = writer.status()
        if self._disk["disk_low"]:
            problem = f"the disk is nearly full ({self._disk['free_bytes'] / 1e9:.3g} GB free)"
            advice = 'The recording is whole. Free some space, or set recording.keep = "results".'
            return Fault("recorder", problem, advice)
        return None

    def _write_results(self) -> None:
        assert self._writer
        while self._results and self._results.backlog:
            delivery = self._results.backlog.popleft()
            if delivery.topic == SESSION_END:
                self._leave_results()
            else:
                if self._started:
                    self._writer.write(delivery.parts)
                self._results.finish(delivery)
        if self._results:
            self._results.report_progress()

    def _leave_results(self) -> None:
        if self._results:
            self.unwatch(self._results.socket)
        self._results = None

    def _close(self) -> None:
        self.part()
        self._leave_results()
        writer, self._writer = self._writer, None
        if writer:
            writer.close()
            self._disk = writer.status()
