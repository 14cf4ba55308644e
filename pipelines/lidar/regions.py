"""Checks on connected surfaces as a whole, and on their outlines."""

import numpy as np

from scotopic.pipelines.lidar.kernel import Doubles, Flags, Integers, kernel

_STEP_SIGMAS = 4.0
_MIN_COVER = 0.36


def region_evidence(positions: Doubles, evidence: Doubles, sigma_bins: float) -> Doubles:
    """For each (row, column), the sum of `evidence` over all that it reaches in small steps of depth."""
    sums = np.full(positions.shape, -np.inf)
    _fill_regions(
        positions, evidence, _STEP_SIGMAS * sigma_bins, np.zeros((positions.size, 2), np.int64), sums
    )
    return sums


def barely_covered(positions: Doubles, own_photons: Doubles, photons: Doubles, sigma_bins: float) -> Flags:
    """Pixels beside open water with so little of their neighbours' echo that they are mostly water too."""
    result = np.zeros(positions.shape, np.bool_)
    _mark_barely_covered(positions, own_photons, photons, _STEP_SIGMAS * sigma_bins, result)
    return result


@kernel
def _mark_barely_covered(
    positions: Doubles, own: Doubles, photons: Doubles, step: float, result: Flags
) -> None:
    rows, columns = positions.shape
    for row in range(rows):
        for column in range(columns):
            is_outline, brightest = False, 0.0
            for y in range(max(row - 1, 0), min(row + 2, rows)):
                for x in range(max(column - 1, 0), min(column + 2, columns)):
                    is_outline |= np.isnan(positions[y, x])
                    if abs(positions[y, x] - positions[row, column]) < step:
                        brightest = max(brightest, photons[y, x])
            seen = max(own[row, column], 0.0)
            result[row, column] = is_outline and seen + np.sqrt(seen + 2) < _MIN_COVER * brightest


@kernel
def _fill_regions(
    positions: Doubles, evidence: Doubles, step: float, members: Integers, sums: Doubles
) -> None:
    rows, columns = positions.shape
    for pixel in range(rows * columns):
        row, column = divmod(pixel, columns)
        if np.isnan(positions[row, column]) or sums[row, column] > -np.inf:
            continue
        members[0, 0], members[0, 1], sums[row, column] = row, column, 0.0
        size, visited, total = 1, 0, 0.0
        while visited < size:
            row, column = members[visited, 0], members[visited, 1]
            visited += 1
            total += evidence[row, column]
            for y in range(max(row - 1, 0), min(row + 2, rows)):
                for x in range(max(column - 1, 0), min(column + 2, columns)):
                    if sums[y, x] == -np.inf and abs(positions[y, x] - positions[row, column]) < step:
                        members[size, 0], members[size, 1], sums[y, x] = y, x, 0.0
                        size += 1
        for member in range(size):
            sums[members[member, 0], members[member, 1]] = total
