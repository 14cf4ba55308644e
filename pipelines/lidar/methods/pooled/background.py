"""The light that is no echo: one shape in time, scaled for each pixel."""

from typing import Literal, NamedTuple

import numpy as np
from scipy.ndimage import median_filter, uniform_filter

from scotopic.pipelines.lidar.kernel import Doubles, Floats

_MEDIAN_STRETCHES = 9
_SHAPE_PRIOR_COUNTS = 20.0
_LEVEL_PRIOR_COUNTS = 6.0


class Background(NamedTuple):
    """A pixel expects `levels[row, column] * shape[cell] + dark[row, column]` photons in a cell."""

    shape: Floats
    levels: Floats
    dark: Floats


def fit_background(summed: Doubles, beside: Doubles, hot_counts: Doubles) -> Background:
    """From the sum of the pixels that are not hot, and each pixel's photons beside its highest peak.

    It knows of no shadows and no halos, which are the network's to allow for.
    """
    shape = smooth_rate(summed) / max(int(np.count_nonzero(hot_counts == 0)), 1)
    beside = np.maximum(beside - hot_counts, 0)
    nearby = uniform_filter(beside, 5).clip(0) + 0.02
    levels = (beside + _LEVEL_PRIOR_COUNTS) / (1 + _LEVEL_PRIOR_COUNTS / nearby)
    # The smaller total is the truer: slopes add echoes to the shape, and tails add them to the levels.
    levels /= max(levels.mean(), shape.sum())
    return Background(*(each.astype(np.float32) for each in (shape, levels, hot_counts / len(summed))))


def smooth_rate(counts: Doubles, ends: Literal["mirror", "nearest"] = "mirror") -> Doubles:
    """Running medians of ever shorter stretches. Each leans on the one before until it has photons enough."""
    cells = np.arange(len(counts))
    rate = np.full(len(counts), (counts.sum() + 1) / len(counts))
    for power in range(int(np.log(max(len(counts) / 10, 1)) / np.log(3)), -1, -1):
        firsts = cells[:: 2 * 3**power]
        lengths = np.minimum(len(counts) - firsts, 2 * 3**power)
        # At an end, backscatter goes on rising, but a single stretch may well be a surface.
        rates = np.add.reduceat(counts, firsts) / lengths
        medians = median_filter(rates, _MEDIAN_STRETCHES, mode="nearest" if power else ends)
        measured = np.interp(cells, firsts + (lengths - 1) / 2, medians)
        rate = (measured * lengths[0] + _SHAPE_PRIOR_COUNTS) / (lengths[0] + _SHAPE_PRIOR_COUNTS / rate)
    return rate
