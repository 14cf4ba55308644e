"""How far a scan's forward and backward lines lie apart, which shows the mirrors' lag."""

import numpy as np
from scipy.ndimage import gaussian_filter1d

from scotopic.config.errors import InputError
from scotopic.pipelines.lidar.kernel import Doubles

_SMOOTHING_PX = 1.5
_SURE_SIGMAS = 6.0


def line_shift_px(rates: Doubles) -> float:
    """How much further right things appear in the even rows of a picture than in its odd ones."""
    # Roots even out the photon noise, and slopes leave only the edges.
    slopes = gaussian_filter1d(np.sqrt(rates), _SMOOTHING_PX, axis=1, order=1, mode="nearest")
    # The mean of the rows above and below is not displaced by a slanted edge.
    even = (slopes[:-2:2] + slopes[2::2]) / 2
    odd, reach = slopes[1:-1:2], rates.shape[1] // 3
    shifts = np.arange(-reach, reach + 1)
    by_row = np.array([(even * np.roll(odd, shift, axis=1)).sum(axis=1) for shift in shifts])
    match = by_row.sum(axis=1)
    best = int(match.argmax())
    # Rows of pure noise would match by as much as they differ among themselves.
    noise = np.median(by_row.std(axis=1)) * np.sqrt(len(odd))
    if not (0 < best < len(match) - 1 and match[best] > _SURE_SIGMAS * noise):
        raise InputError(
            "the forward and backward lines show no edges in common; put bright and dark upright edges "
            "in the region, or raise duration_s or the dwell"
        )
    before, top, after = match[best - 1 : best + 2]
    return float(shifts[best] + (after - before) / (2 * (2 * top - before - after)))
