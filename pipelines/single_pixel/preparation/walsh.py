"""Hadamard pattern sets, through the fast transform and with no matrix."""

import numpy as np
from numpy.typing import NDArray

from scotopic.kernels import njit
from scotopic.pipelines.cosines import cosine_basis
from scotopic.pipelines.single_pixel.preparation.prior import (
    Fit,
    Floats,
    NoiseFit,
    from_cosines,
    scene_spectrum,
)
from scotopic.pipelines.single_pixel.preparation.sensing import Sensing

_WIENER_STEPS = 8


class WalshSensing(Sensing):
    """Centred, distinct Hadamard masks are orthogonal already, so the readings are the coefficients."""

    def __init__(self, rows: NDArray[np.int64], shape: tuple[int, int]) -> None:
        self.shape = shape
        self._rows = rows
        pixels = shape[0] * shape[1]
        self.gain = pixels**0.5 / 2
        self.precisions = np.ones(len(rows), np.float32)
        self.mean_mask = 0.5 + walsh_transform(self._spread(self.precisions)) * (self.gain / len(rows))
        self.level_readings = self.readings(self.level_coefficients)
        self._spectrum = scene_spectrum(shape)
        self._down, self._across = (_walsh_of_cosines(length) for length in shape)
        self.variances = (self._down**2 @ self._spectrum @ self._across.T**2).ravel()[rows]
        self.coverage = float(self.variances.sum() / pixels)
        self._noise_fit = NoiseFit(self.variances)

    def analyse(self, readings: Floats) -> tuple[Floats, Floats, Fit]:
        coefficients = readings / self.gain
        # The finest patterns hold the least of the scene, so they tell the offset best.
        offset = np.average(coefficients, weights=1 / self.variances)
        fit = self._noise_fit(coefficients - offset)
        weights = self._solve_wiener(coefficients - offset, fit.ratio)
        image = from_cosines(self._cosines(weights))
        # Where the noise is low, a few steps leave a misfit that the coefficients themselves can mend.
        misfit = coefficients - self.coefficients(image) - fit.ratio * weights
        image += walsh_transform(self._spread(misfit * self.variances / (self.variances + fit.ratio)))
        return coefficients, image, fit

    def components(self, readings: Floats) -> Floats:
        return readings / self.gain

    from_readings = components

    def _solve_wiener(self, residual: Floats, ratio: float) -> Floats:
        """Conjugate gradients on (covariance + ratio) w = coefficients + offset, with w summing to zero."""
        inverse = 1 / (self.variances + ratio)
        offset_weights = inverse / inverse.sum()
        weights, direction, previous_energy = np.zeros_like(residual), np.zeros_like(residual), 1.0
        for _ in range(_WIENER_STEPS):
            residual = residual - offset_weights @ residual
            scaled = residual * inverse
            energy = float(residual @ scaled)
            if energy < 1e-20:
                break
            direction = scaled + energy / previous_energy * direction
            response = (self._down @ self._cosines(direction) @ self._across.T).ravel()[self._rows]
            response += ratio * direction
            step = energy / float(direction @ response)
            weights += step * direction
            residual, previous_energy = residual - step * response, energy
        return weights

    def _cosines(self, weights: Floats) -> Floats:
        return self._spectrum * (self._down.T @ self._spread(weights) @ self._across)

    def _spread(self, values: Floats) -> Floats:
        full = np.zeros(self.shape, np.float32)
        full.ravel()[self._rows] = values
        return full

    def coefficients(self, image: Floats) -> Floats:
        coefficients: Floats = walsh_transform(image).ravel()[self._rows]
        coefficients -= coefficients.sum() / len(coefficients)
        return coefficients

    def readings(self, coefficients: Floats) -> Floats:
        return coefficients * self.gain

    def correction(self, image: Floats, coefficients: Floats, shares: Floats) -> tuple[Floats, Floats]:
        misfit = coefficients - self.coefficients(image)
        return walsh_transform(self._spread(misfit * shares)), misfit


def _walsh_of_cosines(length: int) -> Floats:
    """(Walsh function, cosine): the change of basis along one axis."""
    changed: Floats = np.ascontiguousarray(cosine_basis(length).T) / length**0.5
    _butterflies(changed)
    return changed


def walsh_transform(image: Floats) -> Floats:
    """The orthonormal Hadamard transform in Sylvester order, which is its own inverse."""
    turned = image.T.copy()
    _butterflies(turned)
    result = turned.T.copy()
    _butterflies(result)
    result *= np.float32(image.size**-0.5)
    return result


@njit(cache=True, nogil=True, fastmath=True)
def _butterflies(array: Floats) -> None:
    """Transform down the columns, whole rows at a time so that every stage vectorises."""
    flat = array.reshape(-1)
    span = array.shape[1]
    while span < len(flat):
        for start in range(0, len(flat), 2 * span):
            upper, lower = flat[start : start + span], flat[start + span : start + 2 * span]
            for i in range(span):
                upper[i], lower[i] = upper[i] + lower[i], upper[i] - lower[i]
        span *= 2
