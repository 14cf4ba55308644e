"""The `[scene]` table of a simulated LiDAR rig."""

from typing import Annotated, Literal

from pydantic import Field

from scotopic.config.settings import LIVE, Settings

Target = Literal["tank", "wall", "net", "open-water", "capped"]


class LidarSceneSettings(Settings):
    """A tank of water."""

    seed: int = Field(0, ge=0, lt=2**32)
    """Chooses the objects, the camera's flaws and the noise."""
    target: Annotated[Target, LIVE] = "tank"
    """Moving objects in a `tank`, the same behind a `net`, a flat `wall`, `open-water` or a `capped` lens."""
    wall_range_m: Annotated[float, LIVE] = Field(2.0, ge=0.3, le=30)
    """Range of the `wall`."""
    objects_range_m: Annotated[float, LIVE] = Field(1.9, ge=1, le=30)
    """Range of the middle of the `tank`'s objects, which lie within 0.4 m of it."""
    blind_range_m: Annotated[float, LIVE] = Field(0.0, ge=0, le=30)
    """Laser light from nearer than this is not detected, as in a gated camera. Far objects need it."""
    backscatter: Annotated[float, LIVE] = Field(1.0, ge=0, le=1000)
    """Scales the light that the water itself sends back."""
    attenuation_per_m: Annotated[float, LIVE] = Field(1.0, ge=0, le=10)
    """Turbidity: absorption plus scattering. Times a range, it gives attenuation lengths."""
    motion_speed: Annotated[float, LIVE] = Field(1.0, ge=0, le=20)
    """How fast the objects move; 0 stops them."""
    brightness: Annotated[float, LIVE] = Field(1.0, ge=0, le=1e6)
    """Scales the collected laser light, like the lens's aperture."""
    ambient_hz: Annotated[float, LIVE] = Field(300.0, ge=0, le=1e7)
    """Detections of room light for each pixel."""
    sensor_flaws: bool = True
    """Hot and dead pixels, skew, uneven gain and uneven bins. False gives a camera with none of them."""
    mirror_lag_us: Annotated[float, LIVE] = Field(140.0, ge=0, le=2000)
    """The true lag of a scan's mirrors, which `mirrors.lag_us` should match."""
    hot_pixel_share: float = Field(0.14, ge=0, le=0.5)
    """How many of a flawed camera's pixels are hot. The default is that of a PF32."""
    sync_offset_ps: Annotated[float, LIVE] = Field(18_000.0, ge=-1e6, le=1e6)
    """The true lag of the sync pulse, which `sequence.sync_offset_ps` should match. A longer cable adds."""
