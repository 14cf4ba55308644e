"""The sensor's noise: estimating it from pictures, and making it even."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from scotopic.pipelines.integral.bands import Image

_BLOCK = 4
_MAX_SAMPLES = 400_000
_LEVELS = 12
_NOISE_FLOOR = 2e-4
"""As a share of the brightest level, so that a noise-free picture still has a scale."""


@dataclass(frozen=True)
class NoiseModel:
    """A value has the variance `gain * mean + read_variance`. Both are (channel, 1, 1), in its own unit."""

    gain: Image
    read_variance: Image

    @classmethod
    def of(cls, gain: NDArray[np.floating], read_variance: NDArray[np.floating]) -> NoiseModel:
        return cls(*(np.array(values, np.float32).reshape(-1, 1, 1) for values in (gain, read_variance)))

    def scaled(self, factor: float) -> NoiseModel:
        """The noise of a filtered picture whose variance is `factor` times as large."""
        return NoiseModel.of(self.gain * factor, self.read_variance * factor)

    def stabilise(self, image: Image) -> Image:
        """The generalised Anscombe transform, which gives noise of unit variance.

        It is shifted to keep zero at zero, and goes on as a straight line below, so nothing is clipped.
        """
        spread = np.maximum(image, 0)
        spread *= self.gain / 4
        spread += self._variance_at_zero / 4
        np.sqrt(spread, out=spread)
        spread += np.sqrt(self._variance_at_zero) / 2
        return np.divide(image, spread, out=spread)

    def restore(self, denoised: Image) -> Image:
        """The mean light behind a denoised `stabilise`."""
        at_zero = np.sqrt(self._variance_at_zero)
        light: Image = denoised * at_zero + self.gain / 4 * np.square(np.maximum(denoised, 0))
        # The square root lowers a mean, by up to a quarter of the gain: half of that at the bend.
        variance = self.gain * np.maximum(light, 0) + self.read_variance
        bend = np.clip(0.5 + 0.4 * denoised, 0, 1)
        light += self.gain / 4 * bend * variance / (variance + self._variance_at_zero - self.read_variance)
        return light

    @property
    def _variance_at_zero(self) -> Image:
        return self.read_variance + 3 / 8 * self.gain**2


def sample_rows(images: Image, rows_per_block: int) -> Image:
    """Evenly spread strips of (channel, H, W), enough for `fit_noise` after binning."""
    channels, height, width = images.shape
    strip = _BLOCK * rows_per_block
    strips = images[:, : height - height % strip].reshape(channels, -1, strip, width)
    return strips[:, :: 1 + height * width // _MAX_SAMPLES].reshape(channels, -1, width)


def fit_noise(noisy: Image, level: Image) -> NoiseModel:
    """Fit the finest diagonal detail of `noisy` against the brightness in `level`, both (channel, H, W).

    Only the half of the blocks with the least horizontal and vertical detail counts. Under white noise that
    choice is independent of the diagonal detail, so it leaves out texture and adds no bias.
    """
    floor = max((_NOISE_FLOOR * float(np.abs(level).max())) ** 2, 1e-30)
    fits = np.array([_fit_channel(*pair, floor) for pair in zip(noisy, level, strict=True)])
    return NoiseModel.of(fits[:, 0], fits[:, 1])


def _block_means(image: Image, side: int) -> NDArray[np.float64]:
    rows = sum(image[start::side] for start in range(side))
    means: NDArray[np.float64] = np.reshape(rows, (-1, side)) @ np.full(side, 1 / side**2)
    return means


def _block_detail(image: Image) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Each block's power in diagonal detail, and in horizontal and vertical detail."""
    a, b, c, d = (image[y::2, x::2] for y, x in np.ndindex(2, 2))
    diagonal, straight = np.square(a - b - c + d) / 4, np.square(a - d) + np.square(b - c)
    return _block_means(diagonal, _BLOCK // 2), _block_means(straight, _BLOCK // 2)


def _without_leak(variances: NDArray[np.float64], textures: NDArray[np.float64]) -> float:
    """The mean variance, less any part that clearly grows with the scene's texture."""
    mean, swings = float(variances.mean()), textures - textures.mean()
    covariance = float(np.mean(swings * (variances - mean)))
    if covariance <= 4 * swings.std() * variances.std() / np.sqrt(len(swings)):
        return mean
    return max(mean - covariance / float(swings.var()) * float(textures.mean()), 0.1 * mean)


def _fit_channel(noisy: Image, level: Image, floor: float) -> tuple[float, float]:
    height, width = (length - length % _BLOCK for length in noisy.shape)
    variance, texture = _block_detail(noisy[:height, :width])
    scene_texture = _block_detail(level[:height, :width])[1]
    brightness = _block_means(level[:height, :width], _BLOCK)
    rank = np.sqrt(np.maximum(brightness, 0) / max(np.quantile(brightness, 0.998), 1e-30))
    bins = (rank * _LEVELS).astype(np.int64)
    points = []
    # The top bins may be saturated, and so too quiet.
    for members in (np.flatnonzero(bins == index) for index in range(_LEVELS - 1)):
        if len(members) >= 8:
            plain = members[texture[members] <= np.quantile(texture[members], 0.6)]
            quiet = _without_leak(variance[plain], scene_texture[plain])
            points.append((max(brightness[plain].mean(), 0), quiet, len(plain)))
    if len(points) < 2:
        return 0.0, max(float(variance[texture <= np.quantile(texture, 0.6)].mean()), floor)
    means, variances, counts = np.array(points).T
    return _fit_line(means, variances, counts, floor)


def _fit_line(
    means: NDArray[np.float64], variances: NDArray[np.float64], counts: NDArray[np.float64], floor: float
) -> tuple[float, float]:
    """Least squares on relative errors, with neither term negative."""
    weights = np.sqrt(np.minimum(counts, 400)) / np.maximum(variances, max(floor, 0.02 * variances.max()))
    design = np.stack([means, np.ones_like(means)], axis=1) * weights[:, None]
    norms = np.maximum(np.linalg.norm(design, axis=0), 1e-300)
    design, target = design / norms, variances * weights
    terms = np.linalg.lstsq(design, target)[0]
    if terms.min() < 0:
        terms = (target @ design) * (terms > 0)
    gain, read_variance = terms / norms
    return float(gain), max(float(read_variance), floor)
