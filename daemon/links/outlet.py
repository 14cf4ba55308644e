"""Publishing to outside subscribers, none of whom can hold up the daemon or take much of its memory."""

from collections.abc import Mapping, Sequence
from typing import Any

import zmq

from scotopic.client.connection import PortOffset, new_socket
from scotopic.config.rig import Rig
from scotopic.daemon.links.network import Network

_FEWEST_BLOCKS, _MOST_BLOCKS = 4, 64
_RESULTS_PER_BLOCK = 4
# A result's outputs come in one burst, and up to half of a queue may be taken by messages already sent.
_FEWEST_RESULTS_PER_PIPELINE = 20
_MAX_SUBSCRIPTION_BYTES = 1024
_LINGER_MS = 1000


def queue_limit(rig: Rig, offset: PortOffset) -> int:
    """ZeroMQ counts messages, not bytes, so a subscriber's limit follows from the size of a raw block."""
    fitting = int(rig.daemon.subscriber_queue_mb * 1e6 // rig.sequence.raw_block_bytes(rig))
    blocks = max(_FEWEST_BLOCKS, min(fitting, _MOST_BLOCKS))
    if offset is PortOffset.RAW:
        return blocks
    return max(_RESULTS_PER_BLOCK * blocks, _FEWEST_RESULTS_PER_PIPELINE * (len(rig.pipelines) + 1))


class Outlet:
    def __init__(
        self, network: Network, offset: PortOffset, queue_messages: int, next_seq: Mapping[str, int]
    ) -> None:
        self.next_seq = dict(next_seq)
        self._prefixes: set[bytes] = set()
        self.socket = new_socket(zmq.XPUB)
        # Never change this once bound. In libzmq 4.3.5 a lower limit can leave a connection full for ever,
        # and any change while a subscriber leaves can crash the process.
        self.socket.sndhwm = queue_messages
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
        elif notice.startswith(b"\x00"):
            self._prefixes.discard(notice[1:])

    def is_wanted(self, topic: str) -> bool:
        return topic.encode().startswith(tuple(self._prefixes))

    def publish(self, parts: Sequence[Any]) -> None:
        self.socket.send_multipart(parts, copy=False)
