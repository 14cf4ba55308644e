"""The ideal model of a sweep, for training and for benchmarks: blur, masks and white noise."""

from functools import lru_cache

import numpy as np
from numpy.random import Generator

from scotopic.pipelines.cosines import cosine_basis
from scotopic.pipelines.single_pixel.preparation.prior import Floats

UPSCALE = 3
"""Networks give this many image pixels along each side of a pattern pixel."""


def as_patterns_see(scene: Floats, shape: tuple[int, int], blur_px: float = 0.0) -> Floats:
    """A scene on a finer grid, blurred by a Gaussian of `blur_px` pattern pixels and averaged over each."""
    down = _blur_and_bin(scene.shape[-2], shape[0], blur_px)
    return down @ scene @ _blur_and_bin(scene.shape[-1], shape[1], blur_px).T


@lru_cache(maxsize=64)
def _blur_and_bin(fine: int, coarse: int, blur_px: float) -> Floats:
    basis = cosine_basis(fine)
    response = np.exp(-0.5 * (np.pi * np.arange(fine) * blur_px / coarse) ** 2).astype(np.float32)
    binned: Floats = (basis.T.reshape(coarse, -1, fine).mean(axis=1) * response) @ basis
    return binned


def bicubic(image: Floats, factor: int = UPSCALE) -> Floats:
    """Enlarged as torch does it."""
    return _bicubic_matrix(image.shape[-2], factor) @ image @ _bicubic_matrix(image.shape[-1], factor).T


@lru_cache(maxsize=8)
def _bicubic_matrix(length: int, factor: int) -> Floats:
    sources = np.arange(-2, length + 2)
    gap = np.abs((np.arange(length * factor)[:, None] + 0.5) / factor - 0.5 - sources)
    near, far = (1.25 * gap - 2.25) * gap**2 + 1, -0.75 * (gap - 1) * (gap - 2) ** 2
    kernel = np.where(gap < 1, near, np.where(gap < 2, far, 0))
    matrix: Floats = (kernel @ np.eye(length)[sources.clip(0, length - 1)]).astype(np.float32)
    return matrix


def noise_deviation(seen: Floats, snr_db: float) -> float:
    """Detector noise `snr_db` below the spread of the readings that random masks give for this image.

    It does not depend on the patterns in use, so that pattern sets compare under the same noise.
    """
    return float(np.linalg.norm(seen) / 2 * 10 ** (-snr_db / 20))


def noisy_readings(masks: Floats, seen: Floats, snr_db: float, rng: Generator) -> Floats:
    """One exposure for each of the (M, H, W) masks."""
    noise = noise_deviation(seen, snr_db) * rng.standard_normal(len(masks), np.float32)
    return masks.reshape(len(masks), -1) @ seen.ravel() + noise
