"""Fits a small plane to the pixels that see the same surface: wide where photons are few, else one pixel."""

from typing import NamedTuple

import numpy as np

from scotopic.pipelines.lidar.candidates import SAME_SURFACE_SIGMAS, Candidates, no_candidates
from scotopic.pipelines.lidar.kernel import Doubles, kernel, subroutine

_REACH = 4
_SEED_OFFSETS = tuple(sorted(((y, x) for y in range(-2, 3) for x in range(-2, 3)), key=np.linalg.norm))
_WANTED_PHOTONS = 30.0
_MIN_SUPPORT = 1.0


class Choice(NamedTuple):
    """The chosen surface of each (row, column), with what the pixel's own photons say of it."""

    positions: Doubles
    """NaN where there is none."""
    proposed_photons: Doubles
    evidence: Doubles
    own_positions: Doubles
    own_weights: Doubles
    own_photons: Doubles
    belief: Doubles


def propose_from_neighbours(choice: Choice, sigma_bins: float, slots: int) -> Candidates:
    """Extend every surface chosen within two pixels to each pixel, judged by the other pixels' photons."""
    found = no_candidates(choice.positions.size, slots)
    _propose(choice, sigma_bins, found)
    return found


def refine(choice: Choice, sigma_bins: float) -> Doubles:
    """Positions and photons, as (2, row, column)."""
    refined = np.zeros((2, *choice.positions.shape))
    _refine(choice, sigma_bins, refined)
    return refined


@kernel
def _propose(choice: Choice, sigma_bins: float, found: Candidates) -> None:
    rows, columns = choice.positions.shape
    for pixel in range(rows * columns):
        row, column = divmod(pixel, columns)
        for down, across in _SEED_OFFSETS:
            y, x, count = row + down, column + across, found.counts[pixel]
            if not (0 <= y < rows and 0 <= x < columns) or count == found.positions.shape[1]:
                continue
            seed = choice.positions[y, x]
            if np.isnan(seed) or _is_near(found.positions[pixel, :count], seed, 1.5 * sigma_bins):
                continue
            position, photons, support = _fit_plane(choice, row, column, y, x, sigma_bins, 0.0, 1.0)
            if down == 0 and across == 0 and choice.evidence[y, x] > max(support, 10.0):
                position, photons = choice.own_positions[y, x], choice.own_photons[y, x]
            elif support < _MIN_SUPPORT:
                continue
            if photons > 0 and not _is_near(found.positions[pixel, :count], position, sigma_bins):
                found.positions[pixel, count], found.photons[pixel, count] = position, photons
                found.counts[pixel] += 1


@subroutine
def _is_near(positions: Doubles, position: float, sigma_bins: float) -> bool:
    near = False
    for other in positions:
        near |= abs(other - position) < SAME_SURFACE_SIGMAS * sigma_bins
    return near


@kernel
def _refine(choice: Choice, sigma_bins: float, refined: Doubles) -> None:
    for row in range(refined.shape[1]):
        for column in range(refined.shape[2]):
            refined[0, row, column] = np.nan
            if not np.isnan(choice.positions[row, column]):
                least = 0.2 if choice.own_weights[row, column] > 0.2 * _WANTED_PHOTONS else 0.7
                position, photons, _ = _fit_plane(choice, row, column, row, column, sigma_bins, 1.0, least)
                refined[0, row, column], refined[1, row, column] = position, max(photons, 0.0)


@subroutine
def _fit_plane(
    choice: Choice,
    row: int,
    column: int,
    seed_row: int,
    seed_column: int,
    sigma_bins: float,
    own_share: float,
    least_spread: float,
) -> tuple[float, float, float]:
    """Position and photons at (row, column) of the surface that the seed chose, and the evidence for it."""
    rows, columns = choice.positions.shape
    seed = choice.positions[seed_row, seed_column]
    photons_each = 0.5 * (
        choice.proposed_photons[seed_row, seed_column] + choice.own_weights[seed_row, seed_column]
    )
    variance = max(_WANTED_PHOTONS / (2 * np.pi * (photons_each + 1e-3)), least_spread**2)
    reach = min(int(2.2 * np.sqrt(variance) + 0.5), _REACH)
    # Slopes are held towards zero by as much as a photon and a half would hold them.
    w, wy, wx, wyy, wxx, wyx = 1e-3, 0.0, 0.0, 1.5, 1.5, 0.0
    wz, wzy, wzx, area, photons, support = 0.0, 0.0, 0.0, 1e-9, 0.0, 0.0
    for y in range(max(row - reach, 0), min(row + reach + 1, rows)):
        for x in range(max(column - reach, 0), min(column + reach + 1, columns)):
            steps = max(abs(y - seed_row), abs(x - seed_column))
            if not abs(choice.positions[y, x] - seed) < sigma_bins * (2.0 + 0.75 * steps):
                continue
            dy, dx = y - row, x - column
            nearness = (1 + (dy * dy + dx * dx) / (8 * variance)) ** -4 if dy or dx else own_share
            area += nearness
            photons += nearness * choice.own_photons[y, x]
            support += choice.evidence[y, x] if dy or dx else 0.0
            weight, z = nearness * choice.own_weights[y, x], choice.own_positions[y, x] - seed
            w, wy, wx = w + weight, wy + weight * dy, wx + weight * dx
            wyy, wxx, wyx = wyy + weight * dy * dy, wxx + weight * dx * dx, wyx + weight * dy * dx
            wz, wzy, wzx = wz + weight * z, wzy + weight * z * dy, wzx + weight * z * dx
    a, b, c = wyy * wxx - wyx * wyx, wx * wyx - wy * wxx, wy * wyx - wx * wyy
    offset = (a * wz + b * wzy + c * wzx) / (a * w + b * wy + c * wx)
    return seed + offset, photons / area, support
