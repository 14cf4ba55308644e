"""Settings of the DMD and of the DAQ with its photodiode."""

from __future__ import annotations

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from scotopic.config.settings import LIVE, DeviceSettings

MIRROR_COLUMNS = 1920
MIRROR_ROWS = 1080
MAX_BATCH_EXPOSURES = 400
"""One-bit patterns that the DMD controller's memory holds."""

_BANDWIDTH_HZ = {0: 12e6, 10: 1.6e6, 20: 1e6, 30: 260e3, 40: 90e3, 50: 28e3, 60: 9e3, 70: 3e3}


class Dlpc900Settings(DeviceSettings):
    """A DLP LightCrafter 6500."""

    serial_number: str | None = Field(None, max_length=126)
    """USB serial number, needed only when several boards are plugged in."""
    exposure_us: Annotated[int, LIVE] = Field(1000, ge=105, le=100_000)
    """How long each pattern is shown."""
    dark_us: Annotated[int, LIVE] = Field(300, ge=0, le=100_000)
    """Darkness after each pattern. It separates the marker pulses, and must last three DAQ samples."""
    region_left_px: Annotated[int, LIVE] = Field(448, ge=0, lt=MIRROR_COLUMNS)
    """First column of the mirrors that show the patterns."""
    region_top_px: Annotated[int, LIVE] = Field(28, ge=0, lt=MIRROR_ROWS)
    """First row of those mirrors."""
    region_width_px: Annotated[int, LIVE] = Field(1024, ge=16, le=MIRROR_COLUMNS)
    """Width of the region, in mirrors: a whole multiple of the patterns' width."""
    region_height_px: Annotated[int, LIVE] = Field(1024, ge=16, le=MIRROR_ROWS)
    """Height of the region, in mirrors: a whole multiple of the patterns' height."""
    reply_timeout_s: float = Field(3.0, ge=0.1, le=10)
    """How long the board may take to answer. Waking, a mode change and unpacking an image get 10 s."""

    @model_validator(mode="after")
    def _region_fits(self) -> Self:
        right, bottom = self.region_left_px + self.region_width_px, self.region_top_px + self.region_height_px
        if right > MIRROR_COLUMNS or bottom > MIRROR_ROWS:
            raise ValueError(
                f"the region ends at column {right}, row {bottom}, beyond the {MIRROR_COLUMNS}x{MIRROR_ROWS} "
                "mirrors; lower region_left_px, region_top_px or the region's size"
            )
        return self

    @property
    def period_s(self) -> float:
        return (self.exposure_us + self.dark_us) * 1e-6


class Usb6001Settings(DeviceSettings):
    """An NI USB-6001 that reads a Thorlabs PDA36A2 and the DMD's TRIG_OUT_1, both single-ended."""

    device_name: str = Field("Dev1", pattern=r"^[A-Za-z0-9_-]{1,64}$")
    """The name that NI MAX shows."""
    grpc_address: str | None = Field(None, pattern=r"^[A-Za-z0-9.:\[\]-]{1,253}:[0-9]{1,5}$")
    """HOST:PORT of NI's gRPC Device Server. Leave it out for a DAQ on this machine."""
    photodiode_input: int = Field(0, ge=0, le=7)
    """The photodiode's analog input: 0 is ai0."""
    marker_input: int = Field(1, ge=0, le=7)
    """The analog input that TRIG_OUT_1 is wired to."""
    rate_hz: Annotated[float, LIVE] = Field(10_000.0, ge=100, le=10_000)
    """Samples a second on each input. The two share one converter of 20,000."""
    gain_db: Annotated[Literal[0, 10, 20, 30, 40, 50, 60, 70], LIVE] = 30
    """Where the photodiode's gain switch stands. Software cannot read it, and it sets the settling time."""
    saturation_v: float = Field(9.9, gt=0, le=10)
    """A sweep in which the photodiode reaches this level is rejected."""

    @model_validator(mode="after")
    def _inputs_differ(self) -> Self:
        if self.photodiode_input == self.marker_input:
            raise ValueError("photodiode_input and marker_input are the same; give each its own input")
        return self

    @property
    def bandwidth_hz(self) -> float:
        """The photodiode's nominal bandwidth at this gain."""
        return _BANDWIDTH_HZ[self.gain_db]
