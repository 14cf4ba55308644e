"""Settings of the LiDAR bench's camera, laser and delayer."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from scotopic.config.lidar.timing import CameraMode
from scotopic.config.settings import LIVE, DeviceSettings, RigPath


class Pf32Settings(DeviceSettings):
    """Photon Force PF32 SPAD array."""

    mode: Annotated[CameraMode, LIVE] = "tcspc"
    """`tcspc` times each pixel's first photon in a frame; `counting` counts photons and needs no sync."""
    frame_time_us: Annotated[float, LIVE] = Field(20.0, ge=2, le=8000)
    """Exposure of one frame, and so the frame period. 4.444 gives 225,000 frames/s."""
    bin_width_ps: float = Field(55.0, ge=30, le=150)
    """Mean width of one TDC code. It describes the camera and changes nothing in it."""
    buffer_mb: float = Field(640.0, ge=1, le=4000)
    """Ring buffer of the vendor's library. At 225,000 frames/s, 465 MB bridge a stall of one second."""
    require_footers: bool = True
    """Refuse a camera whose frame counters are locked out. Without them, lost frames go unnoticed."""
    sync_threshold_mv: int | None = Field(None, ge=0, le=3300)
    """Threshold of the SYNC input, on USB-C v2 cameras only. Unset, it is left as it is."""
    unmask_pixels: bool = False
    """Set wire-ins 0x16 and 0x17, without which some bitfiles give only zeros."""
    connect_timeout_s: float = Field(10.0, gt=0, le=25)
    """How long the camera may take to load its firmware."""
    hung_after_s: float = Field(0.7, ge=0.2, le=30)
    """A read that takes longer ends the session. Up to 0.7, the laser is then locked within a second."""
    library: RigPath | None = None
    """The vendor's `PF32_API.dll` or `libPF32_API.so`. Unset, the system's library path is searched."""
    firmware: RigPath | None = None
    """A 16-bit bitfile. Unset, the library looks in `../../Firmware` from the working folder."""


class VisuvSettings(DeviceSettings):
    """PicoQuant VisUV laser."""

    rate_hz: Annotated[int, LIVE] = Field(20_000_000, ge=1000, le=200_000_000)
    """Pulse rate: one of the laser's two internal oscillators divided by 1, 2, 4, 8, 16 or 32."""
    intensity_percent: Annotated[float, LIVE] = Field(0.0, ge=0, le=100)
    """Drive level in steps of 0.1. It is not proportional to optical power."""
    max_intensity_percent: float = Field(ge=0, le=100)
    """Ceiling on `intensity_percent`. Only the rig file sets it."""
    serial_number: str = Field("", pattern=r"^[A-Za-z0-9]{0,12}$")
    """Which laser to open. It may be empty when only one is connected."""
    library: RigPath | None = None
    """The vendor's `Sepia2_Lib.dll`. Unset, the system's library path is searched."""

    @model_validator(mode="after")
    def _respect_ceiling(self) -> Self:
        if self.intensity_percent > self.max_intensity_percent:
            raise ValueError(
                f"intensity_percent {self.intensity_percent:g} is above the ceiling of "
                f"{self.max_intensity_percent:g}; lower it, or raise max_intensity_percent in the rig file"
            )
        return self


class MpdPsdSettings(DeviceSettings):
    """Micro Photon Devices picosecond delayer, between the laser's sync output and the camera's SYNC."""

    port: str = ""
    """Serial port, such as `COM4` or `/dev/ttyUSB0`. A simulated rig needs none."""
    delay_ps: Annotated[int, LIVE] = Field(0, ge=0, le=50_000, multiple_of=10)
    """Delay of the camera's stop pulse. A unit's own maximum can be slightly below 50,000."""
    pulse_width_ns: Annotated[int, LIVE] = Field(5, ge=1, le=250)
    """Width of the output pulse. The unit takes the nearest of its uneven steps."""
    threshold_mv: Annotated[int, LIVE] = Field(-200, ge=-2000, le=2000)
    """Input level at which the laser's sync pulse is detected."""
    edge: Annotated[Literal["rising", "falling"], LIVE] = "falling"
    """Edge of the input on which it triggers."""
    divider: Annotated[int, LIVE] = Field(1, ge=1, le=999)
    """Laser pulses for each stop pulse."""
    reply_timeout_s: float = Field(1.0, ge=0.1, le=2.5)
    """How long the unit may take to answer."""
