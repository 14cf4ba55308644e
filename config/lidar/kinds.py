"""What a LiDAR rig says of each kind of device. A driver's settings subclass one of these."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import Annotated, ClassVar, NamedTuple, Self

from pydantic import Field, model_validator

from scotopic.config.lidar.timing import MAX_CODES, MAX_PIXEL_CODES, CameraMode, Direction
from scotopic.config.settings import LIVE, DeviceSettings


class Counting(NamedTuple):
    """A mode that counts each pixel's photons in a frame, and needs no sync."""

    max_count: int
    dead_time_ns: float
    """After each photon, and at the start of a frame."""


@dataclass(frozen=True)
class Capabilities:
    """What a photon source can do."""

    shape: tuple[int, int]
    """Rows and columns."""
    code_count: int
    """Code 0 means that no photon came, so a source that uses it for a time adds 1 to its codes."""
    direction: Direction
    first_good_code: int = 1
    """Lower codes are not to be trusted, and pipelines leave them out."""
    max_sync_hz: float = math.inf
    counting: Counting | None = None

    @property
    def pixel_count(self) -> int:
        return math.prod(self.shape)


class TimerSettings(DeviceSettings):
    """Whatever times photons against the laser's sync: a photon source or a time tagger."""

    trigger_keys: ClassVar[tuple[str, ...]] = ()
    """Settings that move the instant at which the sync is seen, and so the zero of range."""

    bin_width_ps: float = Field(ge=1, le=10_000)
    """Mean width of one TDC code."""
    hung_after_s: float = Field(0.7, ge=0.2, le=30)
    """A read that takes longer ends the session. Up to 0.7, the laser is then locked within a second."""

    @property
    @abstractmethod
    def capabilities(self) -> Capabilities:
        """Known from the settings alone, so that a rig is checked before any device is touched."""

    @property
    def span_ps(self) -> float:
        """The longest interval between a photon and the sync that has a code of its own."""
        return self.capabilities.code_count * self.bin_width_ps


def size_problem(shape: tuple[int, int], codes: int) -> str:
    """Empty if a pipeline can hold so many counts."""
    if codes <= MAX_CODES and math.prod(shape) * codes <= MAX_PIXEL_CODES:
        return ""
    return (
        f"{shape[0]} x {shape[1]} pixels of {codes:,} codes are over the limit of {MAX_CODES:,} "
        f"codes a pixel and {MAX_PIXEL_CODES:,} in all; use fewer pixels or coarser codes"
    )


class PhotonSourceSettings(TimerSettings):
    """An array that times photons in each of its pixels."""

    device_kind = "photon source"

    mode: Annotated[CameraMode, LIVE] = "tcspc"
    """`tcspc` times each pixel's first photon in a frame; `counting` counts photons and needs no sync."""
    frame_time_us: Annotated[float, LIVE] = Field(20.0, ge=0.1, le=100_000)
    """Exposure of one frame, and so the frame period."""

    @model_validator(mode="after")
    def _respect_capabilities(self) -> Self:
        if self.mode == "counting" and not self.capabilities.counting:
            raise ValueError(f'{self.driver} has no counting mode; set mode to "tcspc"')
        if problem := size_problem(self.capabilities.shape, self.capabilities.code_count):
            raise ValueError(problem)
        return self


class TaggerSettings(TimerSettings):
    """A time tagger with one detector, which sees the scene through scan mirrors."""

    device_kind = "time tagger"

    code_count: int = Field(1024, ge=16, le=32_768)
    """Bins kept after each sync pulse, plus one. Later photons are left out, and counted."""
    dead_time_ns: float = Field(25.0, ge=0, le=1e5)
    """How long the detector is blind after a photon, from its data sheet. Pile-up is corrected with it."""

    @property
    def capabilities(self) -> Capabilities:
        return Capabilities((1, 1), self.code_count, "forward")


class MirrorSettings(DeviceSettings):
    """Two mirrors that sweep the beam along lines. Angles are the beam's: x to the right, and y down."""

    device_kind = "scanner"

    rows: Annotated[int, LIVE] = Field(128, ge=2, le=1024)
    """Lines of a pass."""
    columns: Annotated[int, LIVE] = Field(128, ge=2, le=1024)
    """Pixels of a line."""
    centre_x_deg: Annotated[float, LIVE] = Field(0.0, ge=-90, le=90)
    """Middle of the region that is scanned."""
    centre_y_deg: Annotated[float, LIVE] = Field(0.0, ge=-90, le=90)
    """Middle of the region that is scanned."""
    width_deg: Annotated[float, LIVE] = Field(6.0, ge=0.01, le=120)
    """Width of the region."""
    height_deg: Annotated[float, LIVE] = Field(6.0, ge=0.01, le=120)
    """Height of the region."""
    dwell_us: Annotated[float, LIVE] = Field(50.0, ge=1, le=100_000)
    """Time on each pixel in one pass."""
    bidirectional: Annotated[bool, LIVE] = True
    """Scan every other line from right to left, which saves the way back but needs the right `lag_us`."""
    lag_us: Annotated[float, LIVE] = Field(0.0, ge=0, le=5000)
    """How long the mirrors trail their command. The calibration `mirror-lag` finds it."""
    settle_us: float = Field(100.0, ge=0, le=100_000)
    """The beam runs up to each line at its speed for so long."""
    limit_deg: float = Field(gt=0, le=90)
    """Neither axis is ever sent further from zero, not even in a turn. Only the rig file sets it."""
    max_speed_deg_per_s: float = Field(10_000.0, ge=100, le=1e7)
    """Limit for each axis, from the mirrors' data sheet."""
    max_acceleration_deg_per_s2: float = Field(5e6, ge=1e4, le=1e11)
    """Limit for each axis. A step of `d` degrees then takes `sqrt(6 d / limit)` seconds."""

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows, self.columns

    @property
    def region_deg(self) -> tuple[float, float, float, float]:
        """Left, top, width and height."""
        left, top = self.centre_x_deg - self.width_deg / 2, self.centre_y_deg - self.height_deg / 2
        return left, top, self.width_deg, self.height_deg


class LaserSettings(DeviceSettings):
    """A pulsed laser."""

    device_kind = "laser"

    rate_hz: Annotated[int, LIVE] = Field(20_000_000, ge=1000, le=200_000_000)
    """Pulse rate. The laser says which rates it has once it is open."""
    intensity_percent: Annotated[float, LIVE] = Field(0.0, ge=0, le=100)
    """Drive level, rounded down to the laser's step. It is not proportional to optical power."""
    max_intensity_percent: float = Field(ge=0, le=100)
    """Ceiling on `intensity_percent`. Only the rig file sets it."""

    @model_validator(mode="after")
    def _respect_ceiling(self) -> Self:
        if self.intensity_percent > self.max_intensity_percent:
            raise ValueError(
                f"intensity_percent {self.intensity_percent:g} is above the ceiling of "
                f"{self.max_intensity_percent:g}; lower it, or raise max_intensity_percent in the rig file"
            )
        return self


class DelayerSettings(DeviceSettings):
    """A delay between the laser's sync output and the photon source's sync input."""

    device_kind = "delayer"
    trigger_keys: ClassVar[tuple[str, ...]] = ()
    """As for a photon source."""
    delays_ps: ClassVar[range]
    """The delays that every unit of the model takes. Calibrations choose among them."""

    delay_ps: Annotated[int, LIVE] = Field(0, ge=0)
    """Delay of the sync pulse."""
    pulse_width_ns: Annotated[int, LIVE] = Field(5, ge=1, le=250)
    """Width of the output pulse. The unit takes the nearest that it has."""
    divider: Annotated[int, LIVE] = Field(1, ge=1, le=1)
    """Laser pulses for each sync pulse. A model that can divide raises the limit."""
    reply_timeout_s: float = Field(1.0, ge=0.1, le=2.5)
    """How long the unit may take to answer."""
