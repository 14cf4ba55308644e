"""What the settings of every device on an NI-DAQmx card have in common."""

from typing import Literal

from pydantic import Field

from scotopic.config.settings import DeviceSettings

CardName = Literal["USB-6001", "USB-6229", "PCIe-6321", "USB-6343", "USB-6363", "USB-6366"]


class NiCardSettings(DeviceSettings):
    """Where to find the card. Its limits come from the card itself."""

    device_name: str = Field("Dev1", pattern=r"^[A-Za-z0-9_-]{1,64}$")
    """The name that NI MAX shows."""
    grpc_address: str | None = Field(None, pattern=r"^[A-Za-z0-9.:\[\]-]{1,253}:[0-9]{1,5}$")
    """HOST:PORT of NI's gRPC Device Server. Leave it out for a DAQ on this machine."""
    simulated_card: CardName = "USB-6343"
    """The card that a simulated rig emulates. A real rig takes whichever card has `device_name`."""

    def hardware_id(self) -> str:
        """Several drivers can reach one card."""
        return repr(["ni-daqmx", self.device_name.lower(), self.grpc_address])
