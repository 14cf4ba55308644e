"""The header fields of `raw/spad/frames`, and the formula from TDC code to time of flight."""

import math
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import BaseModel, ConfigDict, Field, PositiveInt, ValidationError, model_validator

from scotopic.config.errors import InputError
from scotopic.config.frames import Meta

CAMERA, LASER, DELAYER, MIRRORS = "spad", "laser", "delayer", "mirrors"
LINE_START, LINE_STOP, FRAME = 1, 2, 4
"""The bits of a scan's markers. `FRAME` comes with the start of a pass's first line."""
STREAM = "frames"
MAX_CODES = 1 << 16
MAX_PIXEL_CODES = 1 << 28
"""Pixels times codes. A pipeline keeps several tables of so many counts."""
LIGHT_M_PER_PS = 299_792_458e-12

CameraMode = Literal["tcspc", "counting"]
Direction = Literal["forward", "reverse"]
"""The sync starts the TDC and a photon stops it, or a photon starts it and the next sync stops it."""


def range_m_per_ps(refractive_index: float) -> float:
    """Range for each picosecond of a round trip."""
    return LIGHT_M_PER_PS / (2 * refractive_index)


def code_sign(direction: Direction) -> int:
    """1 if later photons have larger codes, and else -1."""
    return 1 if direction == "forward" else -1


class _Header(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    @classmethod
    def from_meta(cls, meta: Meta) -> Self:
        try:
            return cls.model_validate({"device_revision": None, **meta})
        except ValidationError as error:
            field = (*error.errors()[0]["loc"], "lines")[0]
            raise InputError(f"the frames have no usable {field}; give frames of a LiDAR bench") from None

    def to_meta(self) -> Meta:
        return self.model_dump(mode="json")


class ScanLines(_Header):
    """The further fields of a scan's block. Its frames are lines, and its `frame_time_us` is their dwell."""

    scan_shape: tuple[PositiveInt, PositiveInt]
    lines: list[tuple[int, int, int]]
    """The row, the first column and the stop column of each frame."""
    revisit: bool = False
    """Whether the pass visits only some pixels, to add to the last whole one."""
    dead_time_ns: float = Field(ge=0)
    tagger_counts: dict[str, int] = {}
    """Of overflows, lost markers and the like, since the session began."""

    @model_validator(mode="after")
    def _stay_inside(self) -> Self:
        rows, columns = self.scan_shape
        if not all(0 <= row < rows and 0 <= first < stop <= columns for row, first, stop in self.lines):
            raise ValueError("a line lies outside the scan")
        return self


class FrameTiming(_Header):
    """How to read a block's values. Defaults are for recordings of version 0.1.0, which lack those fields."""

    mode: CameraMode
    frame_time_us: float = Field(gt=0)
    bin_width_ps: float = Field(gt=0)
    code_count: int = Field(1024, ge=2, le=MAX_CODES)
    """Code 0 means that no photon came in that frame."""
    first_good_code: int = Field(9, ge=1, le=MAX_CODES)
    direction: Direction = "reverse"
    laser_period_ps: float = Field(gt=0)
    sync_divider: int = Field(ge=1)
    delay_ps: float
    sync_offset_ps: float
    code_offset_ps: float = 0.0
    """Added to the time of every code."""
    gate_start_ps: float
    gate_stop_ps: float
    refractive_index: float = Field(gt=0)
    pulse_fwhm_ps: float = Field(gt=0)
    """Width of the whole system's response: laser pulse and detector jitter."""
    intensity_percent: float | None
    emitting: bool | None
    """Both are None for a laser that Scotopic does not control."""
    device_revision: int | None = 0
    """Rises with each change of a device's settings. None in recordings that did not count them."""
    loss_detectable: bool = True
    """False when the camera has no frame counter, so that frames may be missing unnoticed."""
    settling: bool = False
    """The block may hold frames exposed under earlier settings. Leave it out of reconstructions."""

    @property
    def stop_ps(self) -> float:
        """The time of flight of a photon that arrives together with the sync pulse."""
        return self.delay_ps + self.sync_offset_ps + self.code_offset_ps

    @property
    def sign(self) -> int:
        return code_sign(self.direction)

    @property
    def window_ps(self) -> float:
        """The longest interval between a photon and the sync that is told from the next laser pulse's."""
        return min(self.laser_period_ps, self.code_count * self.bin_width_ps)

    @property
    def sync_period_ps(self) -> float:
        return self.laser_period_ps * self.sync_divider

    @property
    def gate_bins(self) -> int:
        """How many bins of `bin_width_ps` cover the gate."""
        return math.ceil((self.gate_stop_ps - self.gate_start_ps) / self.bin_width_ps)

    def time_of_flight_ps(self, codes: ArrayLike) -> NDArray[np.float64]:
        """The round trip at the middle of each code, within one laser period from `gate_start_ps`.

        Codes may be fractional, as after removing a pixel's skew. The gate ends before `gate_stop_ps`.
        """
        after_pulse_ps = self.stop_ps + self.sign * np.asarray(codes, np.float64) * self.bin_width_ps
        return self.gate_start_ps + (after_pulse_ps - self.gate_start_ps) % self.laser_period_ps

    def interval_ps(self, time_of_flight_ps: ArrayLike, zero_range_ps: float = 0.0) -> NDArray[np.float64]:
        """The other way round: what the TDC measures for a round trip, within one laser period."""
        before_sync_ps = self.stop_ps - zero_range_ps - np.asarray(time_of_flight_ps, np.float64)
        return -self.sign * before_sync_ps % self.laser_period_ps
