"""Fine texture, which the network smooths: a Wiener filter in the cosines of small overlapping windows.

A first picture says how strong each cosine of each window is, and so how far to believe the readings there.
"""

from functools import lru_cache

import numpy as np

from scotopic.pipelines.cosines import cosine_basis
from scotopic.pipelines.single_pixel.preparation.prior import Floats
from scotopic.pipelines.single_pixel.preparation.sweep import Sweep

_WINDOW_PX = 6


def with_textures(sweep: Sweep, first: Floats, noise: float) -> Floats:
    """`noise` is the variance of a typical coefficient."""
    sensing = sweep.sensing
    (down, rows), (across, columns) = map(_windows, first.shape)
    powers = np.square(down @ first @ across.T)
    gains = (powers / (powers + noise)).reshape(-1, len(rows), len(across) // len(columns), len(columns))
    gains[0, :, 0] = 1
    # A window that lets less noise through counts for more.
    trust = 1 / np.square(gains).sum(axis=(0, 2))
    weighted, total = (gains * trust[:, None]).reshape(powers.shape), rows.T @ trust @ columns

    def filtered(image: Floats) -> Floats:
        return down.T @ (weighted * (down @ image @ across.T)) @ across / total

    measured = first + sensing.correction(first, sweep.coefficients, sensing.trust)[0]
    image = filtered(measured)
    if sensing.is_complete:
        return image
    # One round of ADMM makes up for patterns that measure some things better than others.
    change = sensing.correction(2 * image - measured, sweep.coefficients, sensing.trust / 2)[0]
    return filtered(image + change)


@lru_cache(maxsize=4)
def _windows(length: int) -> tuple[Floats, Floats]:
    """Along one axis: (cosine and window, pixel) to the cosines, and (window, pixel) of what each covers."""
    side = min(_WINDOW_PX, length)
    picks = np.eye(length, dtype=np.float32)[np.arange(side)[:, None] + np.arange(length - side + 1)]
    return np.tensordot(cosine_basis(side), picks, 1).reshape(-1, length), picks.sum(axis=0)
