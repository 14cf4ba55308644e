"""Light that is scattered forwards spreads an echo into the open water round it, and makes it trail off late.

That trail tells a halo from a dim surface.
"""

import numpy as np

from scotopic.pipelines.lidar.candidates import Candidates
from scotopic.pipelines.lidar.kernel import Doubles, Flags, subroutine
from scotopic.pipelines.lidar.pulse import Pulse

_PEAK_OVER_TRAIL = 2.6
_CELL_SIGMAS = 3.0
_TRAIL_SIGMAS = 12.0
_CLEAR_ECHO_PHOTONS = 5.0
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
    weighted = weights * late.reshape(-1)
    least_trail = weighted.sum() - 2 * np.sqrt(weights**2 @ variance.reshape(-1))
    if scale * least_trail <= _CLEAR_WATER_SHARE * (weights @ photons.reshape(-1)):
        return np.zeros_like(photons)
    cells = (np.maximum(np.nan_to_num(positions), 0) / (_CELL_SIGMAS * pulse.sigma_bins)).astype(np.int64)
    trail, weight = (
        np.convolve(np.bincount(cells.reshape(-1), x), np.ones(4))[1:] for x in (weighted, weights)
    )
    return np.asarray(np.maximum(scale * trail / (weight + 1e-9), 1e-9))[cells]


def direct_photons(photons: Doubles, halo: Doubles) -> Doubles:
    """What is left of an echo beside an outline once the halo is taken off."""
    return photons - _OUTSIDE_SHARE * halo


def trails(found: Candidates, own_photons: Doubles, sigma_bins: float) -> Flags:
    """Candidates just behind a much brighter one that the pixel does see. A shadow seems to start there."""
    is_seen = (found.photons > _CLEAR_ECHO_PHOTONS) & (own_photons > found.photons / 3)
    gaps = found.positions[:, :, None] - found.positions[:, None, :]
    is_dimmer = 2 * found.photons[:, :, None] < found.photons[:, None, :]
    return np.asarray(
        ((gaps > 0) & (gaps < _TRAIL_SIGMAS * sigma_bins) & is_dimmer & is_seen[:, None, :]).any(axis=2)
    )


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
