"""Settings of the DLP LightCrafter 6500, and of NI's cards with a photodiode or a photon counter."""

from __future__ import annotations

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from scotopic.config.ni_daqmx import CardName, NiCardSettings
from scotopic.config.settings import LIVE
from scotopic.config.single_pixel.kinds import (
    DigitiserCapabilities,
    DigitiserSettings,
    ProjectorCapabilities,
    ProjectorSettings,
)

DLP6500 = ProjectorCapabilities(
    mirror_columns=1920,
    mirror_rows=1080,
    pattern_memory=400,
    shortest_exposure_us=105,
    patterns_per_piece=24,
    can_loop=True,
)
PDA36A2_BANDWIDTHS_HZ = {0: 12e6, 10: 1.6e6, 20: 1e6, 30: 260e3, 40: 90e3, 50: 28e3, 60: 9e3, 70: 3e3}
_FASTEST_CARD_HZ = 1e7
_COARSEST_CARD_BITS = 14
_LONGEST_TRIGGER_2_US = 20_000


class Dlpc900Settings(ProjectorSettings):
    """A DLP LightCrafter 6500."""

    region_left_px: Annotated[int, LIVE] = Field(448, ge=0, lt=DLP6500.mirror_columns)
    """First column of the mirrors that show the patterns."""
    region_top_px: Annotated[int, LIVE] = Field(28, ge=0, lt=DLP6500.mirror_rows)
    """First row of those mirrors."""
    region_width_px: Annotated[int, LIVE] = Field(1024, ge=16, le=DLP6500.mirror_columns)
    """Width of the region, in mirrors: a whole multiple of the patterns' width."""
    region_height_px: Annotated[int, LIVE] = Field(1024, ge=16, le=DLP6500.mirror_rows)
    """Height of the region, in mirrors: a whole multiple of the patterns' height."""
    marker_output: Literal[1, 2] = 1
    """The trigger output that is wired to the DAQ: TRIG_OUT_1 or TRIG_OUT_2."""
    usb_path: str | None = Field(None, max_length=1000)
    """The board's path as `scotopic doctor` lists it, needed only when several boards are plugged in."""
    serial_number: str | None = Field(None, max_length=126)
    """USB serial number. Boards often share one, so prefer `usb_path`."""
    reply_timeout_s: float = Field(3.0, ge=0.1, le=10)
    """How long the board may take to answer. Waking, a mode change and unpacking an image get 10 s."""

    @property
    def capabilities(self) -> ProjectorCapabilities:
        return DLP6500

    def hardware_id(self) -> str:
        return repr([self.driver, self.usb_path]) if self.usb_path else super().hardware_id()

    @model_validator(mode="after")
    def _marker_spans_exposure(self) -> Self:
        if self.marker_output == 2 and self.exposure_us > _LONGEST_TRIGGER_2_US:
            raise ValueError(
                f"TRIG_OUT_2 cannot mark more than {_LONGEST_TRIGGER_2_US} us; lower exposure_us, "
                "or use TRIG_OUT_1"
            )
        return self


class NiDigitiserSettings(NiCardSettings, DigitiserSettings):
    """The rig is checked against what any card might do, and the driver asks the card when it opens."""

    marker_input: int = Field(1, ge=0, le=255)
    """The analog input that the projector's marker is wired to: 1 is ai1."""
    rate_hz: Annotated[float, LIVE] = Field(100_000.0, ge=100, le=_FASTEST_CARD_HZ)
    """Samples a second on each input. A rate that the card cannot reach is refused with the card's limit."""


class NiPhotodiodeSettings(NiDigitiserSettings):
    """Any NI-DAQmx card that reads an amplified photodiode, such as a Thorlabs PDA36A2, and the marker."""

    detector_fields = (*DigitiserSettings.detector_fields, "photodiode_input")

    photodiode_input: int = Field(0, ge=0, le=255)
    """The photodiode's analog input: 0 is ai0."""
    range_v: float = Field(10.0, gt=0, le=10)
    """The highest voltage to expect from the photodiode. The card takes its narrowest range that holds it."""
    gain_db: Annotated[Literal[0, 10, 20, 30, 40, 50, 60, 70], LIVE] = 30
    """Where the photodiode's gain switch stands. Software cannot read it, and it sets the settling time."""

    @property
    def capabilities(self) -> DigitiserCapabilities:
        return DigitiserCapabilities(
            highest_rate_hz=_FASTEST_CARD_HZ,
            full_scale=self.range_v,
            step=2 * self.range_v / 2**_COARSEST_CARD_BITS,
            bandwidths_hz=PDA36A2_BANDWIDTHS_HZ,
        )

    @model_validator(mode="after")
    def _inputs_differ(self) -> Self:
        if self.photodiode_input == self.marker_input:
            raise ValueError("photodiode_input and marker_input are the same; give each its own input")
        return self


class Usb6001Settings(NiPhotodiodeSettings):
    """The driver `ni-daqmx`, with the defaults of a USB-6001."""

    rate_hz: Annotated[float, LIVE] = Field(10_000.0, ge=100, le=10_000)
    """Samples a second on each input. The two share one converter of 20,000."""
    simulated_card: CardName = "USB-6001"
    """The card that a simulated rig emulates."""


class NiCounterSettings(NiDigitiserSettings):
    """Any NI-DAQmx card whose counter can follow a sample clock, with a detector of single photons."""

    detector_fields = ("driver", "detector_pfi")

    counter: int = Field(0, ge=0, le=31)
    """The counter to use: 0 is ctr0."""
    detector_pfi: int = Field(8, ge=0, le=255)
    """The pin that the detector's pulses are wired to: 8 is PFI8."""
    highest_count_rate_hz: float = Field(5e6, ge=1000, le=1e8)
    """A sweep with an exposure above this is rejected, since the detector's dead time distorts it."""

    @property
    def capabilities(self) -> DigitiserCapabilities:
        return DigitiserCapabilities.of_counter(_FASTEST_CARD_HZ, self.highest_count_rate_hz)
