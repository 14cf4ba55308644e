"""Iterates over a daemon's published messages as numpy arrays."""

from __future__ import annotations

import threading
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Self

import zmq

from scotopic.client.connection import (
    DEFAULT_PORT,
    LOOPBACK,
    Daemon,
    NoDaemonError,
    PortOffset,
    Socket,
    new_socket,
)
from scotopic.client.wire import Message, decode, encode

_CONNECT_S = 5.0
_QUEUE_MESSAGES = {PortOffset.RAW: 32, PortOffset.RESULTS: 256}
_MAX_WAITING_EVENTS = 1000
# Raw frames have a socket of their own, so the last of them can trail the `end` event.
_TRAILING_S = 2.0


class Subscriber:
    """Messages whose topics start with one of `topics`, by default results and events.

    Each message says in `missed` how many of its topic did not arrive before it, and `self.missed` adds them
    up. With `latest_only`, a slow reader gets the newest message of each topic, and every event. Waiting
    longer than `timeout_s` raises `NoDaemonError`. The connection outlives a restart of the daemon.
    """

    def __init__(
        self,
        *topics: str,
        port: int = DEFAULT_PORT,
        host: str = LOOPBACK,
        key_file: Path | str | None = None,
        latest_only: bool = False,
        timeout_s: float = 60.0,
    ) -> None:
        self.missed: Counter[str] = Counter()
        self._topics = topics or ("result/", "event")
        self._timeout_s = timeout_s
        self._next_seq: dict[str, int] = {}
        self._sockets: list[Socket] = []
        self._seq_at_start: Mapping[str, int] | None = None
        self._held: Message | None = None
        self._newest: dict[object, Message] = {}
        self._arrival = threading.Condition()
        self._closing = False
        self._reader: threading.Thread | None = None
        self._ended_session: str | None = None
        self._daemon = daemon = Daemon.at(port, host, key_file)
        self._connect(daemon, PortOffset.RESULTS)
        if any("raw/".startswith(topic[:4]) for topic in self._topics):
            self._connect(daemon, PortOffset.RAW)
        if latest_only:
            self._reader = threading.Thread(target=self._keep_newest, daemon=True)
            self._reader.start()

    def _connect(self, daemon: Daemon, offset: PortOffset) -> None:
        socket = new_socket(zmq.SUB, daemon.key)
        self._sockets.append(socket)
        socket.rcvhwm = _QUEUE_MESSAGES[offset]
        for topic in (*self._topics, "event"):
            socket.subscribe(topic)
        # Return only once connected, so that a session started next is seen from its first frame.
        with socket.get_monitor_socket(zmq.EVENT_HANDSHAKE_SUCCEEDED) as monitor:
            socket.connect(daemon.address(offset))
            connected = monitor.poll(int(_CONNECT_S * 1000))
            socket.disable_monitor()
        if not connected:
            self.close()
            raise daemon.absent(_CONNECT_S)

    def receive(self, timeout_s: float | None = None) -> Message | None:
        """The next message, or None if there is none in time."""
        deadline_s = time.monotonic() + (self._timeout_s if timeout_s is None else timeout_s)
        while message := self._take(max(0.0, deadline_s - time.monotonic())):
            if message.topic.startswith(self._topics):
                return message
        return None

    def __iter__(self) -> Iterator[Message]:
        while True:
            yield self._required(self.receive())

    def session(self, session: str | None = None) -> Iterator[Message]:
        """The messages of one session, by default the next one heard of, until it ends.

        Afterwards `missed` also counts messages that went missing at the very end.
        """
        while True:
            message = self._next_of(session)
            header = message.header
            if header["session"] in (None, self._ended_session):
                continue
            session = session or header["session"]
            if header["session"] != session:
                continue
            if message.topic == "event" and header["type"] == "end":
                self._ended_session = session
                break
            if message.topic.startswith(self._topics):
                yield message
        yield from self._trailing(session, header["next_seq"])
        if "event".startswith(self._topics):
            yield message

    def _trailing(self, session: str, next_seq: Mapping[str, int]) -> Iterator[Message]:
        """The raw frames that are still on their way at the end. What never comes is counted."""
        owed = {topic: seq for topic, seq in next_seq.items() if topic.startswith(self._topics)}
        while any(
            topic.startswith("raw/") and self._expected(topic, seq) < seq for topic, seq in owed.items()
        ):
            message = self._take(_TRAILING_S, raw_only=True)
            if message is None:
                break
            if message.header["session"] == session:
                yield message
            elif message.header["seq"] >= owed.get(message.topic, 0):
                self._held = message
                break
        for topic, seq in owed.items():
            if (unseen := seq - self._expected(topic, seq)) > 0:
                self.missed[topic] += unseen
                self._next_seq[topic] = seq

    def _expected(self, topic: str, otherwise: int) -> int:
        """The next `seq` of a topic, going by its last message or else by the last session's start."""
        at_start = otherwise if self._seq_at_start is None else self._seq_at_start.get(topic, 0)
        return self._next_seq.get(topic, at_start)

    def _next_of(self, session: str | None) -> Message:
        """A reader that fell behind may have lost the `end` event too, so a silence is looked into."""
        deadline_s = time.monotonic() + self._timeout_s
        while (left_s := deadline_s - time.monotonic()) > 0:
            if message := self._take(min(left_s, _TRAILING_S)):
                return message
            request = {"command": "events", "first_seq": self._next_seq.get("event", 0)}
            for header in self._daemon.ask(request, self._timeout_s)[0]["events"]:
                if header["type"] == "end" and header["session"] == session:
                    return decode(encode(Message("event", header)))
        return self._required(None)

    def _required(self, message: Message | None) -> Message:
        if message is None:
            raise NoDaemonError(f"no message on {', '.join(self._topics)} for {self._timeout_s:g} s")
        return message

    def _take(self, timeout_s: float, *, raw_only: bool = False) -> Message | None:
        if self._held:
            held, self._held = self._held, None
            return held
        message = self._pop_newest(timeout_s, raw_only) if self._reader else self._read(timeout_s, raw_only)
        if message is None:
            return None
        seq = message.header["seq"]
        if message.topic == "event" and message.header["type"] == "start":
            self._seq_at_start = {**message.header["next_seq"], "event": seq}
        missed = max(0, seq - self._expected(message.topic, seq))
        self._next_seq[message.topic] = seq + 1
        if missed:
            self.missed[message.topic] += missed
        return replace(message, missed=missed)

    def _pop_newest(self, timeout_s: float, raw_only: bool) -> Message | None:
        def slots() -> list[object]:
            return [slot for slot in self._newest if not raw_only or str(slot).startswith("raw/")]

        with self._arrival:
            waiting = self._arrival.wait_for(slots, timeout_s)
            return self._newest.pop(waiting[0]) if waiting else None

    def _read(self, timeout_s: float, raw_only: bool = False) -> Message | None:
        poller = zmq.Poller()
        for socket in self._sockets[-1:] if raw_only else self._sockets:
            poller.register(socket, zmq.POLLIN)
        for socket, _ in poller.poll(int(timeout_s * 1000)):
            return decode([frame.buffer for frame in socket.recv_multipart(copy=False)])
        return None

    def _keep_newest(self) -> None:
        # ZeroMQ drops the newest messages when a queue is full, so the queues must never fill.
        while not self._closing:
            if message := self._read(0.1):
                is_event = message.topic == "event"
                slot = message.header["seq"] % _MAX_WAITING_EVENTS if is_event else message.topic
                with self._arrival:
                    self._newest[slot] = message
                    self._arrival.notify()

    def close(self) -> None:
        self._closing = True
        if self._reader:
            self._reader.join(_CONNECT_S)
        for socket in self._sockets:
            socket.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()
