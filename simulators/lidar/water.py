"""The light that comes back from one laser pulse, in units of a white wall's echo at 1 m in clear water."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from scotopic.simulators.lidar.objects import LABELS, NET, RAYS, Floats, View, ray_grid

REFRACTIVE_INDEX = 1.333
ROUND_TRIP_PS_PER_M = 2e12 * REFRACTIVE_INDEX / 299_792_458
WINDOW_ECHO = 0.05
"""The tank's own window reflects this much, at zero range."""
HALO_LAG_PS = 350.0
"""Mean lateness of forward-scattered light."""

_SCATTERED_SHARE = 0.92
_BACKSCATTER_PHASE_PER_SR = 0.025
_OVERLAP_M = 0.25
_HALO_PER_SCATTERING_LENGTH = 0.1
_HALO_WIDTH = 0.07


@dataclass(frozen=True)
class Echoes:
    """Arrays of (source, row, column): first each ray's direct echo, then each object's halo."""

    strength: Floats
    range_m: Floats
    """Zero where the strength is."""


@lru_cache(maxsize=4)
def beam_profile(shape: tuple[int, int]) -> Floats:
    x, y = ray_grid(shape)
    profile: Floats = np.exp(-0.25 * ((x - 0.05) ** 2 + (y + 0.08) ** 2)).mean(axis=0)
    return profile


def backscatter_per_m(range_m: Floats, attenuation_per_m: float) -> Floats:
    """Near the window the beam and the field of view do not overlap yet."""
    overlap: Floats = np.expm1(-((range_m / _OVERLAP_M) ** 2)) ** 2
    scattering = np.pi * _BACKSCATTER_PHASE_PER_SR * _SCATTERED_SHARE * attenuation_per_m
    falloff: Floats = np.exp(-2 * attenuation_per_m * range_m) / np.maximum(range_m, 1e-6) ** 2
    return scattering * overlap * falloff


def echoes_of(view: View, attenuation_per_m: float) -> Echoes:
    _, rows, columns = view.labels.shape
    range_m = np.where(view.labels > 0, view.range_m, 0.0)
    returned = view.reflectance * np.exp(-2 * attenuation_per_m * range_m) / np.maximum(range_m, 0.1) ** 2
    returned *= beam_profile((rows, columns)) / RAYS
    scattering_lengths = _SCATTERED_SHARE * attenuation_per_m * range_m
    direct = returned * np.exp(-_HALO_PER_SCATTERING_LENGTH * scattering_lengths)
    slots = (
        view.labels.astype(np.intp) * rows * columns + np.arange(rows * columns).reshape(rows, -1)
    ).ravel()

    def spread(values: Floats) -> Floats:
        by_label = np.bincount(slots, values.ravel(), len(LABELS) * rows * columns).reshape(-1, rows, columns)
        return _blur(rows) @ by_label[1:] @ _blur(columns)

    halo = spread(returned - direct)
    halo_range_m = spread((returned - direct) * range_m) / np.maximum(halo, 1e-300)
    return Echoes(np.concatenate([direct, halo]), np.concatenate([range_m, halo_range_m]))


@lru_cache(maxsize=4)
def _blur(length: int) -> Floats:
    """A matrix that spreads light along one axis, with wider wings than a Gaussian."""
    distance = np.abs(np.subtract.outer(np.arange(length), np.arange(length)))
    weights: Floats = np.exp(-distance / (_HALO_WIDTH * length))
    return weights / float(weights[length // 2].sum())


def main_surface(view: View, echoes: Echoes) -> tuple[NDArray[np.float32], Floats, NDArray[np.uint8]]:
    """Range, direct echo and label of the object that fills most of each pixel. A net is looked through."""
    votes = (view.labels[:, None] == view.labels[None]).sum(axis=0) * (view.labels != NET)
    winner = np.argmax(votes + 1 / (2 + view.range_m), axis=0)
    labels = np.take_along_axis(view.labels, winner[None], axis=0)[0]
    hits = view.labels == labels
    range_m = np.where(labels > 0, (echoes.range_m[:RAYS] * hits).sum(axis=0) / hits.sum(axis=0), np.nan)
    return range_m.astype(np.float32), (echoes.strength[:RAYS] * hits).sum(axis=0), labels


def response(fwhm_ps: float, lag_ps: float = 0.0) -> tuple[Floats, Floats]:
    """Times and cumulative share of a pulse as detected: Gaussian jitter and a diffusion tail.

    `lag_ps` is the mean of a further exponential delay.
    """
    step_ps = fwhm_ps / 40
    times_ps = np.arange(-80, round((7 * fwhm_ps + 10 * lag_ps) / step_ps)) * step_ps

    def delayed(density: Floats, mean_ps: float) -> Floats:
        tail = np.exp(-np.arange(len(density)) * step_ps / mean_ps)
        return np.convolve(density, tail / tail.sum())[: len(density)]

    core = np.exp(-0.5 * (times_ps / (0.408 * fwhm_ps)) ** 2)
    density = 0.85 * core + 0.15 * delayed(core, 0.7 * fwhm_ps)
    cumulative = np.cumsum(delayed(density, lag_ps) if lag_ps else density)
    return times_ps + step_ps / 2, cumulative / cumulative[-1]
