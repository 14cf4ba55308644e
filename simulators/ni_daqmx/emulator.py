"""Serves an emulated card on loopback, from the scene process."""

from abc import abstractmethod
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from scotopic.drivers.vendor_package import import_vendor_package
from scotopic.simulators.emulator import Emulator

if TYPE_CHECKING:
    from scotopic.simulators.ni_daqmx.service import Call, DaqmxService


class CardEmulator(Emulator):
    """The card in the device's `simulated_card`. The faults `unplugged` and `hung` come with it."""

    @abstractmethod
    def channel_calls(self, service: "DaqmxService") -> Mapping[str, "Call"]:
        """The calls that add, read or write this device's channels, by their gRPC names."""

    def edges_s(self, pin: str, after_s: float, until_s: float) -> NDArray[np.float64]:
        """When the signal on a PFI pin rises. By default nothing is wired to any."""
        return np.empty(0)

    def serve(self, cleanup: ExitStack) -> None:
        import_vendor_package("nidaqmx", "nidaqmx[grpc]")
        grpc = import_vendor_package("grpc", "nidaqmx[grpc]")
        from scotopic.simulators.ni_daqmx.service import DaqmxService

        service = DaqmxService(self, self.edges_s)
        threads = ThreadPoolExecutor(8, "daqmx")
        cleanup.callback(threads.shutdown, wait=False, cancel_futures=True)
        handlers = [service.handler(self.channel_calls(service))]
        server = grpc.server(threads, handlers, options=[("grpc.so_reuseport", 0)])
        self.world.put(f"{self.name}-port", server.add_insecure_port("127.0.0.1:0"))
        server.start()
        cleanup.callback(lambda: server.stop(None).wait(5.0))

    def connect(self) -> Any:
        return f"127.0.0.1:{self.world.get(f'{self.name}-port')}"
