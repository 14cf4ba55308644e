"""Settings of the scan mirrors' drivers."""

from typing import Self

from pydantic import Field, model_validator

from scotopic.config.lidar.kinds import MirrorSettings
from scotopic.config.ni_daqmx import NiCardSettings


class NiMirrorSettings(MirrorSettings, NiCardSettings):
    """Galvanometers on two analog outputs of an NI card, with markers on three clocked digital lines."""

    x_output: int = Field(0, ge=0, le=63)
    """Number of the analog output for x, as in `ao0`."""
    y_output: int = Field(1, ge=0, le=63)
    """Number of the analog output for y."""
    x_volts_per_deg: float = Field(ge=-100, le=100)
    """For each degree of the beam, which turns twice as far as its mirror. Negative values flip the axis."""
    y_volts_per_deg: float = Field(ge=-100, le=100)
    """As `x_volts_per_deg`."""
    first_marker_line: int = Field(0, ge=0, le=29)
    """This line of port 0 marks a line's start, the next its stop, and the third the start of a pass."""

    @model_validator(mode="after")
    def _check_wiring(self) -> Self:
        if self.x_output == self.y_output:
            raise ValueError("x_output and y_output are the same; give each axis its own")
        if not (self.x_volts_per_deg and self.y_volts_per_deg):
            raise ValueError("x_volts_per_deg and y_volts_per_deg cannot be 0; see the mirrors' data sheet")
        return self
