"""Turbid water. NTU has no universal conversion to optics, so these laws are assumptions."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

_OPTICS_BLUR = 0.005
_HALO_BLUR = 0.12
_MISREGISTRATION = (0.003, -0.004)
"""Lengths are shares of the field's side."""


@dataclass(frozen=True)
class Water:
    turbidity_ntu: float

    @property
    def transmission(self) -> float:
        return math.exp(-self.turbidity_ntu / 45)

    @property
    def blur(self) -> float:
        """Standard deviation of the core: one pixel of 32 at 40 NTU."""
        return math.hypot(_OPTICS_BLUR, self.turbidity_ntu / 40 / 32)

    @property
    def halo_share(self) -> float:
        return 0.15 * self.turbidity_ntu / 60

    @property
    def veil(self) -> float:
        """Light that reaches the photodiode without meeting the target, as a transmittance."""
        return 0.02 * self.turbidity_ntu / 60

    @property
    def scintillation(self) -> float:
        """Relative noise of one sample, from particles that cross the beam."""
        return 0.04 * math.pow(self.turbidity_ntu / 60, 1.3)

    @property
    def flicker(self) -> float:
        """Relative size of the slow changes that bubbles make."""
        return 0.003 * self.turbidity_ntu / 60

    def sensitivity(self, target: NDArray[np.float32]) -> NDArray[np.float64]:
        """The share of the light from each point of the field that arrives at the photodiode.

        Scatter before the target blurs the patterns, which is the same as blurring the target.
        """
        rows, columns = ((np.arange(length) + 0.5) / length for length in target.shape)
        beam = np.exp(-0.25 * ((rows[:, None] - 0.46) ** 2 + (columns - 0.53) ** 2))
        seen = (1 - self.halo_share) * _blurred(target, self.blur)
        if self.halo_share:
            seen += self.halo_share * _blurred(target, _HALO_BLUR)
        sensitivity: NDArray[np.float64] = self.transmission * beam * (seen + self.veil)
        return sensitivity


def _blurred(image: NDArray[np.float32], sigma: float) -> NDArray[np.float64]:
    """Light that is scattered out of the field is lost."""
    down, across = map(_blur_matrix, image.shape, _MISREGISTRATION, (sigma, sigma))
    return (down @ image @ across.T).astype(np.float64)


@lru_cache(maxsize=8)
def _blur_matrix(length: int, shift: float, sigma: float) -> NDArray[np.float32]:
    kernel = np.exp(-0.5 * ((np.arange(1 - length, length) / length - shift) / sigma) ** 2)
    kernel[kernel < 1e-6] = 0  # Products of far smaller numbers would be denormal, and slow.
    matrix = kernel[np.arange(length)[:, None] - np.arange(length) + length - 1] / kernel.sum()
    return np.asarray(matrix, np.float32)
