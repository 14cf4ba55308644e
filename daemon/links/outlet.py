"""Publishing to outside subscribers, none of whom can hold up the daemon or take much of its memory."""

from collections.abc import Mapping, Sequence
from typing import Any

import zmq

from scotopic.client.connection import PortOffset, new_socket
from scotopic.daemon.links.network import Network

_MAX_QUEUED_MESSAGES = {PortOffset.RAW: 64, PortOffset.RESULTS: 256}
# A result's outputs come in one burst, and up to half of a queue may be taken by messages already sent.
_MESSAGES_PER_TOPIC = 4
_FIRST_LIMITS = {PortOffset.RAW: _MESSAGES_PER_TOPIC, PortOffset.RESULTS: 32}
_MAX_SUBSCRIPTION_BYTES = 1024
_LINGER_MS = 1000


class Outlet:
    def __init__(
        self, network: Network, offset: PortOffset, queue_bytes: int, next_seq: Mapping[str, int]
    ) -> None:
        self.next_seq = dict(next_seq)
        self._queue_bytes = queue_bytes
        self._most_messages = _MAX_QUEUED_MESSAGES[offset]
        self._largest_bytes = 0
        self._topics: set[bytes] = set()
        self._prefixes: set[bytes] = set()
        self.socket = new_socket(zmq.XPUB)
        self.socket.sndhwm = self._limit = _FIRST_LIMITS[offset]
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
            # A new connection starts from the limit that the socket was bound with.
            self.socket.sndhwm = self._limit
        elif notice.startswith(b"\x00"):
            self._prefixes.discard(notice[1:])

    def is_wanted(self, topic: str) -> bool:
        return topic.encode().startswith(tuple(self._prefixes))

    def publish(self, parts: Sequence[Any]) -> None:
        if len(parts[2]):
            self._make_room(bytes(parts[0]), sum(map(len, parts)))
        self.socket.send_multipart(parts, copy=False)

    def _make_room(self, topic: bytes, size_bytes: int) -> None:
        """ZeroMQ counts messages, not bytes, so the limit follows from the sizes that are seen.

        It only ever rises. libzmq hears of progress once every half limit, so a lower limit can leave a
        connection full for ever.
        """
        self._topics.add(topic)
        self._largest_bytes = max(self._largest_bytes, size_bytes)
        fitting = min(self._queue_bytes // self._largest_bytes, self._most_messages)
        if (limit := max(fitting, _MESSAGES_PER_TOPIC * len(self._topics))) > self._limit:
            self.socket.sndhwm = self._limit = limit
