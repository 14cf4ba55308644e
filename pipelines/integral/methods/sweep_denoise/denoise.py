"""Denoises a mean of views under its noise model."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import maximum_filter, uniform_filter

from scotopic.kernels import njit
from scotopic.pipelines.integral.bands import Image, Index, run_in_bands
from scotopic.pipelines.integral.methods.sweep_denoise.network import (
    OPPONENT,
    Network,
    features,
    predict_noise,
)
from scotopic.pipelines.integral.methods.sweep_denoise.patch_filter import filter_patches
from scotopic.pipelines.integral.preparation.noise import NoiseModel

_TRAINED_CONTRAST = 40.0
"""The network fades out over detail from this many noise deviations to twice as many."""
_CLEAN_RATIO = 80.0
"""Pixels are left alone from about this signal-to-noise ratio, where texture can pass for noise."""
_TRAINED_SPREAD = 2.0
_THOROUGH_PASSES = 4
_PATCH_SHARE = 0.7
_PLAIN_POWER = 0.1
_DETAIL_THRESHOLD = 1.2
_ENOUGH_OCTAVES = 3
"""Binning by eight leaves too little noise to be worth the network's time."""
_TILE = 4


@dataclass(frozen=True)
class MergedNoise:
    """The noise of a mean of views."""

    model: NoiseModel
    """Where every view contributes, and before interpolation."""
    excess: Image
    """For each binned pixel, how many times larger the variance is because fewer views do."""
    blur: float = 0.0
    """The mean f (1 - f) over the fractions f of the views' shifts."""


def denoise(
    image: Image,
    noise: MergedNoise,
    network: Network,
    room: Image,
    *,
    thorough: bool = False,
    octaves: int = 0,
) -> Image:
    """Denoise (channel, H, W), perhaps in place. `thorough` adds a patch filter, and needs white noise.

    The network works at the size of `noise.excess`. Each finer octave of a larger image then gives back
    the detail that stands out from its noise. `room` is flat working space, a third the size of the image.
    """
    if image.shape[1:] == noise.excess.shape:
        return _run_network(image, noise, network, thorough) if octaves < _ENOUGH_OCTAVES else image
    halved = MergedNoise(noise.model.scaled(1 / 4), noise.excess, noise.blur / 2)
    small = _halve(image, room)
    base = denoise(small, halved, network, room[small.size :], thorough=thorough, octaves=octaves + 1)
    keep_clear_detail(
        image, base, noise.model.scaled((1 - 2 * noise.blur) ** 2), noise.excess, _DETAIL_THRESHOLD
    )
    return image


def keep_clear_detail(image: Image, base: Image, model: NoiseModel, excess: Image, threshold: float) -> None:
    """Pull `image` towards a cleaner `base` of the same or half the size, in place.

    Their difference gets a Wiener gain, which is zero up to a local power of `threshold` times the noise's.
    """
    gain, read_variance = (
        terms.ravel() * np.float32(threshold) for terms in (model.gain, model.read_variance)
    )
    columns = np.arange(image.shape[2]) * excess.shape[1] // image.shape[2]
    run_in_bands(
        lambda first, stop: _blend_rows(image, base, gain, read_variance, excess, columns, first, stop),
        image.shape[1],
        64,
    )


def _run_network(image: Image, noise: MergedNoise, network: Network, thorough: bool) -> Image:
    channels = len(image)
    colours = OPPONENT if channels == 3 else np.eye(3, 1, dtype=np.float32)
    stabilised = noise.model.stabilise(image)
    # Under shot noise a stabilised value is twice the signal-to-noise ratio.
    cleanness = stabilised.max(axis=0) / (1.5 * _CLEAN_RATIO)
    if np.quantile(cleanness[::4, ::4], 0.75) > 2:
        return image
    opponent = np.tensordot(colours, stabilised, 1)
    spread = np.minimum(np.sqrt(noise.excess), _TRAINED_SPREAD)
    inputs = features(np.moveaxis(opponent, 0, 2)[None], spread[None], np.full(1, noise.blur, np.float32))
    contrast = 2 * np.abs(np.moveaxis(inputs[0, ..., :3], 2, 0), order="C").max(axis=0)
    strain = maximum_filter(contrast, 9) / _TRAINED_CONTRAST
    predicted = predict_noise(network, inputs[0], _THOROUGH_PASSES if thorough else 1)
    removed = np.clip(np.moveaxis(predicted, 2, 0)[:channels], -5 * spread, 5 * spread, order="C")
    removed *= np.clip(2 - strain, 0, 1)
    if thorough:
        noisy = opponent[:channels]
        pilot = noisy - removed
        # On plain surfaces the network, which looks further, is the better of the two.
        texture = uniform_filter(np.square(pilot[0] - uniform_filter(pilot[0], 9)), 9)
        share = _PATCH_SHARE * texture / (texture + _PLAIN_POWER)
        removed += share * (pilot - filter_patches(noisy, pilot, noise.excess))
    removed *= np.clip(2 - cleanness, 0, 1)
    return np.maximum(noise.model.restore(stabilised - np.tensordot(colours[:channels].T, removed, 1)), 0)


def _halve(image: Image, room: Image) -> Image:
    channels, height, width = image.shape
    halved = room[: channels * (height // 2) * (width // 2)].reshape(channels, height // 2, width // 2)
    run_in_bands(lambda first, stop: _halve_rows(image, halved, first, stop), height // 2, 64)
    return halved


@njit(cache=True, nogil=True, fastmath=True)
def _halve_rows(image: Image, halved: Image, first_row: int, stop_row: int) -> None:
    for channel in range(len(image)):
        for y in range(first_row, stop_row):
            upper, lower, target = image[channel, 2 * y], image[channel, 2 * y + 1], halved[channel, y]
            for x in range(len(target)):
                target[x] = np.float32(0.25) * (
                    upper[2 * x] + upper[2 * x + 1] + lower[2 * x] + lower[2 * x + 1]
                )


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _blend_rows(
    image: Image, base: Image, gain: Image, read_variance: Image, excess: Image,
    excess_columns: Index, first_row: int, stop_row: int,
) -> None:  # fmt: skip
    f = np.float32
    channels, height, width = image.shape
    _, base_height, base_width = base.shape
    smooth = np.empty((channels, _TILE, width + 2), np.float32)
    line = np.empty(base_width + 2, np.float32)
    power, noise = np.empty(width + 6, np.float32), np.empty(width + 6, np.float32)
    keep, local_excess = np.empty(width, np.float32), np.empty(width, np.float32)
    for top in range(first_row, stop_row, _TILE):
        rows = min(_TILE, stop_row - top)
        power[:] = 0
        noise[:] = 0
        for channel in range(channels):
            slope, offset = gain[channel], read_variance[channel]
            for row in range(rows):
                y, target = top + row, smooth[channel, row]
                if base_height == height:
                    for x in range(width):
                        target[x] = base[channel, y, x]
                else:
                    near = base[channel, min(y // 2, base_height - 1)]
                    far = base[channel, min(max(y // 2 + 2 * (y % 2) - 1, 0), base_height - 1)]
                    for x in range(base_width):
                        line[x + 1] = f(0.75) * near[x] + f(0.25) * far[x]
                    line[0], line[base_width + 1] = line[1], line[base_width]
                    for x in range(base_width):
                        target[2 * x] = f(0.75) * line[x + 1] + f(0.25) * line[x]
                        target[2 * x + 1] = f(0.75) * line[x + 1] + f(0.25) * line[x + 2]
                    target[2 * base_width] = line[base_width]
                source = image[channel, y]
                for x in range(width):
                    power[x + 3] += (source[x] - target[x]) ** 2
                    variance = slope * max(target[x], f(0)) + offset
                    noise[x + 3] += variance if target[x] ** 2 < f(_CLEAN_RATIO**2) * variance else f(0)
        excess_row = excess[top * len(excess) // height]
        for x in range(width):
            local_excess[x] = excess_row[np.uint64(excess_columns[x])]
        for x in range(width):
            seen, expected = f(1e-37), f(0)
            for step in range(7):
                seen += power[x + step]
                expected += noise[x + step]
            keep[x] = max(f(1) - expected * local_excess[x] / seen, f(0))
        for channel in range(channels):
            for row in range(rows):
                source, target = image[channel, top + row], smooth[channel, row]
                for x in range(width):
                    source[x] = target[x] + keep[x] * (source[x] - target[x])
