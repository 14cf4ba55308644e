"""Turns each pixel's TDC codes into histograms on one forward time axis."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from scotopic.config.lidar.timing import FrameTiming
from scotopic.pipelines.lidar.kernel import Doubles, Floats, Integers, kernel
from scotopic.pipelines.lidar.preparation.code_counts import CodeCounts, new_code_counts
from scotopic.pipelines.lidar.preparation.prefetch import prefetch
from scotopic.pipelines.lidar.preparation.window import Tally


@dataclass(frozen=True)
class PixelTiming:
    """As `scotopic.config.lidar.calibration` defines them, with pixels row by row."""

    bin_width_ps: Doubles
    skew_ps: Doubles
    zero_range_ps: float
    skew_sigma_ps: Doubles | float = 0.0
    width_sigma: Doubles | float = 0.0
    """How unsure values that were learned still are. This one is a share of the bin width."""


def aligned_cube(tally: Tally, timing: FrameTiming, pixels: PixelTiming) -> Floats:
    """Counts as (row, column, bin), with bin `b` centred on `gate_start_ps + b * bin_width_ps`."""
    times_ps = timing.gate_start_ps + np.arange(timing.gate_bins) * timing.bin_width_ps
    intervals_ps = timing.interval_ps(times_ps, pixels.zero_range_ps)
    shifts = -timing.sign * pixels.skew_ps / timing.bin_width_ps
    gains = timing.bin_width_ps / pixels.bin_width_ps
    cube = np.zeros((len(tally.counts), timing.gate_bins), np.float32)
    codes = np.zeros(tally.code_count + 2, np.float32)
    room = np.empty(timing.gate_bins, np.uint32), np.empty(timing.gate_bins, np.float32)
    # With a divided sync, the echoes of several pulses share each sync period.
    for pulse in range(timing.sync_divider):
        nominal = ((intervals_ps + pulse * timing.laser_period_ps) / timing.bin_width_ps).astype(np.float32)
        reach = (np.array([nominal.min(), nominal.max()]) - shifts[:, None]) * gains[:, None] + [-1, 3]
        spans = reach.clip(timing.first_good_code, [tally.code_count - 1, tally.code_count]).astype(np.int64)
        _resample(tally.counts, spans, nominal, shifts, gains, codes, *room, cube)
    return cube.reshape(*tally.shape, -1)


def warm_up_alignment() -> None:
    floats, doubles = np.zeros(0, np.float32), np.zeros(0)
    spans, cube = np.zeros((0, 2), np.int64), np.zeros((0, 0), np.float32)
    _resample(
        new_code_counts(0, 0), spans, floats, doubles, doubles, floats, np.zeros(0, np.uint32), floats, cube
    )


@kernel
def _resample(
    counts: CodeCounts,
    spans: Integers,
    nominal: Floats,
    shifts: Doubles,
    gains: Doubles,
    codes: Floats,
    wholes: NDArray[np.uint32],
    fractions: Floats,
    cube: Floats,
) -> None:
    """`spans` are each pixel's good codes near the gate. `codes` is zeros, two more than there are codes.

    `wholes` and `fractions` are room for each bin's code. Worked out in a loop of their own, they vectorise.
    """
    top = np.float32(len(codes) - 2 - 0.001)
    for pixel in range(len(counts)):
        shift, gain = np.float32(shifts[pixel]), np.float32(gains[pixel])
        first, stop, row = spans[pixel, 0], spans[pixel, 1], cube[pixel]
        for ahead in range(first, stop, 16):
            prefetch(counts, (pixel + 2) * counts.shape[1] + ahead)
        source, good = counts[pixel, first:stop], codes[first:stop]
        for index in range(len(good)):
            good[index] = gain * np.float32(source[index])
        for index in range(len(row)):
            code = min(max((nominal[index] - shift) * gain, np.float32(0)), top)
            wholes[index], fractions[index] = np.int32(code), code - np.float32(np.int32(code))
        for index in range(len(row)):
            low = codes[wholes[index]]
            row[index] += low + fractions[index] * (codes[wholes[index] + np.uint32(1)] - low)
