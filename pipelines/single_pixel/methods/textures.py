"""Fine texture, which the network smooths: a Wiener filter in the cosines of small overlapping windows.

A first picture says how strong each cosine of each window is, and so how far to believe the readings there.
"""

from functools import lru_cache

import numpy as np

from scotopic.pipelines.cosines import cosine_basis
from scotopic.pipelines.single_pixel.preparation.prior import Floats
from scotopic.pipelines.single_pixel.preparation.sweep import Sweep

_WINDOW_PX = 6
_FEWEST_WINDOWS = 40


def with_textures(sweep: Sweep, first: Floats, noise: float) -> Floats:
    """`noise` is the variance of a typical coefficient."""
    sensing = sweep.sensing
    (down, rows), (across, columns) = (_windows(length, _WINDOW_PX) for length in first.shape)
    powers = np.square(down @ first @ across.T)
    gains = (powers / (powers + noise)).reshape(-1, len(rows), len(across) // len(columns), len(columns))
    gains[0, :, 0] = 1
    # A window that lets less noise through counts for more.
    trust = 1 / np.square(gains).sum(axis=(0, 2))
    weighted, total = (gains * trust[:, None]).reshape(powers.shape), rows.T @ trust @ columns

    def filtered(image: Floats) -> Floats:
        kept: Floats = down.T @ (weighted * (down @ image @ across.T)) @ across / total
        return kept

    measured = first + sensing.correction(first, sweep.coefficients, sensing.trust)[0]
    image = filtered(measured)
    if sensing.is_complete:
        return image
    # One round of ADMM makes up for patterns that measure some things better than others.
    change = sensing.correction(2 * image - measured, sweep.coefficients, sensing.trust / np.float32(2))[0]
    return filtered(image + change)


def noise_where_flat(picture: Floats) -> float:
    """The variance of white noise, from the finest cosines of the 3 x 3 windows with least in the others."""
    (down, rows), (across, _) = (_windows(length, 3) for length in picture.shape)
    powers = (
        np.square(down @ picture @ across.T).reshape(3, len(rows), 3, -1).swapaxes(1, 2).reshape(3, 3, -1)
    )
    order = np.add.outer(np.arange(3), np.arange(3))
    coarse, fine = powers[(order == 1) | (order == 2)].sum(axis=0), powers[order > 2]
    return float(fine[:, coarse.argsort()[: max(len(coarse) // 20, _FEWEST_WINDOWS)]].mean())


@lru_cache(maxsize=8)
def _windows(length: int, side: int) -> tuple[Floats, Floats]:
    """Along one axis: (cosine and window, pixel) to the cosines, and (window, pixel) of what each covers."""
    side = min(side, length)
    picks = np.eye(length, dtype=np.float32)[np.arange(side)[:, None] + np.arange(length - side + 1)]
    return np.tensordot(cosine_basis(side), picks, 1).reshape(-1, length), picks.sum(axis=0)
