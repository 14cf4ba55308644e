"""Publishing to outside subscribers, none of whom can hold up the daemon or take much of its memory."""

from collections.abc import Mapping, Sequence
from typing import Any

import zmq

from scotopic.client.connection import PortOffset, new_socket
from scotopic.daemon.links.network import Network

_MAX_QUEUED_MESSAGES = 4096
_MAX_SUBSCRIPTION_BYTES = 1024
_LINGER_MS = 1000


class Outlet:
    def __init__(
        self, network: Network, offset: PortOffset, queue_bytes: int, next_seq: Mapping[str, int]
    ) -> None:
        self.next_seq = dict(next_seq)
        self._queue_bytes = queue_bytes
        self._largest_bytes: dict[bytes, int] = {}
        self._prefixes: set[bytes] = set()
        self.socket = new_socket(zmq.XPUB)
        self.socket.xpub_verbose = True
        self.socket.maxmsgsize = _MAX_SUBSCRIPTION_BYTES
        self.socket.linger = _LINGER_MS
        network.bind_public(self.socket, offset)

    def take_seq(self, topic: str) -> int:
        seq = self.next_seq.get(topic, 0)
        self.next_seq[topic] = seq + 1
        return seq

    def read_subscriptions(self) -> None:
        """Call when the socket is readable."""
        notice = self.socket.recv()
        if notice.startswith(b"\x01"):
            self._prefixes.add(notice[1:])
            self._limit_queues()
        elif notice.startswith(b"\x00"):
            self._prefixes.discard(notice[1:])

    def is_wanted(self, topic: str) -> bool:
        return topic.encode().startswith(tuple(self._prefixes))

    def publish(self, parts: Sequence[Any]) -> None:
        topic, size_bytes = bytes(parts[0]), sum(map(len, parts))
        if size_bytes > self._largest_bytes.get(topic, 0):
            self._largest_bytes[topic] = size_bytes
            self._limit_queues()
        self.socket.send_multipart(parts, copy=False)

    def _limit_queues(self) -> None:
        # ZeroMQ counts messages, not bytes, and a new connection starts from the limit it was bound with.
        # Two of each topic always fit, because a result's outputs are sent in one burst.
        fitting = self._queue_bytes // max(self._largest_bytes.values(), default=1)
        self.socket.sndhwm = max(min(fitting, _MAX_QUEUED_MESSAGES), 2 * len(self._largest_bytes), 2)
