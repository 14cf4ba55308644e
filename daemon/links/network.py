"""Binds the daemon's sockets: plain on loopback, and with CURVE on any other address."""

from __future__ import annotations

import sys
import threading
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any
from uuid import uuid4

import zmq

from scotopic.client.connection import LOOPBACK, PortOffset
from scotopic.daemon.links.fault import Fault
from scotopic.daemon.storage.keys import KeyRing

if TYPE_CHECKING:
    from zmq.auth.base import Authenticator

_ROLES_BY_DOMAIN = {"clients": ("watch", "control"), "workers": ("worker",)}


@dataclass(frozen=True)
class Network:
    port: int
    listen: str | None = None
    """A further address of this machine, for other hosts."""
    remote_workers: bool = False

    def bind_public(self, socket: zmq.Socket[Any], offset: PortOffset, domain: str = "clients") -> None:
        _refuse_unversioned_peers(socket)
        self._bind(socket, LOOPBACK, offset)
        if self.listen:
            # A listener keeps the options that were set when it was bound, so loopback stays plain.
            socket.curve_secretkey = KeyRing().server_secret()
            socket.curve_server = True
            socket.zap_domain = domain.encode()
            _authenticator()
            self._bind(socket, self.listen, offset)

    def bind_internal(self, socket: zmq.Socket[Any], worker_offset: PortOffset | None = None) -> str:
        """Bind a free local address and return it. Remote workers come in at `worker_offset`."""
        _refuse_unversioned_peers(socket)
        # Linux's abstract sockets leave no file behind, and cost a third less than TCP for each byte.
        socket.bind(f"ipc://@scotopic-{uuid4()}" if sys.platform == "linux" else f"tcp://{LOOPBACK}:*")
        address = socket.getsockopt_string(zmq.LAST_ENDPOINT)
        if self.remote_workers and worker_offset is not None:
            self.bind_public(socket, worker_offset, "workers")
        return address

    def _bind(self, socket: zmq.Socket[Any], host: str, offset: PortOffset) -> None:
        try:
            socket.bind(f"tcp://{host}:{self.port + offset}")
        except zmq.ZMQError as error:
            advice = (
                "Stop the program that holds it, perhaps another daemon, or choose another --port."
                if error.errno == zmq.EADDRINUSE
                else "Check --port, and that --listen is an address of this machine."
            )
            problem = f"cannot listen on {host}:{self.port + offset} ({zmq.strerror(error.errno or 0)})"
            raise Fault("network", problem, advice) from error


def peer_key(frame: zmq.Frame) -> str | None:
    """The public key of a frame's sender. Only the loopback listener lets in a peer with none."""
    try:
        user = str(frame.get("User-Id"))
    except zmq.ZMQError:
        return None
    return None if user in ("", "anonymous") else user


def is_revoked(key: str | None) -> bool:
    return key is not None and KeyRing().role_of(key) is None


def _refuse_unversioned_peers(socket: zmq.Socket[Any]) -> None:
    # Without a ZAP domain libzmq reads any bytes as ZMTP 1.0, even a web page's POST to localhost.
    socket.zap_domain = b"loopback"


class _KeyCheck:
    def callback(self, domain: str, key: bytes) -> bool:
        return KeyRing().role_of(key.decode()) in _ROLES_BY_DOMAIN[domain]


@cache
def _authenticator() -> Authenticator:
    """pyzmq's own thread for this hangs on Windows, whose default event loop cannot watch a socket."""
    import asyncio

    from zmq.auth.base import Authenticator

    authenticator = Authenticator(zmq.Context.instance())
    authenticator.start()
    for domain in _ROLES_BY_DOMAIN:
        authenticator.configure_curve_callback(domain, _KeyCheck())

    async def answer() -> None:
        with suppress(zmq.ContextTerminated):
            while True:
                await authenticator.handle_zap_message(authenticator.zap_socket.recv_multipart())
        # After any other error the socket stays open, because without it libzmq lets every key in.
        authenticator.stop()

    threading.Thread(target=asyncio.run, args=(answer(),), daemon=True).start()
    return authenticator


def flush_closed_sockets(timeout_s: float) -> None:
    """Let lingering messages go out. Nothing in this process can use ZeroMQ afterwards."""
    # Terminating waits for every socket to close, and a stuck thread may hold one for ever.
    flushing = threading.Thread(target=zmq.Context.instance().term, daemon=True)
    flushing.start()
    flushing.join(timeout_s)
