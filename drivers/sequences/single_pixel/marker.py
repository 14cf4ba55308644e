"""Splits the detector's samples into one reading per pattern, on the edges of the projector's marker."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from scotopic.config.errors import DeviceError
from scotopic.config.frames import Meta
from scotopic.config.single_pixel.sequence import SinglePixelSequenceSettings
from scotopic.drivers.kinds.digitiser import Digitiser
from scotopic.drivers.kinds.projector import Projector

LEAD_SAMPLES = 4
_CLOCK_TOLERANCE = 1e-3
_MIN_SWING_V = 0.8
"""Below any logic level, and far above the noise of a connected input."""


class RejectedSweepError(DeviceError):
    """The samples cannot be trusted. Another try may succeed."""


@dataclass(frozen=True)
class Timing:
    """One pass of the projector as the digitiser should see it. Lengths are in samples."""

    patterns: int
    exposure: float
    period: float
    settling: int
    blanks: int = 0
    """Exposures after the patterns, which check the upload."""

    counting_rate_hz: float | None = None
    """The sample rate, if the samples are counts."""

    @classmethod
    def of(
        cls, settings: SinglePixelSequenceSettings, dmd: Projector[Any], daq: Digitiser[Any], patterns: int
    ) -> Self:
        return cls(
            patterns=patterns,
            exposure=dmd.settings.exposure_us * daq.rate_hz / 1e6,
            period=dmd.settings.period_s * daq.rate_hz,
            settling=settings.settling_samples(daq.settings),
            counting_rate_hz=daq.rate_hz if daq.capabilities.counts_photons else None,
        )

    @property
    def pulses(self) -> int:
        return self.patterns + self.blanks

    @property
    def gate(self) -> int:
        """The settled samples that every exposure has, however it falls between two ticks."""
        return math.floor(self.exposure) - self.settling - 1

    @property
    def level_per_reading(self) -> float:
        """From counts in a gate to counts a second. A voltage is a level already."""
        return self.counting_rate_hz / self.gate if self.counting_rate_hz else 1.0

    def window(self, pulses: int) -> int:
        """Samples that hold so many exposures with their lead-in."""
        return LEAD_SAMPLES + math.ceil(pulses * self.period * (1 + _CLOCK_TOLERANCE)) + 2

    def description(self) -> Meta:
        gate = {"gate_us": 1e6 / self.level_per_reading} if self.counting_rate_hz else {}
        return {"settling_samples": self.settling, **gate}


@dataclass(frozen=True)
class Readings:
    """In volts, or in counts within a gate."""

    levels: NDArray[np.float64]
    variances: NDArray[np.float64]
    dark: float
    """What a reading would be outside the exposures."""
    floor: float
    """The same just before them, by when even a slow detector has settled."""
    floor_noise: float
    """How far a reading with no light may stray from that, through hum and room light too."""
    peak: float
    """The highest level, in volts or counts a second."""

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(
            np.concatenate([part.levels for part in parts]),
            np.concatenate([part.variances for part in parts]),
            sum(part.dark for part in parts) / len(parts),
            min(part.floor for part in parts),
            max(part.floor_noise for part in parts),
            max(part.peak for part in parts),
        )


def find_pulses(marker_v: NDArray[np.float64]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The first sample of each high stretch, and the first one after it."""
    low_v, high_v = marker_v.min(), marker_v.max()
    is_high = (marker_v > (low_v + high_v) / 2) & (high_v - low_v >= _MIN_SWING_V)
    edges = np.flatnonzero(np.diff(is_high, prepend=False, append=False))
    return edges[0::2], edges[1::2]


def split_readings(samples: NDArray[np.float64], timing: Timing, marker_advice: str) -> Readings:
    """Average or count the settled samples of each pulse, or raise `RejectedSweepError`."""
    detector, marker_v = samples
    rises, falls = find_pulses(marker_v)
    if problem := _problem_with_pulses(rises, falls, timing):
        raise RejectedSweepError(problem, marker_advice)
    # A fast card also sees the mirrors turn, so the first half of each darkness is left out.
    dark_starts = np.maximum(falls[:-1] + timing.settling, (falls[:-1] + rises[1:]) // 2)
    between = detector[_stretches(np.r_[0, dark_starts], rises)[0]]
    if timing.counting_rate_hz:
        counts = detector[rises[:, None] + timing.settling + np.arange(timing.gate)].sum(axis=1)
        dark = timing.gate * float(between.mean())
        # A Poisson count is its own variance, and the dark count is itself an estimate.
        noise = math.sqrt(1 + dark * (1 + timing.gate / len(between)))
        return Readings(counts, counts, dark, dark, noise, float(counts.max()) * timing.level_per_reading)
    lit, pulse = _stretches(rises + timing.settling, falls - 1)
    lengths = np.bincount(pulse)
    volts = np.bincount(pulse, detector[lit]) / lengths
    scatters_v2 = np.bincount(pulse, (detector[lit] - volts[pulse]) ** 2) / np.maximum(lengths - 1, 1)
    # The scatter of single samples, just before exposures and within blank ones, has the slow noise too.
    before_v = detector[rises - 1]
    blank_v2 = np.median(scatters_v2[-timing.blanks :]) if timing.blanks else 0.0
    noise_v = max(float(before_v.std()), math.sqrt(blank_v2))
    dark_v, floor_v, peak_v = float(between.mean()), float(np.median(before_v)), float(np.abs(detector).max())
    return Readings(volts, scatters_v2 / lengths, dark_v, floor_v, noise_v, peak_v)


def _problem_with_pulses(rises: NDArray[np.intp], falls: NDArray[np.intp], timing: Timing) -> str:
    if len(rises) != timing.pulses:
        return f"saw {max(len(rises) - timing.blanks, 0)} marker pulses for {timing.patterns} patterns"
    # A lost pulse and a stray one would leave the count right and shift every reading between them.
    widths = falls - rises
    if (
        rises[0] == 0
        or widths.min() < timing.settling + 2
        or np.abs(widths - timing.exposure).max() > math.ceil(2 + 0.02 * timing.exposure)
        or np.any(np.abs(np.diff(rises) - timing.period) > timing.period / 2)
    ):
        return "the marker pulses do not have the patterns' timing"
    return ""


def _stretches(
    starts: NDArray[np.intp], stops: NDArray[np.intp]
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Every index in the ranges, and the number of the range that it is in."""
    lengths = np.maximum(stops - starts, 0)
    owner = np.repeat(np.arange(len(starts)), lengths)
    return np.arange(len(owner)) + (starts + lengths - np.cumsum(lengths))[owner], owner
