"""The header fields of `raw/camera/views` and `raw/camera/live`."""

from __future__ import annotations

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from scotopic.config.errors import InputError
from scotopic.config.frames import Meta
from scotopic.config.integral.geometry import Geometry

CAMERA = "camera"
STAGE = "stage"
VIEWS_STREAM = "views"
LIVE_STREAM = "live"


class ViewMeta(BaseModel):
    """Where and how one view was taken. The empty block of a missing view has no photograph's levels."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    row: int = Field(ge=0)
    column: int = Field(ge=0)
    geometry: Geometry
    commanded_mm: tuple[float, float]
    """Stage (x, y) that was asked for."""
    measured_mm: tuple[float, float]
    """Stage (x, y) that the controller reported."""
    offset_mm: tuple[float, float]
    """The measured position as (down, right) from the centre of the grid."""
    exposure_s: float = Field(gt=0)
    iso: int | None = Field(None, gt=0)
    white_level: float | None = Field(None, gt=0)
    """Values from here up are saturated."""
    white_balance: tuple[float, float, float] = (1.0, 1.0, 1.0)
    """Gains that would make grey neutral. They have not been applied."""
    electrons_per_count: tuple[float, ...] | None = None
    """Per channel, where known."""
    sharpness: float | None = None
    """The RMS step between neighbouring pixels in the middle, less noise, over the RMS value there."""
    clipped_share: float | None = None
    """The share of pixels with a saturated channel."""
    taken_s: float | None = None
    """Unix time of a view that an earlier session took, and a resumed scan carries over."""

    @property
    def offset_steps(self) -> tuple[float, float]:
        """The measured (i, j) of `Geometry`."""
        down_mm, right_mm = self.offset_mm
        return down_mm / self.geometry.pitch_mm, right_mm / self.geometry.pitch_mm

    def to_meta(self) -> Meta:
        return self.model_dump(mode="json")

    @classmethod
    def from_meta(cls, meta: Meta) -> ViewMeta:
        try:
            return cls.model_validate(dict(meta))
        except ValidationError as error:
            key = ".".join(map(str, error.errors()[0]["loc"]))
            raise InputError(f"a view's header has no usable {key}; use views from an integral rig") from None
