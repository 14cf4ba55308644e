"""The detector's dark level, signal range and settling, from the DAQ's samples."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scotopic.config.errors import InputError

Values = NDArray[np.float64]

_LEAST_STEP_OVER_NOISE = 20.0
_LEAST_PEAK_OVER_NOISE = 10.0
_PHASES_PER_SAMPLE = 10
_SURE_SIGMAS = 4.0
_ANY_PHASE_SIGMAS = 5.5
"""A fast card has thousands of phases, and noise must not make one of them look unsettled."""


class Pass(NamedTuple):
    """Evenly spaced exposures. A photon counter's levels are counts a second in place of volts."""

    photodiode_v: Values
    rises: NDArray[np.intp]
    """The first sample of each marker pulse."""
    width: int
    """Samples in the shortest pulse."""
    unit: str = "V"

    @property
    def before_v(self) -> Values:
        """The last sample before each exposure, with every mirror off."""
        return self.photodiode_v[self.rises - 1]

    @property
    def during_v(self) -> Values:
        """(exposure, sample), without the edges."""
        return self.photodiode_v.take(self.rises[:, None] + np.arange(1, self.width - 1))

    @property
    def readings_v(self) -> Values:
        """Means that leave out no settling time."""
        means: Values = self.during_v.mean(axis=1)
        return means


class StepResponse(NamedTuple):
    """Times are in samples after the marker's edge."""

    times: Values
    shares: Values
    """Of the settled level."""
    time_constant: float
    settled_after: float


def spelled(level: float, unit: str) -> str:
    return f"{1000 * level:.2f} mV" if unit == "V" else f"{level:,.0f} {unit}"


def dark_readings(passes: Sequence[Pass], marker_bleed_v: float) -> Values:
    """One for each exposure, once it is clear that the patterns bring no light."""
    readings_v = np.concatenate([each.readings_v for each in passes])
    signal_v = readings_v - np.concatenate([each.before_v for each in passes])
    # A dark counter's few samples before the exposures may all be zero, and then show none of their noise.
    sample_noise_v = math.sqrt(np.concatenate([each.during_v.var(axis=1) for each in passes]).mean())
    doubt_v = max(signal_v.std(), sample_noise_v) / math.sqrt(len(signal_v))
    if signal_v.mean() > marker_bleed_v + _SURE_SIGMAS * doubt_v:
        raise InputError(
            f"the patterns add {spelled(signal_v.mean(), passes[0].unit)}, so light still reaches the "
            "detector; switch the light source off or block it"
        )
    return readings_v


def signal_range(passes: Sequence[Pass], step_v: float) -> tuple[float, float]:
    """The level between exposures, and the highest sample. `step_v` is one code of the converter."""
    before_v = np.concatenate([each.before_v for each in passes])
    floor_v, peak_v = float(before_v.mean()), max(float(each.photodiode_v.max()) for each in passes)
    if peak_v - floor_v < _LEAST_PEAK_OVER_NOISE * max(float(before_v.std()), step_v / math.sqrt(12)):
        raise InputError(
            f"the signal of {1000 * (peak_v - floor_v):.1f} mV is lost in the noise; switch the light on, "
            "align the photodiode, or turn its gain up"
        )
    return floor_v, peak_v


def count_rate_range(passes: Sequence[Pass]) -> tuple[float, float]:
    """The rate between exposures, and in the brightest. Single samples hold too few counts to tell."""
    before = np.concatenate([each.before_v for each in passes])
    readings = np.concatenate([each.readings_v for each in passes])
    doubt = math.hypot(before.std(), readings.std()) / math.sqrt(len(readings))
    if readings.mean() - before.mean() <= _SURE_SIGMAS * doubt:
        raise InputError("the signal is lost in the noise; switch the light on, or align the detector")
    return float(before.mean()), float(readings.max())


def step_response(passes: Sequence[Pass], exposure: float, tolerance: float) -> StepResponse:
    """Overlay all rising edges. Exposures that start at every phase of the clock resolve parts of a sample.

    `exposure` is in samples, and as much darkness must come before each. `tolerance` is a share of the step.
    """
    from scipy.optimize import least_squares

    times, shares = (
        np.concatenate(parts, axis=None) for parts in zip(*(_edges(p, exposure) for p in passes), strict=True)
    )

    def misfit(guess: Values) -> Values:
        start, time_constant = guess
        errors: Values = -np.expm1(-np.maximum(times - start, 0) / time_constant) - shares
        return errors

    phases = np.floor(times * _PHASES_PER_SAMPLE).astype(np.intp)
    phases -= phases.min()
    counts = np.bincount(phases)
    used = counts > 0
    phase_times, phase_shares = (
        np.bincount(phases, values)[used] / counts[used] for values in (times, shares)
    )
    rising, risen = (float(phase_times[np.argmax(phase_shares > share)]) for share in (0.1, 0.7))
    guess = rising - 0.1, max(risen - rising, 0.05)
    start, time_constant = least_squares(misfit, guess, bounds=((-np.inf, 1e-3), np.inf)).x
    # A real amplifier may ring or creep, which one pole does not describe.
    doubt = _ANY_PHASE_SIGMAS * shares[times > exposure / 2].std() / np.sqrt(counts[used])
    last_unsettled = phase_times[np.abs(phase_shares - 1) > tolerance + doubt].max()
    settled_after = max(start - time_constant * math.log(tolerance), last_unsettled)
    if settled_after > exposure / 2:
        raise InputError("the detector had not settled half-way through an exposure; raise exposure_us")
    return StepResponse(phase_times, phase_shares, float(time_constant), float(settled_after))


def _edges(sweep: Pass, exposure: float) -> tuple[Values, Values]:
    """Each sample near a rising edge: its time, and its share of the step."""
    numbers = np.arange(len(sweep.rises))
    # An edge comes half a sample before its first high sample, on average.
    edges = np.polyval(np.polyfit(numbers, sweep.rises, 1), numbers[1:]) - 0.5
    offsets = np.arange(-int(exposure / 2), int(exposure) - 2)
    indices = sweep.rises[1:, None] + offsets
    volts = sweep.photodiode_v[indices]
    volts = volts - volts[:, offsets < -2].mean(axis=1, keepdims=True)
    settled = volts[:, offsets >= exposure / 2]
    step_v, noise_v = float(settled.mean()), float(volts[:, offsets < -2].std())
    if step_v < _LEAST_STEP_OVER_NOISE * noise_v:
        raise InputError(
            f"the patterns give {spelled(step_v, sweep.unit)} over noise of {spelled(noise_v, sweep.unit)}, "
            "too little to see an edge; switch the light on and take the target out"
        )
    bright, near = settled.mean(axis=1) > step_v / 2, offsets >= -3
    shares = volts[bright] / settled[bright].mean(axis=1, keepdims=True)
    return (indices - edges[:, None])[bright][:, near], shares[:, near]
