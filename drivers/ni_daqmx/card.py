"""Reaches an NI-DAQmx card, on this machine or behind NI's gRPC Device Server."""

import platform
import re
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import Any

from scotopic.config.errors import DeviceError
from scotopic.config.frames import Meta
from scotopic.config.ni_daqmx import NiCardSettings
from scotopic.drivers.ni_daqmx.errors import PLUG_ADVICE, daq_errors, import_nidaqmx
from scotopic.drivers.traffic import traced, traffic
from scotopic.drivers.vendor_package import import_vendor_package


class Card:
    """An open card and its tasks. Use it inside `daq_errors`. `link` is an emulator's gRPC address."""

    def __init__(self, settings: NiCardSettings, link: str | None = None) -> None:
        self.name = settings.device_name
        self._nidaqmx = import_nidaqmx()
        with ExitStack() as resources:
            self._grpc_options = _grpc_options(link or settings.grpc_address, resources)
            self._system = _system(self._grpc_options)
            self.identity = self.identify()
            self.device: Any = self._system.devices[self.name]
            """The `nidaqmx.system.Device`, whose properties ask the card for its limits."""
            self._resources = resources.pop_all()

    def close(self) -> None:
        """Clear every task, which stops it. A card that cannot be reached is let go in silence."""
        with suppress(DeviceError), daq_errors("close the DAQ"):
            self._resources.close()

    def identify(self) -> Meta:
        """Ask anew, so that this raises once the card has gone."""
        names = self._system.devices.device_names
        traffic.debug("-> device_names = %r", names)
        if self.name.lower() not in map(str.lower, names):
            raise DeviceError(
                f"there is no DAQ called {self.name}; found {', '.join(names) or 'none'}", PLUG_ADVICE
            )
        device = self._system.devices[self.name]
        return {
            "model": device.product_type,
            "serial_number": f"{device.serial_num:08X}",
            "device_name": self.name,
            "driver_version": ".".join(map(str, self._system.driver_version)),
        }

    def task(self, purpose: str = "") -> Any:
        """A new `nidaqmx.Task`, which lasts until `close`. Each of a card's tasks has its own `purpose`."""
        name = re.sub(r"[^A-Za-z0-9]", "-", f"scotopic {platform.node()} {self.name} {purpose}".strip())
        if self._grpc_options:
            # A server keeps the task of a killed client running. Its name leads us to it, to clear it.
            traced(self._nidaqmx.Task)(name, grpc_options=self._grpc_options).close()
        task = traced(self._nidaqmx.Task)(name, grpc_options=self._grpc_options)
        self._resources.callback(traced(task.close))
        return task

    def require(self, part: str, offered: Sequence[str], key: str) -> str:
        """The full name of a channel or terminal such as `ai0` or `PFI8`, which the setting `key` chose."""
        traffic.debug("-> %s among %r", part, offered)
        for name in offered:
            if name.lower().lstrip("/") == f"{self.name}/{part}".lower():
                return name
        family = part.rstrip("0123456789").lower()
        others = [name.lstrip("/").partition("/")[2] for name in offered]
        others = [name for name in others if name.rstrip("0123456789").lower() == family]
        raise DeviceError(
            f"the {self.identity['model']} has no {part}",
            f"Set {key} to one of {others[0]} to {others[-1]}." if others else "Use another card.",
        )


def list_cards(link: str | None = None) -> list[str]:
    """A line for each card, for a driver's `discover`."""
    with daq_errors("list DAQs"), ExitStack() as resources:
        system = _system(_grpc_options(link, resources))
        return [f"{device.product_type} as {device.name}" for device in system.devices]


def _grpc_options(address: str | None, resources: ExitStack) -> Any:
    if not address:
        return None
    import_vendor_package("grpc", "nidaqmx[grpc]")
    from scotopic.drivers.ni_daqmx.grpc_channel import open_channel

    return import_nidaqmx().GrpcSessionOptions(resources.enter_context(open_channel(address)), "")


def _system(grpc_options: Any) -> Any:
    from nidaqmx.system import System

    return System.remote(grpc_options) if grpc_options else System.local()
