"""A projector of binary patterns, such as a DMD."""

from abc import abstractmethod
from collections.abc import Callable
from typing import ClassVar, TypeVar

import numpy as np
from numpy.typing import NDArray

from scotopic.config.frames import Meta
from scotopic.config.single_pixel.kinds import ProjectorSettings
from scotopic.drivers.kinds.device import Device

SettingsT = TypeVar("SettingsT", bound=ProjectorSettings)

LONGEST_START_LATENCY_S = 1.0


class Projector(Device[SettingsT]):
    """Runs through its memory on its own clock. Its marker is high, and light passes, only in exposures.

    A call, or a step between two reports of progress, takes 10 s at most.
    """

    marker_advice: ClassVar[str] = "Check the marker's wire and ground, or raise dmd.dark_us."
    """What to try when the digitiser does not see the marker's pulses."""

    def configure(self, settings: SettingsT) -> None:
        """The exposure, the darkness and the region take effect with the next `load`."""
        self.settings = settings

    def readback(self) -> Meta:
        return self.settings.model_dump(include=ProjectorSettings.model_fields.keys() - {"driver"})

    @abstractmethod
    def load(self, masks: NDArray[np.uint8], progress: Callable[[float], None]) -> None:
        """Replace the memory with (count, H, W) masks of 0 and 1, each enlarged to fill the region.

        They fit the memory and divide the region. They stay until the next `load` or `close`. A slow upload
        calls `progress` with the share done, and lets what that raises pass.
        """

    def wake(self) -> None:
        """Do whatever is slow about getting ready to `start`. It is called before the digitiser starts."""

    @abstractmethod
    def start(self, exposures: int) -> None:
        """Show the first `exposures` masks once, beginning within `LONGEST_START_LATENCY_S`. Do not wait."""

    def loop(self) -> None:
        """Like `start`, but go round all the masks until `make_safe`, if the capabilities say `can_loop`.

        After the last mask, stay dark for one more exposure and its darkness. That pause marks each round.
        """
        raise NotImplementedError

    @abstractmethod
    def make_safe(self) -> None:
        """Stop showing patterns, and keep them."""
