"""Scores of an image against a reference. Images are (row, column) or (row, column, colour)."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from scotopic.config.errors import InputError

_SSIM_SIGMA_PX = 1.5
_SSIM_WINDOW_PX = 11


def mse(image: ArrayLike, reference: ArrayLike) -> float:
    first, second = _pair(image, reference)
    return float(np.mean(np.square(first - second)))


def psnr_db(image: ArrayLike, reference: ArrayLike, data_range: float = 1.0) -> float:
    """Infinite for identical images."""
    error = mse(image, reference)
    return math.inf if error == 0 else 10 * math.log10(data_range**2 / error)


def ssim(image: ArrayLike, reference: ArrayLike, data_range: float = 1.0) -> float:
    """Structural similarity in a Gaussian window of sigma 1.5, averaged over colours."""
    from skimage.metrics import structural_similarity

    first, second = _pair(image, reference)
    if first.ndim not in (2, 3) or min(first.shape[:2]) < _SSIM_WINDOW_PX:
        raise InputError(
            f"SSIM needs an image of at least {_SSIM_WINDOW_PX} pixels a side, not {first.shape}"
        )
    score = structural_similarity(
        first,
        second,
        data_range=data_range,
        gaussian_weights=True,
        sigma=_SSIM_SIGMA_PX,
        use_sample_covariance=False,
        channel_axis=2 if first.ndim == 3 else None,
    )
    return float(score)


def ncc(image: ArrayLike, reference: ArrayLike) -> float:
    """Normalised cross-correlation with the means removed, from -1 to 1. It is 0 if either image is flat."""
    first, second = (values - values.mean() for values in _pair(image, reference))
    scale = math.sqrt(np.vdot(first, first) * np.vdot(second, second))
    return float(np.vdot(first, second) / scale) if scale else 0.0


def visibility(image: ArrayLike) -> float:
    """Michelson contrast, (max - min) / (max + min), of an image or a profile. It is 0 for a dark one."""
    values = np.asarray(image, np.float64)
    brightest, darkest = float(values.max()), float(values.min())
    return (brightest - darkest) / (brightest + darkest) if brightest + darkest else 0.0


def region_visibility(image: ArrayLike, reference: ArrayLike) -> float:
    """Between the image's means over the bright and the dark parts of a reference from 0 to 1."""
    first, second = _pair(image, reference)
    return visibility([first[second > 0.5].mean(), first[second <= 0.5].mean()])


def best_gain(image: ArrayLike, reference: ArrayLike) -> float:
    """The factor that brings `image` closest to `reference` in the least-squares sense."""
    first, second = _pair(image, reference)
    energy = np.vdot(first, first)
    return float(np.vdot(first, second) / energy) if energy else 0.0


def _pair(image: ArrayLike, reference: ArrayLike) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    first, second = np.asarray(image, np.float64), np.asarray(reference, np.float64)
    if first.shape != second.shape:
        raise InputError(f"an image of {first.shape} cannot be scored against a reference of {second.shape}")
    return first, second
