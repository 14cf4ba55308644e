"""Light that is scattered forwards spreads an echo into the open water round it, and makes it trail off late.

That trail tells a halo from a dim surface.
"""

import numpy as np

from scotopic.pipelines.lidar.kernel import Doubles, subroutine
from scotopic.pipelines.lidar.pulse import Pulse

_PEAK_OVER_TRAIL = 2.6
_CELL_SIGMAS = 3.0
_CLEAR_WATER_SHARE = 0.04
_CLEAR_SHADOW = 0.6
_OUTSIDE_SHARE = 0.55
_HOPELESS_SHARE = 0.3


def halo_photons(
    positions: Doubles, photons: Doubles, late: Doubles, variance: Doubles, pulse: Pulse
) -> Doubles:
    """For each surface, the echo that the trails of the bright ones at or just before its depth amount to.

    It is zero throughout if the scene shows no forward scatter.
    """
    scale = _PEAK_OVER_TRAIL * pulse.width_bins
    weights = photons.reshape(-1) ** 2
    trails = weights * late.reshape(-1)
    least_trail = trails.sum() - 2 * np.sqrt(weights**2 @ variance.reshape(-1))
    if scale * least_trail <= _CLEAR_WATER_SHARE * (weights @ photons.reshape(-1)):
        return np.zeros_like(photons)
    cells = (np.maximum(np.nan_to_num(positions), 0) / (_CELL_SIGMAS * pulse.sigma_bins)).astype(np.int64)
    trail, weight = (
        np.convolve(np.bincount(cells.reshape(-1), x), np.ones(4))[1:] for x in (trails, weights)
    )
    return np.asarray(np.maximum(scale * trail / (weight + 1e-9), 1e-9))[cells]


@subroutine
def glow_of(
    photons: float, late: float, late_error: float, passing: float, halo: float, sigma_bins: float
) -> float:
    """The counts a bin to put down to a halo, where `halo_photons` gives `halo`."""
    if halo == 0 or passing < _CLEAR_SHADOW:
        return 0.0
    likely = _OUTSIDE_SHARE * halo / (2 * np.sqrt(np.pi) * sigma_bins)
    if photons < _HOPELESS_SHARE * halo:
        return float(likely)
    if photons < halo:  # So dim an echo must show that it has no trail.
        return _PEAK_OVER_TRAIL * max(late + 2 * late_error, 0.0)
    return _PEAK_OVER_TRAIL * late if late > 2.5 * late_error else float(likely)
