"""Where a daemon is, and how to prove who is calling."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path

import zmq

from scotopic.config.errors import ScotopicError

LOOPBACK = "127.0.0.1"
DEFAULT_PORT = 5550
KEY_FORMAT_VERSION = 1

Socket = zmq.Socket[bytes]


class PortOffset(IntEnum):
    CONTROL = 0
    RESULTS = 1
    RAW = 2
    CONSOLE = 3
    WORKER_BUS = 4
    WORKER_RAW = 5
    WORKER_RESULTS = 6


class NoDaemonError(ScotopicError, TimeoutError):
    """Nothing came from the daemon in time."""


@dataclass(frozen=True)
class ClientKey:
    """A CURVE key pair from `scotopic keys`, with the daemon's public key. All are Z85 text."""

    public: str
    secret: str = field(repr=False)
    server: str

    @classmethod
    def read(cls, path: Path) -> ClientKey:
        try:
            stored = json.loads(path.read_bytes())
            key = cls(stored["public"], stored["secret"], stored["server"])
            if stored["version"] == KEY_FORMAT_VERSION and {len(part) for part in vars(key).values()} == {40}:
                return key
        except (ValueError, LookupError, TypeError):
            pass
        raise ScotopicError(f"{path} is not a Scotopic key file; make one with `scotopic keys NAME`")


@dataclass(frozen=True)
class Daemon:
    """The address of a daemon. `key` is needed for any host but this machine's loopback."""

    port: int = DEFAULT_PORT
    host: str = LOOPBACK
    key: ClientKey | None = None

    @classmethod
    def at(cls, port: int, host: str, key_file: Path | str | None) -> Daemon:
        if key_file is None and host not in (LOOPBACK, "localhost"):
            raise ScotopicError(
                f"a daemon on {host} needs a key file; make one there with `scotopic keys NAME`"
            )
        return cls(port, host, ClientKey.read(Path(key_file)) if key_file else None)

    def address(self, offset: PortOffset) -> str:
        return f"tcp://{self.host}:{self.port + offset}"

    def absent(self, waited_s: float) -> NoDaemonError:
        advice = "check its --listen address and that the key is not revoked" if self.key else "check --port"
        return NoDaemonError(
            f"no daemon answered at {self.host}:{self.port} within {waited_s:g} s; "
            f"start one with `scotopic serve RIG`, or {advice}"
        )


def new_socket(kind: int, key: ClientKey | None = None) -> Socket:
    """A socket that never holds up its process's exit, encrypted if there is a key."""
    socket: Socket = zmq.Context.instance().socket(kind)
    socket.linger = 0
    if key:
        socket.curve_publickey = key.public.encode()
        socket.curve_secretkey = key.secret.encode()
        socket.curve_serverkey = key.server.encode()
    return socket
