"""A sweep as plain arrays for a user's method: each reading is the sum of its pattern times the image."""

import math

import numpy as np
from numpy.typing import NDArray

from scotopic.config.errors import InputError
from scotopic.config.single_pixel.patterns import PatternSet
from scotopic.pipelines.single_pixel.preparation.prior import Floats

MAX_PATTERN_VALUES = 2**28
"""1 GiB, which holds every Hadamard pattern of 128 x 128."""


def reading_array(readings: NDArray[np.float64], *, signed: bool, dark: float | None) -> NDArray[np.float64]:
    """(M,): less the dark reading, which a difference of two has lost already."""
    if readings.ndim == 2:
        return readings[:, 0] - readings[:, 1]
    return readings - (0.0 if signed or dark is None else dark)


def variance_array(variances: NDArray[np.float64] | None) -> NDArray[np.float64] | None:
    """(M,): of each reading, or of each pair's difference."""
    return None if variances is None else variances.reshape(len(variances), -1).sum(axis=1)


def pattern_array(patterns: PatternSet, *, signed: bool) -> Floats:
    """(M, H, W) of 0 and 1, or of -1 and +1."""
    if patterns.count * math.prod(patterns.shape) > MAX_PATTERN_VALUES:
        raise InputError(
            f"{patterns.count} patterns of {patterns.shape[0]}x{patterns.shape[1]} are over the limit of "
            f"{MAX_PATTERN_VALUES:,} values in one array; use fewer, or take `pattern_set` by name"
        )
    array = patterns.masks().astype(np.float32)
    if signed:
        array *= 2
        array -= 1
    return array
