"""Starts, stops and adjusts a daemon's sessions."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from itertools import starmap
from pathlib import Path
from typing import TYPE_CHECKING, Any

import zmq

from scotopic.client.connection import (
    DEFAULT_PORT,
    LOOPBACK,
    Daemon,
    LeaseLostError,
    NoDaemonError,
    RefusedError,
    new_socket,
)
from scotopic.config.errors import ScotopicError

if TYPE_CHECKING:
    from scotopic.client.alignment import Alignment
    from scotopic.client.subscriber import Subscriber
    from scotopic.client.wire import Message
    from scotopic.config.frames import Output

Json = dict[str, Any]

# The daemon bounds these itself: opening devices, compiling kernels, draining queues.
_SLOW_COMMAND_S = 600.0


class Client:
    """Control of one daemon. It holds no connection between calls, so threads may share it."""

    def __init__(
        self,
        port: int = DEFAULT_PORT,
        host: str = LOOPBACK,
        key_file: Path | str | None = None,
        timeout_s: float = 5.0,
        *,
        lease: str | None = None,
    ) -> None:
        self.daemon = Daemon.at(port, host, key_file)
        self._key_file = key_file
        self._timeout_s = timeout_s
        self._lease = {"lease": lease} if lease else {}

    def status(self) -> Json:
        """State, rates, loss, device health and the summary of the last session."""
        return self._ask("status")

    def rig(self) -> Json:
        """The resolved rig in force."""
        rig: Json = self._ask("rig")["rig"]
        return rig

    def start(
        self,
        *,
        cycles: int | None = None,
        duration_s: float | None = None,
        until: str | None = None,
        arm: bool | None = None,
        record: bool | str | None = None,
        resume: str | None = None,
        notes: str = "",
    ) -> str:
        """Start a session and return its id.

        It ends after `cycles` windows, sweeps or scans, after `duration_s`, at a goal such as
        `until="95% within 3 mm"`, or at `stop`. A real laser stays locked unless `arm` is true. `record` may
        name a file in the daemon's data folder; real hardware records unless it is false. `resume` names a
        recording there whose integral scan was stopped, and takes only the views that it lacks.
        """
        limits = {"cycles": cycles, "duration_s": duration_s, **({"until": until} if until else {})}
        limits |= {"resume": resume} if resume else {}
        return str(self._order("start", **limits, arm=arm, record=record, notes=notes)["session"])

    def stop(self) -> Json | None:
        """End the session, if there is one, and return the summary of the last one."""
        summary: Json | None = self._order("stop")["summary"]
        return summary

    def set(self, changes: Mapping[str, Any]) -> Json:
        """Change live settings by dotted key. `applied` is false while the bench has yet to take them."""
        return self._order("set", changes=dict(changes))

    def arm(self) -> None:
        """Let the lasers emit for the rest of the running session."""
        self._order("arm")

    def disarm(self, *, latch: bool = True) -> list[str]:
        """LASER OFF: lock the lasers and return their names. The session goes on, and a lease ends.

        Nothing emits again until `release`. With `latch=False` they are only locked, and `arm` undoes that.
        """
        return list(self._order("disarm", latch=latch)["lasers"])

    def release(self) -> None:
        """End LASER OFF. It is the operator's decision, so no loop should call this. Nothing emits yet."""
        self._order("release")

    def witness(self, name: str, seen: int) -> Json:
        """The status, for a display that now shows `safety_revision` `seen`. Lasers wait for it to follow."""
        return self._ask("witness", name=name, seen=seen)

    @contextmanager
    def lease(self, purpose: str) -> Iterator[Client]:
        """Sole use of an idle bench, through the client that this yields.

        However the block or the program ends, the daemon stops its session and puts the settings back.
        `stop` or LASER OFF from anybody else ends it too, and the block then raises `LeaseLostError`.
        """
        with new_socket(zmq.DEALER, self.daemon.key) as socket:
            # The lease lasts as long as this connection. ZeroMQ's own thread keeps it up, unless we freeze.
            socket.heartbeat_ivl, socket.heartbeat_ttl, socket.heartbeat_timeout = 20, 3000, 60_000
            socket.conflate, socket.reconnect_ivl = True, -1
            request = {"command": "lease", "purpose": purpose}
            token = self.daemon.ask_over(socket, request, self._timeout_s, _SLOW_COMMAND_S)[0]["lease"]
            lost = LeaseLostError(f"{purpose} was cancelled; the daemon has put its settings back")
            try:
                yield Client(self.daemon.port, self.daemon.host, self._key_file, self._timeout_s, lease=token)
            except BaseException as error:
                with suppress(NoDaemonError):
                    if not self._order("return", lease=token)["held"] and isinstance(error, ScotopicError):
                        raise lost from error
                raise
            if not self._order("return", lease=token)["held"]:
                raise lost

    def align(
        self, changes: Mapping[str, Any] | None = None, *, arm: bool | None = None
    ) -> AbstractContextManager[Alignment]:
        """The bench's alignment mode, on a lease and with `changes` made first. Nothing is recorded."""
        from scotopic.client.alignment import aligning

        return aligning(self, changes or {}, arm)

    def latest(self, prefix: str = "") -> dict[str, Message]:
        """By topic, the last finished result and the truth of the present session, or else of the last."""
        from scotopic.client.wire import decode

        frames = self.daemon.ask({"command": "latest", "prefix": prefix}, self._timeout_s, 60.0)[1]
        messages = [decode(frames[first : first + 3]) for first in range(0, len(frames), 3)]
        return {message.topic: message for message in messages}

    def events(self, first_seq: int = 0) -> list[Json]:
        """Headers of the recent events, from `first_seq` on."""
        return list(self._ask("events", first_seq=first_seq)["events"])

    def asset(self, name: str) -> Output:
        """A pattern set or calibration that the session's frames refer to."""
        from scotopic.client.stream import message_output
        from scotopic.client.wire import decode

        return message_output(
            decode(self.daemon.ask({"command": "asset", "name": name}, self._timeout_s, 60.0)[1])
        )

    def wait(self, timeout_s: float = 3600.0) -> Json:
        """Wait until no session is running, and return the summary of the last one."""
        deadline_s = time.monotonic() + timeout_s
        while (left_s := deadline_s - time.monotonic()) > 0:
            reply = self._ask("wait", 2 + self._timeout_s, timeout_s=min(left_s, 2.0))
            if not reply["running"]:
                return dict(reply["summary"] or {})
        raise NoDaemonError(f"the session was still running after {timeout_s:g} s")

    def subscribe(self, *topics: str, latest_only: bool = False, timeout_s: float = 60.0) -> Subscriber:
        """Listen to this daemon. See `Subscriber`."""
        from scotopic.client.subscriber import Subscriber

        port, host = self.daemon.port, self.daemon.host
        return Subscriber(
            *topics,
            port=port,
            host=host,
            key_file=self._key_file,
            latest_only=latest_only,
            timeout_s=timeout_s,
        )

    def acquire(
        self, cycles: int | None = None, *, timeout_s: float = 600.0, **start: Any
    ) -> dict[str, Message]:
        """Run one session and return its last final message on each result and truth topic.

        The `end` event is under "event". Other arguments go to `start`. It takes one cycle, unless `cycles`
        or `until` is given. A session that does not complete raises `RefusedError`.
        """
        if cycles is None and not start.get("until"):
            cycles = 1
        with self.subscribe("result/", "truth/", "event", timeout_s=timeout_s) as subscriber:
            session = self.start(cycles=cycles, **start)
            try:
                last = {one.topic: one for one in subscriber.session(session) if one.header["final"]}
            except BaseException:
                # Ctrl-C or a timeout must not leave a session, and its laser, that nobody waits for.
                with suppress(ScotopicError):
                    if (self.status()["session"] or {}).get("id") == session:
                        self.stop()
                raise
        end = last["event"].header
        if end["outcome"] != "completed" or end["faults"]:
            raise RefusedError("; ".join([end["message"], *end["faults"]]))
        return last

    def scan(
        self,
        grid: Mapping[str, Iterable[Any] | str],
        output: Path | str,
        *,
        cycles: int | None = None,
        duration_s: float | None = None,
        until: str | None = None,
        settle_s: float | None = None,
        arm: bool | None = None,
        record: bool | None = None,
        notes: str = "",
        resume: bool = False,
        rig: Path | str | None = None,
        recording: Path | str | None = None,
        progress: Callable[[Json], object] = lambda _: None,
    ) -> Path:
        """Run `scotopic scan` over each key's values, and return the file once it has every point.

        It uses this daemon, unless `rig` or `recording` is given. `progress` gets `done`, `total`, `left_s`
        and `point`. A scan that is refused or ends early raises `RefusedError`.
        """
        from scotopic.client.scan_process import ScanProcess, axis_text

        options = {"output": output, "frames": cycles, "duration": duration_s, "until": until}
        options |= {
            "settle": settle_s,
            "arm": arm,
            "record": record,
            "notes": notes,
            "resume": resume or None,
        }
        own = {"port": self.daemon.port, "host": self.daemon.host, "key": self._key_file}
        source = {"rig": rig, "recording": recording} if rig or recording else own
        for line in ScanProcess(starmap(axis_text, grid.items()), options | source).follow(progress):
            print(line, file=sys.stderr)
        return Path(output)

    def again(self, recording: Path | str, *, arm: bool | None = None, record: bool | str = True) -> str:
        """Take the live settings with which a recording began, and start a session of its length.

        Whatever else differs from the recording is logged as a warning.
        """
        from scotopic.client.recording import Recording
        from scotopic.client.rerun import plan_rerun

        with Recording(recording) as recorded:
            plan = plan_rerun(recorded, self.rig())
        if self.status()["session"]:
            raise RefusedError("a session is running; stop it first")
        if plan.changes:
            self.set(plan.changes)
        return self.start(**plan.limits, arm=arm, record=record, notes=plan.notes)

    def keep(self, name: str | None = None, *, notes: str = "") -> Path:
        """Store the present results as a recording in the daemon's data folder, and return its path."""
        return Path(self._order("keep", record=name, notes=notes)["path"])

    def save_rig(self, path: Path | str | None = None) -> dict[str, tuple[Any, Any]]:
        """Write the changed settings into the daemon's rig file or a copy. Gives old and new values."""
        from scotopic.config.rig_saving import save_settings

        reply = self._ask("rig")
        if self.daemon.key or not reply["file"]:
            raise RefusedError("settings can be saved only on the daemon's machine, and not from a replay")
        if reply["lent"]:
            raise RefusedError("the bench is lent out, so its settings are not its own; wait until that ends")
        return save_settings(
            Path(reply["file"]), reply["rig"], reply["changed"], Path(path) if path else None
        )

    def _order(self, command: str, **arguments: Any) -> Json:
        return self._ask(command, _SLOW_COMMAND_S, **(self._lease | arguments))

    def _ask(self, command: str, reply_within_s: float = 0.0, **arguments: Any) -> Json:
        return self.daemon.ask({"command": command, **arguments}, self._timeout_s, reply_within_s)[0]
