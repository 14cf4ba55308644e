"""Readings taken at several phases: of Fourier patterns, or of an interferometer's reference beam."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import hadamard

from scotopic.config.errors import InputError
from scotopic.config.single_pixel.fourier import half_plane
from scotopic.config.single_pixel.patterns import PatternSet
from scotopic.config.single_pixel.pipeline import MAX_ENTRIES, MAX_SIDE

FOURIER_NAMES = ("fourier", "fourier-centred", "fourier-radial")


def frequencies(name: str, size: int) -> NDArray[np.int64]:
    """Every (cycles down, cycles across) of a Fourier set, in its order."""
    if size > MAX_SIDE:
        raise InputError(f"cannot reconstruct from patterns of size {size}; give sides of 2 to {MAX_SIDE}")
    if name == "fourier-radial":
        return half_plane(size)
    cycles = np.arange(size) - (0 if name == "fourier" else size // 2)
    return np.stack(np.meshgrid(cycles, cycles, indexing="ij"), axis=-1).reshape(-1, 2)


def fourier_set(name: str, cycles: NDArray[np.int64], size: int, steps: int) -> PatternSet:
    if len(cycles) * steps * size**2 > MAX_ENTRIES:
        raise InputError(f"so many Fourier patterns need a --size that is a power of two, not {size}")
    turns = np.tensordot(cycles, np.indices((size, size)), 1)[:, None] / size
    angles = 2 * math.pi * (turns + np.arange(steps)[:, None, None] / steps)
    return PatternSet.grey(0.5 + 0.5 * np.cos(angles.reshape(-1, size, size), dtype=np.float32), name)


def fourier_image(readings: NDArray[Any], cycles: NDArray[np.int64], size: int) -> NDArray[np.float64]:
    """The plain inverse of (frequency, step), with zero for the frequencies that were not measured."""
    measured = _phasors(readings) * 4
    spectrum, repeats = np.zeros((size, size), complex), np.zeros((size, size))
    for places, values in ((cycles, measured), (-cycles, measured.conj())):
        np.add.at(spectrum, tuple(places.T % size), values)
        np.add.at(repeats, tuple(places.T % size), 1)
    return np.fft.ifft2(spectrum / np.maximum(repeats, 1)).real


def field_amplitude(readings: NDArray[Any], patterns: PatternSet) -> NDArray[np.float64]:
    """From (pattern, step) of a Hadamard set that was added to a reference beam."""
    if patterns.hadamard_rows is None:
        raise InputError("--phase-steps needs Fourier patterns, or Hadamard patterns in an interferometer")
    spectrum = np.zeros(patterns.shape, complex)
    spectrum.flat[patterns.hadamard_rows] = _phasors(readings)
    return np.asarray(np.abs(hadamard_spectrum(spectrum)) / spectrum.size)


def hadamard_spectrum(image: NDArray[Any]) -> NDArray[Any]:
    """What the whole set `hadamard` reads of a picture."""
    return np.asarray(hadamard(image.shape[0]) @ image @ hadamard(image.shape[1]))


def _phasors(readings: NDArray[Any]) -> NDArray[np.complex128]:
    steps = readings.shape[1]
    return np.asarray(readings @ np.exp(2j * math.pi * np.arange(steps) / steps) / steps)
