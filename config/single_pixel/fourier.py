"""Fourier patterns, and the dithering by which mirrors show their grey levels."""

import numpy as np
from numpy.typing import NDArray


def half_plane(size: int) -> NDArray[np.int64]:
    """(cycles down, cycles across) by rising frequency. Opposite frequencies measure the same."""
    cycles = np.arange(size) - size // 2
    plane = np.stack(np.meshgrid(cycles, cycles, indexing="ij"), axis=-1).reshape(-1, 2)
    half = plane[plane % size @ [size, 1] <= -plane % size @ [size, 1]]
    return half[np.argsort((half**2).sum(axis=1), kind="stable")]


def fourier_levels(size: int, count: int, dither: int) -> NDArray[np.float32]:
    """The cosine and then the sine of each frequency, from 0 to 1 in the steps that `dither` can show."""
    cycles = half_plane(size).repeat(2, axis=0)
    is_sine = np.arange(len(cycles)) % 2
    # A frequency that is its own opposite has no sine.
    exists = (is_sine == 0) | (2 * cycles % size).any(axis=1)
    cycles, is_sine = cycles[exists][:count], is_sine[exists][:count]
    angles = 2 * np.pi * np.arange(size) / size
    waves = np.round((1 + np.array([np.cos(angles), np.sin(angles)])) / 2 * dither**2) / dither**2
    down, across = (cycles[:, axis, None] * np.arange(size, dtype=np.int32) % size for axis in (0, 1))
    phases = down[:, :, None].astype(np.int16) + across[:, None].astype(np.int16)
    return np.asarray(np.tile(waves, 2).astype(np.float32)[is_sine[:, None, None], phases])


def dithered(levels: NDArray[np.float32], dither: int) -> NDArray[np.uint8]:
    """Turn each pixel into `dither` x `dither` blocks, which light in Bayer's order to spread evenly."""
    order = np.zeros((1, 1))
    while len(order) < dither:
        order = np.block([[4 * order, 4 * order + 2], [4 * order + 3, 4 * order + 1]])
    count, height, width = levels.shape
    is_on = levels[:, :, None, :, None] > ((order + 0.5) / dither**2).astype(np.float32)[:, None]
    return is_on.view(np.uint8).reshape(count, height * dither, width * dither)
