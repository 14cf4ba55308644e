"""The acquisition process's side of a guardian: calls to its device, and the lease."""

import json
from collections.abc import Callable
from functools import partial
from typing import Any

import zmq

from scotopic.client.connection import new_socket
from scotopic.client.header import encode_header
from scotopic.config.errors import DeviceError
from scotopic.config.settings import DeviceSettings

_REPLY_S = 10.0


class GuardianProxy:
    """Looks like the guarded driver. Only the device thread uses it."""

    def __init__(self, name: str, settings: DeviceSettings, address: str, token: str) -> None:
        self.settings = settings
        self._name = name
        self._token = token
        self._socket = new_socket(zmq.REQ)
        self._socket.req_relaxed = self._socket.req_correlate = True
        self._socket.connect(address)

    def open(self) -> None:
        """The device is open already, but may have missed changes while no acquisition process ran."""
        self.configure(self.settings)

    def close(self) -> None:
        self._socket.close()

    def configure(self, settings: DeviceSettings) -> None:
        self._call("configure", settings.model_dump(mode="json"))
        self.settings = settings

    def __getattr__(self, method: str) -> Callable[..., Any]:
        return partial(self._call, method)

    def _call(self, method: str, /, *arguments: Any, **keywords: Any) -> Any:
        call = {"token": self._token, "method": method, "arguments": arguments, "keywords": keywords}
        self._socket.send(encode_header(call))
        if not self._socket.poll(int(_REPLY_S * 1000)):
            problem = f"did not finish {method} within {_REPLY_S:g} s"
            raise DeviceError(problem, "Switch it off and on, then start again.", self._name)
        reply = json.loads(self._socket.recv())
        if fault := reply.get("fault"):
            raise DeviceError(fault["problem"], fault["advice"], self._name)
        return reply["result"]


class Lease:
    """Tells a guardian that the acquisition process is alive."""

    def __init__(self, address: str, token: str) -> None:
        self._renewal = encode_header({"token": token})
        self._socket = new_socket(zmq.DEALER)
        self._socket.sndhwm = 100
        self._socket.connect(address)

    def close(self) -> None:
        self._socket.close()

    def renew(self) -> None:
        if self._socket.poll(0, zmq.POLLOUT):
            self._socket.send(self._renewal)
