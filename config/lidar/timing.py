"""The header fields of `raw/spad/frames`, and the formula from TDC code to time of flight."""

import math
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from scotopic.config.errors import InputError
from scotopic.config.frames import Meta

CAMERA = "spad"
STREAM = "frames"
FRAME_SHAPE = (32, 32)
TDC_CODES = 1024
"""Code 0 means that no photon came in that frame."""
LIGHT_M_PER_PS = 299_792_458e-12

CameraMode = Literal["tcspc", "counting"]


def range_m_per_ps(refractive_index: float) -> float:
    """Range for each picosecond of a round trip."""
    return LIGHT_M_PER_PS / (2 * refractive_index)


class FrameTiming(BaseModel):
    """How to read a block's values. It is hashable, so tables made from it can be cached."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    mode: CameraMode
    frame_time_us: float = Field(gt=0)
    bin_width_ps: float = Field(gt=0)
    laser_period_ps: float = Field(gt=0)
    sync_divider: int = Field(ge=1)
    delay_ps: float
    sync_offset_ps: float
    gate_start_ps: float
    gate_stop_ps: float
    refractive_index: float = Field(gt=0)
    pulse_fwhm_ps: float = Field(gt=0)
    """Width of the whole system's response: laser pulse and detector jitter."""
    intensity_percent: float
    emitting: bool
    loss_detectable: bool = True
    """False when the camera has no frame counter, so that frames may be missing unnoticed."""
    settling: bool = False
    """The block may hold frames exposed under earlier settings. Leave it out of reconstructions."""

    @classmethod
    def from_meta(cls, meta: Meta) -> Self:
        try:
            return cls.model_validate(dict(meta))
        except ValidationError as error:
            field = error.errors()[0]["loc"][0]
            raise InputError(f"the frames have no usable {field}; give frames of a LiDAR bench") from None

    def to_meta(self) -> Meta:
        return self.model_dump()

    @property
    def stop_ps(self) -> float:
        """The time of flight of a photon that arrives together with the stop pulse."""
        return self.delay_ps + self.sync_offset_ps

    @property
    def sync_period_ps(self) -> float:
        return self.laser_period_ps * self.sync_divider

    @property
    def gate_bins(self) -> int:
        """How many bins of `bin_width_ps` cover the gate."""
        return math.ceil((self.gate_stop_ps - self.gate_start_ps) / self.bin_width_ps)

    def time_of_flight_ps(self, codes: ArrayLike) -> NDArray[np.float64]:
        """The round trip at the middle of each code, within one laser period from `gate_start_ps`.

        A photon starts the TDC and the next sync pulse stops it, so later photons have smaller codes. Codes
        may be fractional, as after removing a pixel's skew. The gate ends before `gate_stop_ps`.
        """
        after_pulse_ps = self.stop_ps - np.asarray(codes, np.float64) * self.bin_width_ps
        return self.gate_start_ps + (after_pulse_ps - self.gate_start_ps) % self.laser_period_ps
