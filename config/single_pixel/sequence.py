"""The `[sequence]` table of the single-pixel bench, and the checks that span its devices."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from scotopic.config.errors import InputError, RigError
from scotopic.config.settings import LIVE, RigPath, Settings
from scotopic.config.single_pixel.kinds import DigitiserSettings, ProjectorCapabilities, ProjectorSettings
from scotopic.config.single_pixel.patterns import (
    DEFAULT_DITHER,
    DEFAULT_SEED,
    FOURIER_DITHERED,
    PatternName,
    PatternSet,
    check_named,
)

if TYPE_CHECKING:
    from scotopic.config.rig import Rig

MIN_SIZE = 16
MAX_SIZE = 128
MAX_COUNT = MAX_SIZE**2
MAX_SWEEP_SAMPLES = 4_000_000
MIN_DARK_SAMPLES = 3
MIN_USABLE_SAMPLES = 2


class SinglePixelSequenceSettings(Settings):
    """What one sweep shows."""

    patterns: Annotated[Literal[PatternName, "file"], LIVE] = "hadamard-radial"
    """The pattern set. `file` takes the masks in `pattern_file`."""
    size: Annotated[int, LIVE] = Field(32, ge=MIN_SIZE, le=MAX_SIZE)
    """Pixels along each side of a pattern: a power of two for Hadamard sets. A file has its own size."""
    count: Annotated[int | None, LIVE] = Field(None, ge=1, le=MAX_COUNT)
    """Patterns in a sweep, from the start of the set. By default one per pixel, or the whole file."""
    complements: Annotated[bool, LIVE] = False
    """Follow each pattern with its inverse, which cancels offset and drift and doubles the exposures."""
    seed: Annotated[int, LIVE] = Field(DEFAULT_SEED, ge=0, lt=2**32)
    """Chooses the random set. The shipped weights were trained for the default."""
    dither: Annotated[Literal[2, 4, 8, 16], LIVE] = DEFAULT_DITHER
    """Blocks of mirrors along each side of a Fourier pattern's pixel. 4 gives 17 grey levels."""
    pattern_file: RigPath | None = None
    """A .npy file of shape (M, H, W), holding 0 and 1, or -1 and +1."""
    settling_us: Annotated[float | None, LIVE] = Field(None, ge=0, le=50_000)
    """Time left out after each marker edge, beyond one sample. By default it follows from `daq.gain_db`."""
    max_rejected_sweeps: int = Field(5, ge=1, le=1000)
    """This many rejected sweeps in a row end the session."""
    check_uploads: Annotated[bool, LIVE] = True
    """Look for a bad upload with blank exposures, if the projector can have one. They take some memory."""
    loop: Annotated[bool, LIVE] = False
    """Let the projector repeat the set by itself, for video. The set must fit its memory."""
    hold: Annotated[Literal["nothing", "all-on", "all-off", "pattern"], LIVE] = "nothing"
    """For alignment, show only this, and publish the detector's level in place of sweeps."""
    hold_index: Annotated[int, LIVE] = Field(0, ge=0, lt=MAX_COUNT)
    """The pattern of the set that `hold = "pattern"` shows, counted from 0."""

    @property
    def is_holding(self) -> bool:
        return self.hold != "nothing"

    def projector(self, dmd: ProjectorSettings) -> ProjectorCapabilities:
        """As this sequence uses it: with no check of uploads, it needs no blanks."""
        return dmd.capabilities if self.check_uploads else replace(dmd.capabilities, patterns_per_piece=None)

    def pattern_set(self) -> PatternSet:
        if self.patterns != "file":
            return PatternSet.named(
                self.patterns,
                self.size,
                self.count,
                seed=self.seed,
                complements=self.complements,
                dither=self.dither,
            )
        try:
            return PatternSet.from_masks(self._file_masks(), complements=self.complements)
        except InputError as error:
            raise RigError(f"sequence.pattern_file: {error}") from None

    def dimensions(self) -> tuple[int, int, int]:
        """(M, H, W) of the set, without making it."""
        if self.patterns != "file":
            return self.count or self.size**2, self.size, self.size
        count, height, width = self._file_masks().shape
        return count, height, width

    def settling_s(self, daq: DigitiserSettings) -> float:
        """By default, the time in which one pole at the photodiode's bandwidth settles to 1 %."""
        return 0.73 / daq.bandwidths_hz[daq.gain_db] if self.settling_us is None else self.settling_us * 1e-6

    def settling_samples(self, daq: DigitiserSettings) -> int:
        """Samples left out after each marker edge."""
        return 1 + math.floor(self.settling_s(daq) * daq.rate_hz + 0.5)

    def check_rig(self, rig: Rig) -> None:
        dmd, daq = rig.device("dmd", ProjectorSettings), rig.device("daq", DigitiserSettings)
        rig.refuse_other_devices("dmd", "daq")
        count, height, width = self.dimensions()
        if self.patterns == "file":
            self.pattern_set()
        else:
            try:
                check_named(self.patterns, self.size, count)
            except InputError as error:
                is_count = count > self.size**2 or self.patterns == FOURIER_DITHERED
                raise RigError(f"sequence.{'count' if is_count else 'size'}: {error}") from None
        if self.hold == "pattern" and self.hold_index >= count:
            raise RigError(f"sequence.hold_index: the set has {count} patterns; use 0 to {count - 1}")
        cells = self.dither if self.patterns == FOURIER_DITHERED else 1
        for side, pixels, mirrors in (
            ("width", width * cells, dmd.region_width_px),
            ("height", height * cells, dmd.region_height_px),
        ):
            if mirrors % pixels:
                raise RigError(
                    f"devices.dmd.region_{side}_px: {mirrors} mirrors do not divide into {pixels} pattern "
                    f"pixels; use {max(mirrors // pixels, 1) * pixels}"
                    + (", or lower sequence.dither" if cells > 1 else "")
                )
        exposures = count * (2 if self.complements else 1)
        self._check_timing(dmd, daq, exposures)
        if self.loop and not dmd.capabilities.can_loop:
            raise RigError("sequence.loop: this projector cannot loop; set it to false")
        if self.loop and exposures > (room := self.projector(dmd).room_beside_blanks):
            raise RigError(
                f"sequence.count: {exposures} exposures do not fit the projector's memory, as sequence.loop "
                f"needs; use {room} or fewer"
            )

    def _check_timing(self, dmd: ProjectorSettings, daq: DigitiserSettings, exposures: int) -> None:
        least_dark_us = math.ceil(MIN_DARK_SAMPLES * 1e6 / daq.rate_hz)
        if dmd.dark_us < least_dark_us:
            raise RigError(
                f"devices.dmd.dark_us: {dmd.dark_us} is too short for the DAQ to tell the marker pulses "
                f"apart at {daq.rate_hz:g} samples/s; use {least_dark_us} or more"
            )
        # One sample goes at the falling edge, and one more when the two clocks slip past each other.
        least_samples = self.settling_samples(daq) + MIN_USABLE_SAMPLES + 2
        least_exposure_us = math.ceil(least_samples * 1e6 / daq.rate_hz)
        if dmd.exposure_us < least_exposure_us:
            raise RigError(
                f"devices.dmd.exposure_us: {dmd.exposure_us} leaves under {MIN_USABLE_SAMPLES} settled "
                f"samples at {daq.rate_hz:g} samples/s and {daq.gain_db} dB; use {least_exposure_us} or more"
            )
        for key, wanted_us, least_us in (
            ("exposure_us", dmd.exposure_us, dmd.capabilities.shortest_exposure_us),
            ("dark_us", dmd.dark_us, dmd.capabilities.shortest_dark_us),
        ):
            if wanted_us < least_us:
                raise RigError(
                    f"devices.dmd.{key}: {wanted_us} is too short for this projector; use {least_us} or more"
                )
        samples = exposures * dmd.period_s * daq.rate_hz
        if samples > MAX_SWEEP_SAMPLES:
            raise RigError(
                f"devices.daq.rate_hz: a sweep would take {samples:,.0f} samples, over the limit of "
                f"{MAX_SWEEP_SAMPLES:,}; lower the rate, dmd.exposure_us or sequence.count"
            )

    def _file_masks(self) -> NDArray[Any]:
        key, path = "sequence.pattern_file", self.pattern_file
        if path is None:
            raise RigError(f'{key}: is missing; name a .npy file in the rig file to use patterns = "file"')
        try:
            masks: NDArray[Any] = np.lib.format.open_memmap(path, mode="r")
        except OSError as error:
            raise RigError(f"{key}: cannot read {path} ({error.strerror}); correct the path") from None
        except (ValueError, EOFError):
            raise RigError(f"{key}: {path} is not a whole .npy array; write it with numpy.save") from None
        if masks.ndim != 3 or not all(MIN_SIZE <= side <= MAX_SIZE for side in masks.shape[1:]):
            raise RigError(
                f"{key}: {path} has shape {masks.shape}; give (M, H, W), sides {MIN_SIZE} to {MAX_SIZE}"
            )
        if not 0 < (self.count or len(masks)) <= min(len(masks), MAX_COUNT):
            raise RigError(
                f"sequence.count: {path} holds {len(masks)} patterns; use 1 to {min(len(masks), MAX_COUNT)}"
            )
        return masks[: self.count]
