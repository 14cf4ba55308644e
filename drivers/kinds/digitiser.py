"""A digitiser of the single-pixel detector, such as a DAQ card."""

from abc import abstractmethod
from typing import ClassVar, TypeVar

import numpy as np
from numpy.typing import NDArray

from scotopic.config.errors import DeviceError
from scotopic.config.frames import Meta
from scotopic.config.single_pixel.kinds import DigitiserCapabilities, DigitiserSettings
from scotopic.drivers.kinds.device import Device

SettingsT = TypeVar("SettingsT", bound=DigitiserSettings)


class SamplesLostError(DeviceError):
    """A buffer overflowed. The next `start` works as usual."""


class Digitiser(Device[SettingsT]):
    """Samples the detector and the projector's marker on one clock, without a gap.

    A counter gives the counts since the sample before, and declares `DigitiserCapabilities.of_counter`.
    A call takes 10 s at most.
    """

    saturation_advice: ClassVar[str] = (
        "Turn its gain switch down and set daq.gain_db to match, or dim the light."
    )

    @property
    def rate_hz(self) -> float:
        """The rate after the device has rounded it."""
        return self.settings.rate_hz

    @property
    def capabilities(self) -> DigitiserCapabilities:
        """Override this if the open device tells more than its settings could declare."""
        return self.settings.capabilities

    @property
    def highest_level(self) -> float:
        """Where the detector or this unit clips, in the capabilities' `level_unit`."""
        return min(self.settings.highest_level, self.capabilities.full_scale - self.capabilities.step)

    def configure(self, settings: SettingsT) -> None:
        """Override this unless `start` applies the rate."""
        self.settings = settings

    def readback(self) -> Meta:
        return {"rate_hz": self.rate_hz, "gain_db": self.settings.gain_db}

    @abstractmethod
    def start(self) -> None:
        """Begin sampling afresh, dropping whatever was not read."""

    @abstractmethod
    def read(self, count: int) -> NDArray[np.float64]:
        """Wait for the next (2, count) samples, or raise `SamplesLostError`.

        Row 0 is the detector, which rises with light. Row 1 is the marker, in volts or as 0 and 1.
        """

    @abstractmethod
    def make_safe(self) -> None:
        """Stop sampling."""
