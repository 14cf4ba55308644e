"""Settings of the LiDAR bench's own drivers."""

from abc import abstractmethod
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from scotopic.config.errors import RigError
from scotopic.config.lidar.kinds import (
    Capabilities,
    Counting,
    DelayerSettings,
    LaserSettings,
    PhotonSourceSettings,
    TaggerSettings,
)
from scotopic.config.lidar.sequence import parts_of
from scotopic.config.lidar.timing import MAX_CODES, Direction
from scotopic.config.rig import Rig
from scotopic.config.settings import LIVE, RigPath

Edge = Literal["rising", "falling"]

# Codes 1 to 7 stay almost empty and code 8 is doubled, which would look like a surface.
PF32 = Capabilities(
    (32, 32), 1024, "reverse", first_good_code=9, max_sync_hz=100e6, counting=Counting(127, 50)
)


class Pf32Settings(PhotonSourceSettings):
    """Photon Force PF32 SPAD array."""

    trigger_keys = ("sync_threshold_mv",)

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
    library: RigPath | None = None
    """The vendor's `PF32_API.dll` or `libPF32_API.so`. Unset, the system's library path is searched."""
    firmware: RigPath | None = None
    """A 16-bit bitfile. Unset, the library looks in `../../Firmware` from the working folder."""

    @property
    def capabilities(self) -> Capabilities:
        return PF32


class SimulatedArraySettings(PhotonSourceSettings):
    """A simulated SPAD array of any size. It has no real counterpart."""

    rows: int = Field(48, ge=1, le=1024)
    """Height of the array."""
    columns: int = Field(64, ge=1, le=1024)
    """Width of the array."""
    code_count: int = Field(1024, ge=16, le=MAX_CODES)
    """TDC codes of a pixel, with 0 for no photon."""
    bin_width_ps: float = Field(50.0, ge=1, le=10_000)
    """Mean width of one TDC code."""
    direction: Direction = "forward"
    """Codes count `forward` from the sync to the photon, or in `reverse` from the photon to the next sync."""
    hung_after_s: float = Field(10.0, ge=0.2, le=30)
    """A read that takes longer ends the session. Large arrays take a while to simulate."""

    @property
    def capabilities(self) -> Capabilities:
        return Capabilities((self.rows, self.columns), self.code_count, self.direction)

    def check_rig(self, rig: Rig) -> None:
        if not rig.simulated:
            raise RigError(f"simulated: {self.driver} has no real counterpart; set simulated = true")


class HarpSettings(TaggerSettings):
    """A PicoQuant time tagger. Its markers 1, 2 and 3 take a line's start, its stop and a pass's start."""

    max_divided_sync_hz: ClassVar[float]

    serial_number: str = Field("", pattern=r"^[A-Za-z0-9]{0,8}$")
    """Which tagger to open. It may be empty when only one is connected."""
    channel: int = Field(0, ge=0, le=62)
    """The detector's input, counted from 0. The front panel counts from 1."""
    sync_divider: Literal[1, 2, 4, 8, 16] = 1
    """The tagger times only one in so many sync pulses, and works out the others. A fast laser needs it."""
    marker_holdoff_ns: int = Field(0, ge=0, le=25_500)
    """Markers that follow another within this time are ignored, which hides a cable's ringing."""
    library: RigPath | None = None
    """The vendor's `mhlib64.dll`, `hhlib64.dll` or Linux library. Unset, the system's path is searched."""

    @property
    @abstractmethod
    def triggers(self) -> tuple[tuple[int, int], tuple[int, int]]:
        """The library's two numbers for the sync input, and those for the detector's."""

    def check_rig(self, rig: Rig) -> None:
        parts = parts_of(rig)
        sync_hz = 1e12 / parts.laser_period_ps / parts.divider
        if round(sync_hz / self.sync_divider) > self.max_divided_sync_hz:
            raise RigError(
                f"devices.spad.sync_divider: the tagger times at most {self.max_divided_sync_hz / 1e6:g} MHz "
                f"of a sync of {sync_hz / 1e6:g} MHz; raise the divider, or lower {parts.rate_key}"
            )


class MultiHarpSettings(HarpSettings):
    """PicoQuant MultiHarp 150 or 160 time tagger."""

    trigger_keys = ("sync_level_mv", "sync_edge", "input_level_mv", "input_edge")
    max_divided_sync_hz = 78e6

    bin_width_ps: float = Field(80.0, ge=1, le=10_000)
    """The model's base resolution, such as 5 or 80 ps, times a power of 2."""
    sync_level_mv: Annotated[int, LIVE] = Field(-50, ge=-1200, le=1200)
    """Level at which the laser's sync pulse is detected."""
    sync_edge: Annotated[Edge, LIVE] = "falling"
    """Edge of the sync pulse that is timed."""
    input_level_mv: Annotated[int, LIVE] = Field(-50, ge=-1200, le=1200)
    """Level at which the detector's pulse is detected."""
    input_edge: Annotated[Edge, LIVE] = "falling"
    """Edge of the detector's pulse that is timed."""

    @property
    def triggers(self) -> tuple[tuple[int, int], tuple[int, int]]:
        sync = self.sync_level_mv, int(self.sync_edge == "rising")
        return sync, (self.input_level_mv, int(self.input_edge == "rising"))


class HydraHarpSettings(HarpSettings):
    """PicoQuant HydraHarp 400 time tagger. Its inputs take negative pulses."""

    trigger_keys = ("sync_level_mv", "sync_zero_cross_mv", "input_level_mv", "input_zero_cross_mv")
    max_divided_sync_hz = 12.5e6

    bin_width_ps: float = Field(64.0, ge=1, le=10_000)
    """A power of 2."""
    dead_time_ns: float = Field(80.0, ge=0, le=1e5)
    """How long the detector or the tagger is blind after a photon. Pile-up is corrected with it."""
    sync_divider: Literal[1, 2, 4, 8, 16] = 8
    """The tagger times only one in so many sync pulses, and works out the others. Use 1 below 1 MHz."""
    sync_level_mv: Annotated[int, LIVE] = Field(50, ge=0, le=1000)
    """How far below zero the laser's sync pulse must go."""
    sync_zero_cross_mv: Annotated[int, LIVE] = Field(10, ge=0, le=40)
    """Zero-crossing level of the sync's constant-fraction discriminator."""
    input_level_mv: Annotated[int, LIVE] = Field(50, ge=0, le=1000)
    """How far below zero the detector's pulse must go."""
    input_zero_cross_mv: Annotated[int, LIVE] = Field(10, ge=0, le=40)
    """Zero-crossing level of the detector's constant-fraction discriminator."""

    @property
    def triggers(self) -> tuple[tuple[int, int], tuple[int, int]]:
        return (self.sync_level_mv, self.sync_zero_cross_mv), (self.input_level_mv, self.input_zero_cross_mv)


class VisuvSettings(LaserSettings):
    """PicoQuant VisUV laser. Its rates are two internal oscillators divided by 1, 2, 4, 8, 16 or 32."""

    serial_number: str = Field("", pattern=r"^[A-Za-z0-9]{0,12}$")
    """Which laser to open. It may be empty when only one is connected."""
    library: RigPath | None = None
    """The vendor's `Sepia2_Lib.dll`. Unset, the system's library path is searched."""


class MpdPsdSettings(DelayerSettings):
    """Micro Photon Devices picosecond delayer, between the laser's sync output and the camera's SYNC."""

    trigger_keys = ("threshold_mv", "edge")
    delays_ps = range(0, 49_001, 10)

    delay_ps: Annotated[int, LIVE] = Field(0, ge=0, le=50_000, multiple_of=10)
    """Delay of the sync pulse. A unit's own maximum can be slightly below 50,000."""
    divider: Annotated[int, LIVE] = Field(1, ge=1, le=999)
    """Laser pulses for each sync pulse."""
    port: str = ""
    """Serial port, such as `COM4` or `/dev/ttyUSB0`. A simulated rig needs none."""
    threshold_mv: Annotated[int, LIVE] = Field(-200, ge=-2000, le=2000)
    """Input level at which the laser's sync pulse is detected."""
    edge: Annotated[Edge, LIVE] = "falling"
    """Edge of the input on which it triggers."""

    def check_rig(self, rig: Rig) -> None:
        if not rig.simulated and not self.port:
            raise RigError("devices.delayer.port: is missing; add the serial port, such as 'COM4'")
