"""The discrete cosine transform as a matrix, which beats an FFT on small images and patches."""

from functools import cache

import numpy as np
from numpy.typing import NDArray


@cache
def cosine_basis(length: int) -> NDArray[np.float32]:
    """The orthonormal DCT-II, one frequency a row."""
    frequency, position = np.ogrid[:length, :length]
    basis = np.cos(np.pi * frequency * (position + 0.5) / length)
    unit_rows: NDArray[np.float32] = (basis / np.linalg.norm(basis, axis=1, keepdims=True)).astype(np.float32)
    return unit_rows
