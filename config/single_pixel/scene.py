"""The `[scene]` table of the simulated single-pixel bench."""

from typing import Annotated, Literal

from pydantic import Field

from scotopic.config.settings import LIVE, Settings

TargetName = Literal[
    "G", "+",
    "digit-0", "digit-1", "digit-2", "digit-3", "digit-4",
    "digit-5", "digit-6", "digit-7", "digit-8", "digit-9",
    "cameraman", "astronaut", "cat", "coffee", "coins",
    "moving", "white", "dark",
]  # fmt: skip
ORBIT_S = 20.0


class SinglePixelSceneSettings(Settings):
    """A transparency in a tank of water, between the DMD and the photodiode."""

    target: Annotated[TargetName, LIVE] = "G"
    """What stands in the tank. `white` and `dark` are for calibration."""
    orbit_s: Annotated[float, LIVE] = Field(ORBIT_S, ge=1, le=3600)
    """How long the `moving` target takes to swim once round the field."""
    turbidity_ntu: Annotated[float, LIVE] = Field(0.0, ge=0, le=60)
    """Cloudier water dims the light, blurs the patterns, adds a veil and flickers."""
    laser_power_mw: Annotated[float, LIVE] = Field(20.0, ge=0, le=1000)
    """Power on the DMD. Too much for the photodiode's gain saturates it."""
    dark_offset_v: float = Field(0.012, ge=-0.5, le=0.5)
    """The photodiode's output in the dark."""
    mains_hz: Literal[50, 60] = 50
    """Frequency of the hum. Lamps flicker at twice this."""
    clock_error_ppm: float = Field(80.0, ge=-1000, le=1000)
    """How much slower the DMD's clock runs than the DAQ's."""
    link_bytes_per_s: float = Field(63_000.0, ge=1000, le=1e9)
    """Speed of the DMD's USB link. The default is one report a millisecond."""
    mode_change_s: float = Field(0.5, ge=0, le=5)
    """How long the DMD takes to change its display mode."""
    seed: int = Field(0, ge=0, lt=2**32)
    """Seeds the noise and the drift."""
