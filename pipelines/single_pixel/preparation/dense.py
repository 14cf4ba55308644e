"""Any pattern set, through one stored factorisation."""

import numpy as np
from numpy.typing import NDArray

from scotopic.config.single_pixel.patterns import PatternSet
from scotopic.kernels import njit
from scotopic.pipelines.single_pixel.preparation.prior import (
    Fit,
    Floats,
    NoiseFit,
    from_cosines,
    scene_spectrum,
    to_cosines,
)
from scotopic.pipelines.single_pixel.preparation.sensing import Sensing

_INT16_PEAK = 32767


class DenseSensing(Sensing):
    def __init__(self, patterns: PatternSet) -> None:
        self.shape = patterns.shape
        masks = patterns.masks().reshape(patterns.count, -1).astype(np.float32)
        self.mean_mask = masks.mean(axis=0).reshape(self.shape)
        masks -= self.mean_mask.ravel()
        self.level_readings = masks.sum(axis=1)
        self._left, self._strengths, rows = _thin_svd(masks)
        del masks
        self.gain = float(np.sqrt(np.mean(self._strengths**2)))
        self.precisions = (self._strengths / self.gain) ** 2
        # The solvers are bound by memory traffic, which 16-bit rows halve, at an error 80 dB down.
        self._row_scales = np.maximum(rows.max(axis=1), -rows.min(axis=1)) / _INT16_PEAK
        rows /= self._row_scales[:, None]
        self._rows = np.rint(rows, out=rows).astype(np.int16)
        rows *= self._row_scales[:, None]
        self._prepare_wiener(rows)

    def _prepare_wiener(self, rows: Floats) -> None:
        """Diagonalise the readings' covariance, so that the noise level can change with every sweep."""
        self._spectrum = scene_spectrum(self.shape)
        spread = np.sqrt(self._spectrum)
        for row in rows.reshape(-1, *self.shape):
            row[:] = to_cosines(row) * spread
        covariance = rows @ rows.T
        self.coverage = float(covariance.trace() / spread.size)
        weights = np.sqrt(self.precisions)
        variances, mixing = np.linalg.eigh(covariance * weights * weights[:, None])
        self.variances, self._mixing = np.maximum(variances, 0), mixing * weights[:, None]
        self._noise_fit = NoiseFit(self.variances, self.spare_readings)

    def analyse(self, readings: Floats) -> tuple[Floats, Floats, Fit]:
        coefficients = self.from_readings(readings)
        components = coefficients @ self._mixing
        pure_noise = (
            float(np.linalg.norm(readings - self.readings(coefficients))) if self.spare_readings else 0
        )
        fit = self._noise_fit(components, (pure_noise / self.gain) ** 2)
        weights = self._mixing @ (components / (self.variances + fit.ratio))
        return coefficients, from_cosines(self._spectrum * to_cosines(self.inverse(weights))), fit

    def components(self, readings: Floats) -> Floats:
        components: Floats = self.from_readings(readings) @ self._mixing
        return components

    def from_readings(self, readings: Floats) -> Floats:
        coefficients: Floats = readings @ self._left / self._strengths
        return coefficients

    def coefficients(self, image: Floats) -> Floats:
        coefficients: Floats = _project(self._rows, self._row_scales, image.ravel())
        return coefficients

    def readings(self, coefficients: Floats) -> Floats:
        return self._left @ (coefficients * self._strengths)

    def correction(self, image: Floats, coefficients: Floats, shares: Floats) -> tuple[Floats, Floats]:
        change, misfit = _correct(self._rows, self._row_scales, image.ravel(), coefficients, shares)
        return change.reshape(self.shape), misfit


def _thin_svd(matrix: Floats) -> tuple[Floats, Floats, Floats]:
    """Through the smaller Gram matrix, many times faster than a direct SVD. Drops null directions."""
    if len(matrix) > matrix.shape[1]:
        right, strengths, left = _thin_svd(matrix.T)
        return left.T, strengths, np.ascontiguousarray(right.T)
    powers, left = np.linalg.eigh(matrix @ matrix.T)
    kept = powers > 1e-5 * powers[-1]
    left, strengths = left[:, kept], np.sqrt(powers[kept])
    return left, strengths, (left / strengths).T @ matrix


@njit(cache=True, nogil=True, fastmath=True)
def _project(rows: NDArray[np.int16], scales: Floats, image: Floats) -> Floats:
    coefficients = np.zeros(len(rows), np.float32)
    for k in range(len(rows)):
        total = np.float32(0)
        for i in range(len(image)):
            total += np.float32(rows[k, i]) * image[i]
        coefficients[k] = total * scales[k]
    return coefficients


@njit(cache=True, nogil=True, fastmath=True)
def _correct(
    rows: NDArray[np.int16], scales: Floats, image: Floats, coefficients: Floats, shares: Floats
) -> tuple[Floats, Floats]:
    """Forward and adjoint in one pass, four rows at a time, so that each row comes from memory once."""
    change = np.zeros(len(image), np.float32)
    misfit = np.zeros(len(rows), np.float32)
    steps = np.zeros(4, np.float32)
    last = len(rows) - 1
    for k in range(0, len(rows), 4):
        a, b, c, d = rows[k], rows[min(k + 1, last)], rows[min(k + 2, last)], rows[min(k + 3, last)]
        sum_a = sum_b = sum_c = sum_d = np.float32(0)
        for i in range(len(image)):
            sum_a += np.float32(a[i]) * image[i]
            sum_b += np.float32(b[i]) * image[i]
            sum_c += np.float32(c[i]) * image[i]
            sum_d += np.float32(d[i]) * image[i]
        sums = (sum_a, sum_b, sum_c, sum_d)
        steps[1] = steps[2] = steps[3] = 0
        for j in range(min(4, len(rows) - k)):
            misfit[k + j] = coefficients[k + j] - sums[j] * scales[k + j]
            steps[j] = misfit[k + j] * shares[k + j] * scales[k + j]
        step_a, step_b, step_c, step_d = steps[0], steps[1], steps[2], steps[3]
        for i in range(len(image)):
            change[i] += (
                step_a * np.float32(a[i])
                + step_b * np.float32(b[i])
                + step_c * np.float32(c[i])
                + step_d * np.float32(d[i])
            )
    return change, misfit
