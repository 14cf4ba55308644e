"""Scenes, the baseline and the public measurements that the LiDAR benchmarks share."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.ndimage import uniform_filter

from scotopic.pipelines.files import read_array
from scotopic.pipelines.lidar import from_cube, gaussian_pulse, reconstruct
from scotopic.simulators.lidar.cubes import make_cube

SEEDS = range(900, 906)
"""Constants were chosen on seeds below 900."""
BIN_MM = 6.185
PULSE = gaussian_pulse(213 / 55)
SIDE, BINS = 64, 200
DATA = Path(os.environ["SCOTOPIC_DATA"]) / "lidar" if os.environ.get("SCOTOPIC_DATA") else None


@dataclass(frozen=True)
class Scene:
    counts: np.ndarray
    depth_bins: np.ndarray
    background: np.ndarray | None = None


def tank(seed, signal, backscatter, *, with_background=False, **options):
    """The simulator's objects, with shadows, halos, mixed edge pixels and a tail on the pulse."""

    def cube(signal, backscatter):
        return make_cube(
            (SIDE, SIDE), BINS, signal_photons=signal, backscatter_photons=backscatter, seed=seed, **options
        )

    seen = cube(signal, backscatter)
    return Scene(
        seen.counts, seen.depth_bins, cube(0, 1e5 * backscatter).counts / 1e5 if with_background else None
    )


def plates(seed, signal, backscatter, *, with_background=True):
    """Three slanted plates in backscatter that they do not shadow, so that only the echo gives them away."""
    rng = np.random.default_rng(seed)
    y, x = np.mgrid[:SIDE, :SIDE]
    depth, photons = np.full(y.shape, np.nan), np.zeros(y.shape)
    for plate in range(3):
        dy, dx = y - rng.uniform(12, SIDE - 12), x - rng.uniform(12, SIDE - 12)
        size = rng.uniform(7, 14)
        inside = np.hypot(dy, dx) < size if plate % 2 else (abs(dy) < size) & (abs(dx) < 0.7 * size)
        depth[inside] = (rng.uniform(60, 170) + rng.normal(0, 0.4) * dy + rng.normal(0, 0.4) * dx)[inside]
        photons[inside] = rng.uniform(0.6, 1.2)
    photons *= signal / photons[photons > 0].mean()
    bins = np.arange(BINS)
    decay = np.exp(-bins / rng.uniform(60, 190)) / (1 + np.exp((8 - bins) / 2))
    background = decay * np.exp(-((y - SIDE / 2) ** 2 + (x - SIDE / 2) ** 2) / 6000)[..., None]
    background *= backscatter / background.sum(axis=2).mean()
    counts = rng.poisson(background + _echoes(depth, photons))
    return Scene(counts, depth, background if with_background else None)


def shapes(seed, signal, backscatter):
    """Thin, small, steep and chequered objects in fog, with no shadows."""
    rng = np.random.default_rng(seed)
    y, x = np.mgrid[:SIDE, :SIDE]
    depth, albedo = np.full(y.shape, np.nan), np.ones(y.shape)
    rods = np.s_[4:60, 4:6], np.s_[4:30, 10:11]
    for part in (*rods, *(np.s_[top : top + 3, 10:13] for top in range(36, 60, 6))):
        depth[part] = rng.uniform(60, 170)
    ramp, board = np.s_[5:28, 19:40], np.s_[35:60, 21:58]
    depth[ramp], depth[board] = (3.5 * x - 3)[ramp], (rng.uniform(90, 150) + 0.2 * y)[board]
    albedo[board] = np.where((y // 6 + x // 6) % 2, 1.5, 0.4)[board]
    bulge = 81 - (y - 16) ** 2 - (x - 52) ** 2
    depth[bulge > 0] = 150 - 2.8 * np.sqrt(bulge[bulge > 0])
    fog = np.arange(BINS) ** 2 * np.exp(-np.arange(BINS) / rng.uniform(15, 30))
    background = backscatter * (0.95 * fog / fog.sum() + 0.05 / BINS)
    return Scene(rng.poisson(background + _echoes(depth, signal * albedo)), depth)


def _echoes(depth, photons):
    offsets = (np.arange(BINS) - depth[..., None]) / PULSE.sigma_bins
    return photons[..., None] * np.nan_to_num(np.exp(-0.5 * offsets**2)) / (2.5066 * PULSE.sigma_bins)


def baseline(scene, signal):
    """3 x 3 sums and a log-matched filter that is given the true background and the mean echo."""
    margin = ((0, 0), (0, 0), (PULSE.centre, PULSE.centre))
    counts, background = (
        uniform_filter(cube.astype(np.float32), (3, 3, 1), mode="constant")
        for cube in (scene.counts, scene.background)
    )
    counts, background = np.pad(counts, margin), np.pad(background + 1e-3, margin, "edge")
    scores = sum(
        counts[..., tap : tap + BINS] * np.log1p(signal * height / background[..., tap : tap + BINS])
        for tap, height in enumerate(PULSE.taps)
    )
    return scores.argmax(axis=2).astype(float)


def depth_of(counts, method="pooled-likelihood", **options):
    return reconstruct(from_cube(counts), PULSE, method, **options).position_bins[0]


def face_reference():
    """In ticks, lined up with `data_face.mat`, and NaN off the head."""
    cells = read_array(DATA / "mit-face/data_mannequin_face_truth.mat", "D_true")
    ticks = np.array([cell.item() for cell in cells.flat], float).reshape(cells.shape)[0:340, 2:342]
    return np.where(ticks < 3900, ticks, np.nan)


def spread(values, scale=100, digits=1):
    return f"{scale * np.mean(values):.{digits}f} ± {scale * np.std(values, ddof=1):.{digits}f}"


def report(name, figure, target, is_met):
    print(f"{'met   ' if is_met else 'MISSED'} {name}: {figure} (target: {target})")
