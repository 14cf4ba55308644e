"""How far each pixel's match with the response stands above its background, alone and with its neighbours."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scotopic.pipelines.lidar.kernel import Doubles, Floats, clear, kernel, subroutine
from scotopic.pipelines.lidar.methods.pooled.background import Background, fit_background
from scotopic.pipelines.lidar.preparation.histograms import Histograms
from scotopic.pipelines.lidar.preparation.pulse import Pulse

SCALES = 4
"""Evidence is pooled over about 2, 5, 11 and 25 pixels a side."""
_CELL_SIGMAS = 1.18
_LEVELLED_CELLS = 20
# No background is known more exactly than this share of it.
_BACKGROUND_DOUBT = 0.025
# Beside a bright echo, the fitted background may be echoes too, and must not decide which peak is highest.
_ECHO_DOUBT = 0.2


class Evidence(NamedTuple):
    """In standard deviations of the background. Time runs in cells, of about half the pulse's width."""

    pixels: Floats
    """(row, column, cell)"""
    blocks: Floats
    """(scale, row, column, cell), round each block of 2 x 2 pixels."""
    shadows: Floats
    """(row, column, cell): the log odds that the backscatter round a block ends here, less the highest."""
    whole: Floats
    """(cell), of all pixels together."""
    background: Background
    expected: Floats
    """(2, cell): the match of the background's shape, and of a dark count in each cell."""
    brightest: Floats
    """(row, column): the most photons that the pixel has above its background, in any match."""
    cell_bins: int
    match_cells: float
    """A match takes in the background of this many cells."""


def weigh_evidence(histograms: Histograms, pulse: Pulse, hot_counts: Doubles) -> Evidence:
    cell_bins = max(1, round(_CELL_SIGMAS * pulse.sigma_bins))
    pulse, cells = pulse.rebinned(cell_bins), -(-histograms.bin_count // cell_bins)
    # So scaled, a match has the mean and the variance of a count, and an echo adds its photons to it.
    taps = pulse.taps * np.float32(pulse.width_bins)
    matches = np.empty((*histograms.shape, cells), np.float32)
    summed, beside = np.zeros(cells), np.zeros(histograms.shape)
    cell_of_bin = np.arange(histograms.bin_count, dtype=np.uint32) // np.uint32(cell_bins)
    row = np.zeros(cells + len(taps), np.float32)
    _match(histograms, cell_of_bin, taps, pulse.centre, hot_counts, row, matches, summed, beside)
    background = fit_background(summed, beside, hot_counts)

    def matched(values: Doubles | Floats) -> Floats:
        return np.convolve(values, taps[::-1])[len(taps) - 1 - pulse.centre :][:cells].astype(np.float32)

    expected = np.stack([matched(background.shape), matched(np.ones(cells))])
    brightest = np.empty(histograms.shape, np.float32)
    blocks = np.zeros((SCALES, *((side + 1) // 2 for side in histograms.shape), cells), np.float32)
    spare = np.zeros(blocks.shape[1:], np.float32)
    _standardise(matches, background, expected, brightest, blocks[0])
    steps, shadows = _steps_down(blocks[0], expected[0] + 0.1, pulse.width_bins), np.empty_like(spare)
    _widen(steps, 1, np.float32(0.7), spare, shadows)
    shadows -= shadows.max(axis=-1, keepdims=True)
    _level(blocks[0], row)
    for scale in range(1, SCALES):
        _widen(
            blocks[scale - 1],
            2 ** (scale - 1),
            np.float32(0.55 if scale == 1 else 0.85),
            spare,
            blocks[scale],
        )
    of_all = expected[0] * max(int(np.count_nonzero(hot_counts == 0)), 1)
    excess = matched(summed) - of_all
    whole = excess / noise_of.py_func(of_all, max(excess.max(), 0))  # type: ignore[attr-defined]
    return Evidence(
        matches,
        blocks,
        shadows,
        whole.astype(np.float32),
        background,
        expected,
        brightest,
        cell_bins,
        pulse.width_bins,
    )


@subroutine
def noise_of(expected: np.float32, brightest: np.float32) -> np.float32:
    doubt = (np.float32(_BACKGROUND_DOUBT) * expected) ** 2 + np.float32(_ECHO_DOUBT) * brightest
    return np.float32(np.sqrt(np.float32(0.1) + expected + doubt))


@kernel
def _match(
    histograms: Histograms,
    cell_of_bin: NDArray[np.uint32],
    taps: Floats,
    centre: int,
    hot_counts: Doubles,
    row: Floats,
    matches: Floats,
    summed: Doubles,
    beside: Doubles,
) -> None:
    cells = len(summed)
    for y, x in np.ndindex(beside.shape):
        first, stop = histograms.starts[y * histograms.columns + x :][:2]
        counts, binned, match = histograms.counts[first:stop], row[centre : centre + cells], matches[y, x]
        bins = histograms.bins[first:stop]
        clear(binned)
        for entry in range(len(counts)):
            binned[cell_of_bin[np.uint32(entry if histograms.is_full else bins[entry])]] += counts[entry]
        clear(match)
        for tap in range(len(taps)):
            height, later = taps[tap], row[tap:]
            for cell in range(cells):
                match[cell] += height * later[cell]
        photons, top, weight = np.float32(0), np.int32(0), np.float32(hot_counts[y, x] == 0)
        for cell in range(cells):
            summed[cell] += weight * binned[cell]
            photons += binned[cell]
            # Positive floats are ordered as their bits are, and whole numbers are compared many at once.
            top = max(top, np.float32(match[cell]).view(np.int32))
        beside[y, x] = photons - np.int32(top).view(np.float32)


@kernel
def _standardise(
    matches: Floats, background: Background, expected: Floats, brightest: Floats, blocks: Floats
) -> None:
    """Turn the matches into standard deviations, and add up each block's."""
    shape, flat, cells = expected[0], expected[1], matches.shape[2]
    for y, x in np.ndindex(matches.shape[:2]):
        match, block = matches[y, x], blocks[y // 2, x // 2]
        level, dark = background.levels[y, x], background.dark[y, x]
        top = np.int32(0)
        for cell in range(cells):
            match[cell] -= level * shape[cell] + dark * flat[cell]
            top = max(top, np.float32(match[cell]).view(np.int32))
        brightest[y, x] = most = np.int32(top).view(np.float32)
        for cell in range(cells):
            match[cell] /= noise_of(level * shape[cell] + dark * flat[cell], most)
            block[cell] += np.float32(0.5) * match[cell]


def _steps_down(blocks: Floats, variances: Floats, match_cells: float) -> Floats:
    """The test for a step down in the light, which an opaque surface makes at its own depth."""
    shares, steps = variances.cumsum() / variances.sum(), (blocks * np.sqrt(variances)).cumsum(axis=2)
    steps -= steps[..., -1:] * shares
    steps *= abs(steps) / (2 * match_cells * variances.sum() * (shares * (1 - shares) + 0.01))
    return np.asarray(steps, np.float32)


@kernel
def _level(blocks: Floats, row: Floats) -> None:
    cells = blocks.shape[2]
    for y, x in np.ndindex(blocks.shape[:2]):
        block, running = blocks[y, x], np.float32(0)
        # Compressed, so that a bright surface does not drown a dim one beside it.
        for cell in range(cells):
            block[cell] /= np.sqrt(np.sqrt(np.float32(1) + np.float32(0.1) * block[cell] * block[cell]))
        # Levelled, since a shadow or uneven water leaves the background wrong over many cells.
        for cell in range(cells):
            running += min(block[cell], np.float32(2))
            row[cell] = running
        for cell in range(cells):
            first, last = max(cell - _LEVELLED_CELLS, 0), min(cell + _LEVELLED_CELLS, cells - 1)
            block[cell] -= (row[np.uint32(last)] - row[np.uint32(first)]) * np.float32(0.5 / _LEVELLED_CELLS)


@kernel
def _widen(narrow: Floats, step: int, weight: np.float32, spare: Floats, wide: Floats) -> None:
    """Add the blocks `step` away, down and then across, such that noise stays about as large."""
    rows, columns, cells = narrow.shape
    for source, target, down, across in ((narrow, spare, step, 0), (spare, wide, 0, step)):
        for y, x in np.ndindex(rows, columns):
            early = weight * np.float32(y >= down and x >= across)
            late = weight * np.float32(y + down < rows and x + across < columns)
            before = source[max(y - down, 0), max(x - across, 0)]
            after = source[min(y + down, rows - 1), min(x + across, columns - 1)]
            own, summed = source[y, x], target[y, x]
            gain = np.float32(1) / np.sqrt(np.float32(1) + early + late)
            for cell in range(cells):
                summed[cell] = gain * (own[cell] + early * before[cell] + late * after[cell])
