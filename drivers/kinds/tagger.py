"""A time tagger: one detector's photons and a scan's markers, on the clock of the laser's pulses."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from scotopic.config.lidar.kinds import TaggerSettings
from scotopic.drivers.kinds.photon_source import Timer

_Settings = TypeVar("_Settings", bound=TaggerSettings)

FIFO_FULL = "the tagger's FIFO was full"


@dataclass(frozen=True)
class Tags:
    """What one read brought, in the order of time. The next read may overwrite the arrays."""

    photons: NDArray[np.uint64]
    """`pulse << 16 | code`. Pulses at the sync input count from `start`, and codes from 1."""
    markers: NDArray[np.uint64]
    """`pulse << 16 | bits`, of `LINE_START`, `LINE_STOP` and `FRAME`."""
    stop_pulse: int
    """Everything before this pulse has been delivered."""
    overflows: int = 0
    """How often the tagger's counter of pulses wrapped."""
    out_of_range: int = 0
    """Photons that were left out, as they came after the last code."""
    gap: str = ""
    """Why tags are missing before these, such as `FIFO_FULL`. Pulses then count from 0 again."""
    dropped: bool = False
    """The tagger says that it has dropped counts."""


class Tagger(Timer[_Settings]):
    """It knows nothing of lines or pixels."""

    @abstractmethod
    def read(self) -> Tags:
        """The next few milliseconds of tags, which may be none."""

    @abstractmethod
    def sync_hz(self) -> float: ...
