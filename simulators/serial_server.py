"""Serves an emulated serial port on loopback TCP, for pyserial's `socket://` and VISA's `SOCKET`."""

import select
import socket
import threading
from abc import abstractmethod
from contextlib import ExitStack, suppress
from typing import Any, ClassVar

from scotopic.simulators.emulator import Emulator

_IDLE_TICK_S = 0.05
_BUSY_TICK_S = 0.005


class SerialEmulator(Emulator):
    """A device that speaks bytes to one host at a time. Its own fields live in the scene process."""

    faults: ClassVar[tuple[str, ...]] = ("unplugged", "silent", "garbled")

    @abstractmethod
    def receive(self, data: bytes) -> bytes:
        """Take bytes from the host, cut anywhere, and return what the device sends at once."""

    def tick(self) -> bytes:
        """Advance with the clock, connected or not, and return what the device sends unasked."""
        return b""

    def connect(self) -> Any:
        return f"socket://127.0.0.1:{self.world.get(f'{self.name}-port')}"

    def serve(self, cleanup: ExitStack) -> None:
        listener = cleanup.enter_context(socket.create_server(("127.0.0.1", 0)))
        self.world.put(f"{self.name}-port", listener.getsockname()[1])
        stop = threading.Event()
        thread = threading.Thread(target=self._run, args=(listener, stop), daemon=True)
        thread.start()
        cleanup.callback(thread.join, 5.0)
        cleanup.callback(stop.set)

    def _run(self, listener: socket.socket, stop: threading.Event) -> None:
        host: socket.socket | None = None
        while not stop.is_set():
            tick_s = _IDLE_TICK_S if self.is_safe() else _BUSY_TICK_S
            readable, _, _ = select.select([listener, host] if host else [listener], [], [], tick_s)
            unasked = self.tick()
            if host and not self._exchange(host, host in readable, unasked):
                host.close()
                host = None
            # A host that has just spoken may have hung up since, so a caller waits for the next turn.
            if listener in readable and host not in readable:
                caller, _ = listener.accept()
                if host or self.has_fault("unplugged"):
                    caller.close()
                else:
                    host = caller
                    host.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    host.settimeout(1.0)
        if host:
            host.close()

    def _exchange(self, host: socket.socket, has_input: bool, reply: bytes) -> bool:
        """False once the connection is over."""
        if self.has_fault("unplugged"):
            return False
        with suppress(OSError):
            if has_input:
                data = host.recv(4096)
                if not data:
                    return False
                reply += self.receive(data)
            if reply and not self.has_fault("silent"):
                reply = bytes(byte ^ 0xD5 for byte in reply) if self.has_fault("garbled") else reply
                # Two writes, because a real port splits replies across reads.
                host.sendall(reply[: len(reply) // 2])
                host.sendall(reply[len(reply) // 2 :])
            return True
        return False
