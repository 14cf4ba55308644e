"""A source of timed photons for each pixel of a picture, such as a SPAD array."""

from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar, Self, TypedDict, TypeVar

import numpy as np
from numpy.typing import NDArray

from scotopic.config.frames import PhotonList
from scotopic.config.lidar.kinds import PhotonSourceSettings, TimerSettings
from scotopic.config.lidar.timing import CameraMode
from scotopic.drivers.kinds.device import Device

SourceSettingsT = TypeVar("SourceSettingsT", bound=PhotonSourceSettings)
_TimerSettingsT = TypeVar("_TimerSettingsT", bound=TimerSettings)


@dataclass(frozen=True)
class Run:
    """Frames with none missing between them."""

    first_frame: int
    """From 0 at `start`. Indices that are jumped count as lost."""
    frames: NDArray[np.uint16] | PhotonList
    """Codes as (frame, row, column). The next read may overwrite an array."""
    start_s: float
    """`time.perf_counter()` as the first was exposed, however long it has waited since."""
    frame_time_s: float

    @property
    def stop_frame(self) -> int:
        return self.first_frame + self.frames.shape[0]

    def time_s(self, frame: int) -> float:
        return self.start_s + (frame - self.first_frame) * self.frame_time_s

    def part(self, first_frame: int, stop_frame: int) -> Self:
        """Those frames, which are none if they lie before the run."""
        first, stop = (max(frame - self.first_frame, 0) for frame in (first_frame, stop_frame))
        whole = self.frames
        frames = whole.part(first, stop) if isinstance(whole, PhotonList) else whole[first:stop]
        return type(self)(first_frame, frames, self.time_s(first_frame), self.frame_time_s)


class SourceReadback(TypedDict):
    mode: CameraMode
    frame_time_us: float


class Timer(Device[_TimerSettingsT]):
    """Its settings declare its codes. `identity` must give a `serial_number`, for calibrations.

    It streams from `start` until `make_safe`, also across `configure`.
    """

    blank_advice: ClassVar[str] = "check the source's power and its inputs"
    """What to try when not even dark counts arrive."""

    @abstractmethod
    def start(self) -> None:
        """Discard whatever waits, and stream from frame or pulse 0."""

    def sync_hz(self) -> float | None:
        """The rate at the sync input, if the device measures it."""
        return None

    def sync_duty(self) -> float | None:
        """The share of the time for which that input is high, if the device measures it."""
        return None


class PhotonSource(Timer[SourceSettingsT]):
    """Its settings also declare its shape."""

    loss_detectable = True
    """False if frames can be missing with no jump in their index. It is read after `start`."""
    lateness_s = 0.0
    """How much earlier than its `Run` says a frame may have been exposed."""

    @abstractmethod
    def read(self, wanted_frames: int) -> Iterable[Run]:
        """The next few milliseconds of frames. It does not wait for more than are wanted."""

    @abstractmethod
    def readback(self) -> SourceReadback: ...
