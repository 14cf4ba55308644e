"""What any projector and any digitiser is set to, and what each declares that it can do."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, ClassVar, Self

from pydantic import Field, model_validator

from scotopic.config.settings import LIVE, DeviceSettings

COUNT_UNIT = "count"


@dataclass(frozen=True, kw_only=True)
class ProjectorCapabilities:
    mirror_columns: int
    mirror_rows: int
    pattern_memory: int
    """Binary patterns that one upload can hold."""
    shortest_exposure_us: int
    shortest_dark_us: int = 0
    patterns_per_piece: int | None = None
    """Set this if patterns travel in pieces of so many, and a piece can go wrong with no error.

    The driver then puts the last patterns of an upload one in each piece. The sequence makes them blank, and
    light during one of them shows that its piece is bad.
    """
    can_loop: bool = False
    """Whether the driver has `loop`."""

    @property
    def room_beside_blanks(self) -> int:
        return self.pattern_memory - math.ceil(self.pattern_memory / (self.patterns_per_piece or math.inf))

    def blanks_after(self, patterns: int) -> int:
        """One for each piece of the upload."""
        return math.ceil(patterns / (self.patterns_per_piece - 1)) if self.patterns_per_piece else 0


class ProjectorSettings(DeviceSettings):
    """A device that shows binary patterns from its memory, with a marker output that is high during each."""

    device_kind = "projector"

    exposure_us: Annotated[int, LIVE] = Field(1000, ge=1, le=100_000)
    """How long each pattern is shown."""
    dark_us: Annotated[int, LIVE] = Field(300, ge=0, le=100_000)
    """Darkness after each pattern. It separates the marker pulses, and must last three DAQ samples."""
    region_left_px: Annotated[int, LIVE] = Field(0, ge=0)
    """First column of the mirrors that show the patterns."""
    region_top_px: Annotated[int, LIVE] = Field(0, ge=0)
    """First row of those mirrors."""
    region_width_px: Annotated[int, LIVE] = Field(ge=16)
    """Width of the region, in mirrors: a whole multiple of the patterns' width."""
    region_height_px: Annotated[int, LIVE] = Field(ge=16)
    """Height of the region, in mirrors: a whole multiple of the patterns' height."""

    @property
    @abstractmethod
    def capabilities(self) -> ProjectorCapabilities: ...

    @property
    def period_s(self) -> float:
        return (self.exposure_us + self.dark_us) * 1e-6

    @model_validator(mode="after")
    def _region_fits(self) -> Self:
        right, bottom = self.region_left_px + self.region_width_px, self.region_top_px + self.region_height_px
        columns, rows = self.capabilities.mirror_columns, self.capabilities.mirror_rows
        if right > columns or bottom > rows:
            raise ValueError(
                f"the region ends at column {right}, row {bottom}, beyond the {columns}x{rows} "
                "mirrors; lower region_left_px, region_top_px or the region's size"
            )
        return self


@dataclass(frozen=True, kw_only=True)
class DigitiserCapabilities:
    """Samples are in `unit`, and `full_scale` is in `level_unit`. The two differ for a counter."""

    highest_rate_hz: float
    """On each of the two channels."""
    full_scale: float
    step: float
    """Between two neighbouring codes."""
    marker_bleed: float = 0.005
    """The most that a high marker adds to the detector's channel."""
    unit: str = "V"
    bandwidths_hz: Mapping[int, float] | None = None
    """Of the detector, for each gain in dB. None for one with a single gain that settles within a sample."""

    @classmethod
    def of_counter(cls, highest_rate_hz: float, highest_count_rate_hz: float) -> Self:
        return cls(
            highest_rate_hz=highest_rate_hz,
            full_scale=highest_count_rate_hz,
            step=1,
            marker_bleed=0,
            unit=COUNT_UNIT,
        )

    @property
    def counts_photons(self) -> bool:
        """Then a reading is the sum of an exposure's samples, with Poisson noise, instead of their mean."""
        return self.unit == COUNT_UNIT

    @property
    def level_unit(self) -> str:
        return f"{self.unit}/s" if self.counts_photons else self.unit

    @property
    def detector(self) -> str:
        return "photon counter" if self.counts_photons else "photodiode"


class DigitiserSettings(DeviceSettings):
    """A device that samples the detector and the projector's marker on one clock."""

    device_kind = "digitiser"
    detector_fields: ClassVar[tuple[str, ...]] = ("driver", "gain_db")
    """The settings on which the detector's calibrations depend."""

    rate_hz: Annotated[float, LIVE] = Field(10_000.0, ge=100)
    """Samples a second on each channel."""
    gain_db: Annotated[int, LIVE] = 0
    """Where the detector's gain switch stands. It sets the settling time."""
    saturation_v: float = Field(9.9, gt=0)
    """A sweep in which a photodiode reaches this level, or the digitiser's full scale, is rejected."""

    @property
    @abstractmethod
    def capabilities(self) -> DigitiserCapabilities: ...

    @property
    def bandwidths_hz(self) -> Mapping[int, float]:
        """The detector's nominal bandwidth at each of its gains."""
        return self.capabilities.bandwidths_hz or {0: math.inf}

    @property
    def highest_level(self) -> float:
        """The top code of a converter lies a step under its full scale."""
        able = self.capabilities
        return able.full_scale if able.counts_photons else min(self.saturation_v, able.full_scale - able.step)

    @model_validator(mode="after")
    def _within_capabilities(self) -> Self:
        if self.rate_hz > (highest_hz := self.capabilities.highest_rate_hz):
            raise ValueError(f"rate_hz is {self.rate_hz:.10g}; use {highest_hz:.10g} or less")
        if self.gain_db not in self.bandwidths_hz:
            raise ValueError(f"gain_db is {self.gain_db}; choose from {sorted(self.bandwidths_hz)}")
        return self
