"""How far a depth map is from the truth."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class DepthScore(NamedTuple):
    missed: float
    """The share of surface pixels with no answer, or one that is off by more than the tolerance."""
    invented: float
    """The share of the pixels with no surface that were given one."""
    median_error: float
    rmse: float
    """Both are over the surface pixels that have an answer."""


def score_depth(depth: NDArray[Any], truth: NDArray[Any], tolerance: float) -> DepthScore:
    """Both maps are NaN where there is no surface."""
    is_surface = np.isfinite(truth)
    errors = np.abs(depth - truth)[is_surface].astype(np.float64)
    answered = errors[np.isfinite(errors)]
    return DepthScore(
        missed=float(np.count_nonzero(~(errors <= tolerance)) / max(len(errors), 1)),
        invented=float(np.isfinite(depth[~is_surface]).sum() / max(np.count_nonzero(~is_surface), 1)),
        median_error=float(np.median(answered)) if len(answered) else np.nan,
        rmse=float(np.sqrt(np.mean(answered**2))) if len(answered) else np.nan,
    )
