"""Ordered delivery to workers and the recorder, through one queue each that is bounded in bytes.

A reader says hello, then reports how many bytes it has finished with. So the feed knows what waits for each
reader, and drops a message itself, with a count, where ZeroMQ would drop it silently or block.
"""

import json
import struct
import time
from collections import Counter, deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import zmq

from scotopic.client.connection import ClientKey, PortOffset, new_socket
from scotopic.client.stream import SESSION_END
from scotopic.client.wire import Message, encode
from scotopic.config.errors import ScotopicError
from scotopic.daemon.links.network import Network

_STAMP = struct.Struct("<d")
_JOIN_S = 10.0
_REPORT_EVERY_S = 0.002


def _size_bytes(parts: Sequence[Any]) -> int:
    return sum(map(len, parts))


@dataclass
class _Reader:
    token: str
    wants_bulk: bool
    sent_bytes: int = 0
    finished_bytes: int = 0

    @property
    def queued_bytes(self) -> int:
        return self.sent_bytes - self.finished_bytes


class Feed:
    def __init__(self, network: Network, worker_offset: PortOffset | None, queue_bytes: int) -> None:
        self.socket = new_socket(zmq.ROUTER)
        self.socket.sndhwm = 0
        self.socket.router_mandatory = True
        self.socket.maxmsgsize = 4096
        self.address = network.bind_internal(self.socket, worker_offset)
        self.preamble: dict[str, Sequence[Any]] = {}
        """What a reader that joins part-way through a session gets first."""
        self.sent: dict[str, Counter[str]] = {}
        """By reader's token and topic, the frames handed over in this session."""
        self.unreachable: list[str] = []
        self._queue_bytes = queue_bytes
        self._readers: dict[bytes, _Reader] = {}
        self._admitted: set[str] = set()

    def read_report(self) -> None:
        """Call when the socket is readable."""
        identity, *frames = self.socket.recv_multipart()
        # What comes from a remote worker must not be able to end the session.
        with suppress(ValueError, LookupError, TypeError, RecursionError):
            report = json.loads(frames[0])
            if identity in self._readers:
                self._readers[identity].finished_bytes = int(report["finished_bytes"])
            elif report["token"] in self._admitted:
                self._welcome(identity, _Reader(report["token"], report["wants_bulk"]))

    def admit(self, token: str) -> None:
        """Let a reader join, once."""
        self._admitted.add(token)

    def _welcome(self, identity: bytes, reader: _Reader) -> None:
        self._admitted.remove(reader.token)
        self.forget(reader.token)
        with suppress(zmq.ZMQError):
            self.socket.send_multipart([identity, b"welcome"])
            self._readers[identity] = reader
            for parts in self.preamble.values():
                self._send(identity, parts, 0.0)

    def offer(self, parts: Sequence[Any], frames: int, stamp_s: float, *, may_drop: bool = True) -> None:
        """Send bulk data to each reader that has room. An empty queue takes a message of any size."""
        size_bytes, topic = _size_bytes(parts), bytes(parts[0]).decode()
        for identity, reader in list(self._readers.items()):
            fits = not reader.queued_bytes or reader.queued_bytes + size_bytes <= self._queue_bytes
            if reader.wants_bulk and (fits or not may_drop) and self._send(identity, parts, stamp_s):
                self.sent.setdefault(reader.token, Counter())[topic] += frames

    def announce(self, parts: Sequence[Any]) -> None:
        """Send what no reader may miss, whatever its backlog."""
        for identity in list(self._readers):
            self._send(identity, parts, 0.0)

    def begin(self) -> None:
        self.sent = {}
        self.unreachable = []

    def end(self) -> None:
        """Close the stream. Readers join anew for each session, so nothing can leak into the next."""
        self.announce(encode(Message(SESSION_END, {})))
        self._readers.clear()
        self.preamble.clear()

    def forget(self, token: str) -> None:
        self._readers = {key: reader for key, reader in self._readers.items() if reader.token != token}

    def queued_bytes(self) -> dict[str, int]:
        return {reader.token: reader.queued_bytes for reader in self._readers.values()}

    def _send(self, identity: bytes, parts: Sequence[Any], stamp_s: float) -> bool:
        try:
            self.socket.send_multipart([identity, _STAMP.pack(stamp_s), *parts], copy=False)
        except zmq.ZMQError as error:
            if error.errno != zmq.EHOSTUNREACH:
                raise
            if reader := self._readers.pop(identity, None):
                self.unreachable.append(reader.token)
            return False
        self._readers[identity].sent_bytes += _size_bytes(parts)
        return True


@dataclass(frozen=True)
class Delivery:
    parts: Sequence[Any]
    stamp_s: float
    """When its data came into the daemon, by the daemon's clock."""

    @property
    def topic(self) -> str:
        return bytes(self.parts[0]).decode()


class FeedReader:
    """One session's connection to a feed. The constructor returns once the feed knows of it."""

    def __init__(
        self, address: str, token: str, key: ClientKey | None = None, *, wants_bulk: bool = True
    ) -> None:
        self.backlog: deque[Delivery] = deque()
        self._finished_bytes = self._reported_bytes = 0
        self._report_due_s = 0.0
        self.socket = new_socket(zmq.DEALER, key)
        self.socket.rcvhwm = self.socket.sndhwm = 0
        # A new connection would hide whatever was lost with the old one.
        self.socket.reconnect_ivl = -1
        self.socket.connect(address)
        self._report({"token": token, "wants_bulk": wants_bulk})
        if not self.socket.poll(int(_JOIN_S * 1000)):
            self.socket.close()
            raise ScotopicError(f"no answer from {address} within {_JOIN_S:g} s; check the firewall")
        self.socket.recv()

    def pull(self) -> None:
        """Move everything that has arrived into the backlog."""
        while self.socket.poll(0):
            stamp, *parts = (frame.buffer for frame in self.socket.recv_multipart(copy=False))
            self.backlog.append(Delivery(parts, _STAMP.unpack(stamp)[0]))

    def cut_short(self) -> None:
        """End the stream after what has arrived, because its source has died."""
        self.pull()
        self.backlog.append(Delivery(encode(Message(SESSION_END, {})), 0.0))

    def finish(self, delivery: Delivery) -> None:
        self._finished_bytes += _size_bytes(delivery.parts)

    def report_progress(self) -> None:
        """Call often. A report wakes the sender, so a flood of blocks shares one."""
        if self._finished_bytes > self._reported_bytes and time.monotonic() >= self._report_due_s:
            self._reported_bytes, self._report_due_s = (
                self._finished_bytes,
                time.monotonic() + _REPORT_EVERY_S,
            )
            self._report({"finished_bytes": self._finished_bytes})

    def _report(self, report: dict[str, Any]) -> None:
        if self.socket.poll(0, zmq.POLLOUT):
            self.socket.send(json.dumps(report).encode())
