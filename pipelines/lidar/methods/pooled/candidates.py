"""The few depths that each block of 2 x 2 pixels may hold, and what the network is told of them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import maximum_filter1d, uniform_filter1d

from scotopic.pipelines.lidar.kernel import Floats, kernel, subroutine
from scotopic.pipelines.lidar.methods.pooled.evidence import SCALES, Evidence, noise_of

_SHADOW, _PIXEL = -1, SCALES
_PROPOSERS = (1, _SHADOW, 0, 2, 3, _PIXEL, _PIXEL + 1, _PIXEL + 2, _PIXEL + 3, 1, 2, 1)
"""In turn, each adds its highest peak that is still free. The plain numbers are scales."""
COUNT = len(_PROPOSERS)
LINK_STEPS = ((0, 1), (1, 1), (0, 2), (3, 3))
"""A candidate has links to the blocks this far down and across, and at right angles to that."""
_PROFILE_CELLS = (-3, -2, -1, 0, 1, 2, 3, 5)
_HEIGHT = len(_PROFILE_CELLS)
_PROFILE = _HEIGHT + 2
_OF_A_PIXEL = _PROFILE + 8
_OF_PIXELS_AND_SCALES = 4 * _OF_A_PIXEL + (SCALES + 1) * _PROFILE
FEATURES = _OF_PIXELS_AND_SCALES + 30 + _PROFILE
_NEAR_CELLS = 14
_FAVOUR_SIGMAS, _FAVOUR_CELLS = 1.5, 19

Indices = NDArray[np.int32]


class Candidates(NamedTuple):
    cells: Indices
    """(row, column, candidate), for each block."""
    features: Floats
    """(row, column, candidate, feature)"""
    links: Indices
    """(step, row, column, candidate, direction): the flat index of the candidate that continues this one."""
    rises: Floats
    """For each link, how much deeper that one lies. Past the image's edge a candidate is linked to itself."""


def propose(evidence: Evidence) -> Candidates:
    _, rows, columns, cells = evidence.blocks.shape
    shape = rows, columns, COUNT
    found = Candidates(
        np.empty(shape, np.int32),
        np.zeros((*shape, FEATURES), np.float32),
        np.empty((len(LINK_STEPS), *shape, 4), np.int32),
        np.empty((len(LINK_STEPS), *shape, 4), np.float32),
    )
    strengths = np.empty(shape, np.float32)
    favour = _favour(evidence.whole)
    _pick(evidence, favour, np.empty(cells, np.int32), found.cells, strengths)
    _describe(evidence, favour, found.cells, np.zeros((2, cells + 1), np.float32), found.features)
    _link(found, strengths, np.empty(COUNT, np.int32))
    return found


def _favour(whole: Floats) -> Floats:
    """A peak counts for more where other pixels have surfaces, or noise would crowd faint ones out."""
    is_lit = ((whole - 2) / 3).clip(0, 1)
    return np.asarray(
        _FAVOUR_SIGMAS * uniform_filter1d(maximum_filter1d(is_lit, _FAVOUR_CELLS), _FAVOUR_CELLS)
    )


@subroutine
def _key(value: np.float32) -> np.int32:
    """A whole number that is ordered as `value` is, since those are compared many at once."""
    return np.int32(np.float32(max(value + np.float32(8), np.float32(0))).view(np.int32))


@subroutine
def _height(before: np.float32, value: np.float32, after: np.float32) -> np.float32:
    """The top of a parabola, since a peak may fall between two cells."""
    slope, bend = abs(after - before), value + value - before - after
    return np.float32(value + slope * slope / (np.float32(8) * bend) if bend > slope else value)


@kernel
def _pick(evidence: Evidence, favour: Floats, free: Indices, cells: Indices, strengths: Floats) -> None:
    rows, columns, count = evidence.pixels.shape
    for y, x in np.ndindex(cells.shape[:2]):
        for cell in range(count):
            free[cell] = -1
        for slot, source in enumerate(_PROPOSERS):
            if source >= _PIXEL:
                down, across = divmod(source - _PIXEL, 2)
                values = evidence.pixels[min(2 * y + down, rows - 1), min(2 * x + across, columns - 1)]
            else:
                values = evidence.shadows[y, x] if source == _SHADOW else evidence.blocks[source, y, x]
            best = _highest_peak(values, favour, free)
            for cell in range(max(best - 1, 0), min(best + 2, count)):
                free[cell] = 0
            cells[y, x, slot] = best
            strengths[y, x, slot] = evidence.blocks[0, y, x, best] + evidence.blocks[1, y, x, best]


@subroutine
def _highest_peak(values: Floats, favour: Floats, free: Indices) -> int:
    last = len(values) - 1
    top = np.int64(_key(values[0] + favour[0]) & free[0]) << 32
    top = max(top, np.int64(_key(values[last] + favour[last]) & free[last]) << 32 | last)
    for cell in range(last - 1):
        is_peak = (values[cell + 1] >= values[cell]) & (values[cell + 1] > values[cell + 2])
        height = _height(values[cell], values[cell + 1], values[cell + 2]) + favour[cell + 1]
        top = max(top, np.int64(_key(height) & free[cell + 1] & -is_peak) << 32 | cell + 1)
    return int(top & 0xFFFFFFFF)


@subroutine
def _profiles(values: Floats, cells: Indices, features: Floats, first: int) -> None:
    """The values round each candidate, its height, and how far away the highest of them lies."""
    top, best = np.float32(-np.inf), 0
    for slot in range(COUNT):
        cell, into = cells[slot], features[slot, first:]
        for index in range(len(_PROFILE_CELLS)):
            into[index] = values[np.uint32(min(max(cell + _PROFILE_CELLS[index], 0), len(values) - 1))]
        early, late = _height(into[1], into[2], into[3]), _height(into[3], into[4], into[5])
        into[_HEIGHT] = height = max(early, _height(into[2], into[3], into[4]), late)
        top, best = (height, cell) if height > top else (top, best)
    for slot in range(COUNT):
        features[slot, first + _HEIGHT + 1] = 0.1 * (best - cells[slot])


@subroutine
def _to_shortfalls(features: Floats, index: int, gain: float) -> None:
    top = features[0, index]
    for slot in range(COUNT):
        top = max(top, features[slot, index])
    for slot in range(COUNT):
        features[slot, index] = gain * (top - features[slot, index])


@kernel
def _describe(evidence: Evidence, favour: Floats, cells: Indices, sums: Floats, features: Floats) -> None:
    rows, columns, count = evidence.pixels.shape
    shape, levels, dark = evidence.background
    width, (running, light) = np.float32(evidence.match_cells), (sums[0], sums[1])
    least, most = shape[0], shape[0]
    for cell in range(count):
        light[cell + 1] = light[cell] + shape[cell]
        least, most = min(least, shape[cell]), max(most, shape[cell])
    for y, x in np.ndindex(cells.shape[:2]):
        own, told = cells[y, x], features[y, x]
        for pixel in range(4):
            row, column = 2 * y + pixel // 2, 2 * x + pixel % 2
            if row == rows or column == columns:
                continue
            values, level = evidence.pixels[row, column], levels[row, column]
            first, brightest = pixel * _OF_A_PIXEL, evidence.brightest[row, column]
            _profiles(values, own, told, first)
            so_far = np.float32(0)
            for cell in range(count):
                so_far += values[cell]
                running[cell + 1] = so_far
            for slot in range(COUNT):
                cell, into = own[slot], told[slot, first + _PROFILE :]
                # A surface has backscatter before it, and behind it a shadow or a halo's late light.
                before, behind = max(cell - 2, 0), min(cell + 3, count)
                into[0] = 0.3 * (running[before] - running[max(cell - _NEAR_CELLS, 0)])
                into[1] = 0.3 * (running[min(cell + _NEAR_CELLS, count)] - running[behind])
                into[2] = running[before] / np.sqrt(np.float32(before + 3))
                into[3] = (running[count] - running[behind]) / np.sqrt(np.float32(count - behind + 3))
                expected = level * evidence.expected[0, cell] + dark[row, column] * evidence.expected[1, cell]
                into[4] = 3 * np.sqrt(expected)
                into[5] = 3 * level
                into[6] = 1 + 3 * (dark[row, column] > 0)
                # The plain match, which stays right where the background is wrong.
                match = expected + told[slot, first + _HEIGHT] * noise_of(expected, brightest)
                into[7] = np.sqrt(abs(match) + 0.3)
            _to_shortfalls(told, first + _HEIGHT, 3.0)
            _to_shortfalls(told, first + _PROFILE + 7, 12.0)
        for scale in range(SCALES + 1):
            values = evidence.blocks[scale, y, x] if scale < SCALES else evidence.whole
            _profiles(values, own, told, 4 * _OF_A_PIXEL + scale * _PROFILE)
            _to_shortfalls(told, 4 * _OF_A_PIXEL + scale * _PROFILE + _HEIGHT, 3.0)
        _profiles(evidence.shadows[y, x], own, told, FEATURES - _PROFILE)
        for slot in range(COUNT):
            cell, into = own[slot], told[slot, _OF_PIXELS_AND_SCALES:]
            early, late = max(cell - 1, 0), min(cell + 1, count - 1)
            for side in range(9):
                row, column = y + side // 3 - 1, x + side % 3 - 1
                if 0 <= row < cells.shape[0] and 0 <= column < cells.shape[1]:
                    values = evidence.blocks[0, row, column]
                    into[2 * side] = values[cell]
                    into[2 * side + 1] = values[late] - values[early]
            for index, lag in enumerate((-8, -3, 4)):
                into[18 + index] = 3 * (shape[min(max(cell + lag, 0), count - 1)] / shape[cell] - 1)
            into[21] = np.sqrt(light[count] - light[late])
            into[22], into[23] = 3 / (1 + cell), 3 / (count - cell)
            into[24], into[25] = min(count, 1000) / 50, width - 3
            # A flat background is darkness or daylight, and a hump in it is water or scattered surfaces.
            into[26], into[27] = 6 * (1 - least / shape[cell]), 6 * (1 - shape[cell] / most)
            into[28], into[29] = 2 * favour[cell], np.sqrt(rows * columns) / 4
        # Read as a whole number, a float is close to its logarithm.
        flat = told.reshape(-1)
        for index in range(len(flat)):
            bits = np.float32(np.float32(1) + abs(flat[index])).view(np.int32) - np.int32(127 << 23)
            flat[index] = np.copysign(np.float32(bits) * np.float32(0.6 / (1 << 23)), flat[index])


@kernel
def _link(found: Candidates, strengths: Floats, best: Indices) -> None:
    """A surface most likely goes on in a strong candidate at nearly the same depth."""
    rows, columns, _ = found.cells.shape
    for step, (down, across) in enumerate(LINK_STEPS):
        per_cell = np.int32(1024 // (1 + max(down, across)) * 16)
        for y, x in np.ndindex(rows, columns):
            own = found.cells[y, x]
            for direction in range(4):
                down, across = across, -down
                is_inside = 0 <= y + down < rows and 0 <= x + across < columns
                row, column = (y + down, x + across) if is_inside else (y, x)
                theirs = found.cells[row, column]
                # A cost's last four bits name the candidate, so that the least of each is all that is kept.
                for slot in range(len(best)):
                    best[slot] = (1 << 30) + slot
                for other in range(COUNT * is_inside):
                    cell, bonus = theirs[other], np.int32(256 * min(strengths[row, column, other], 9)) * 16
                    start = np.int32(other - bonus)
                    for slot in range(COUNT):
                        distance = min(np.int32(abs(np.int32(own[slot] - cell))), np.int32(9999))
                        best[slot] = min(best[slot], np.int32(np.int32(per_cell * distance) + start))
                for slot in range(COUNT):
                    rise = np.float32(theirs[best[slot] & 15] - own[slot])
                    found.links[step, y, x, slot, direction] = (row * columns + column) * COUNT + (
                        best[slot] & 15
                    )
                    found.rises[step, y, x, slot, direction] = 6 * rise / (4 + abs(rise)) if is_inside else -9
