"""Cuts the image into tiles, and a long, nearly empty time axis down to the stretches that hold light."""

from collections.abc import Iterator
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from scotopic.pipelines.lidar.kernel import Doubles, Integers
from scotopic.pipelines.lidar.preparation.histograms import Histograms, full_histograms
from scotopic.pipelines.lidar.preparation.pulse import Pulse

_MAX_SIDE, _MARGIN_PX = 72, 6
_MAX_VALUES = 1 << 24
_LONG_AXIS_BINS = 2048
# Looking at a listed count takes as long as weighing this many empty bins.
_BINS_PER_ENTRY = 100
_BLOCK_SIDES = (1, 4, 16)
_CHANCE_STRETCHES = 30

Area = tuple[slice, slice]


class Tile(NamedTuple):
    own: Area
    seen: Area
    """Its own rows and columns, with a margin."""
    histograms: Histograms
    stretches: Integers
    """Its time axis is these stretches of the whole one, end to end."""
    stretch_bins: int

    @property
    def inside(self) -> Area:
        """Where its own pixels lie among those seen."""
        rows, columns = (
            slice(a.start - b.start, a.stop - b.start) for a, b in zip(self.own, self.seen, strict=True)
        )
        return rows, columns

    def on_whole_axis(self, positions: Doubles) -> Doubles:
        index = (np.nan_to_num(positions) // self.stretch_bins).clip(0, len(self.stretches) - 1).astype(int)
        return np.asarray(positions + (self.stretches[index] - index) * self.stretch_bins)


def areas(whole: Area, max_side: int = _MAX_SIDE) -> list[Area]:
    edges = (
        np.linspace(each.start, each.stop, -((each.start - each.stop) // max_side) + 1).astype(int)
        for each in whole
    )
    rows, columns = ([slice(*pair) for pair in pairwise(each.tolist())] for each in edges)
    return list(product(rows, columns))


def tiles(histograms: Histograms, pulse: Pulse, own: Area) -> Iterator[Tile]:
    """One tile, or smaller ones if that would take too much memory."""
    side = max(each.stop - each.start for each in own)
    margin = min(_MARGIN_PX, side // 4)
    rows, columns = (slice(max(each.start - margin, 0), each.stop + margin) for each in own)
    if histograms.is_full:
        part = full_histograms(histograms.counts.reshape(*histograms.shape, -1)[rows, columns])
    else:
        part = histograms.cropped(rows, columns)
    tile = Tile(own, (rows, columns), *_shortened(part, max(2 * len(pulse.taps), 16)))
    if part.pixel_count * tile.histograms.bin_count <= _MAX_VALUES or side == 1:
        yield tile
    else:
        for quarter in areas(own, -(-side // 2)):
            yield from tiles(histograms, pulse, quarter)


def _shortened(histograms: Histograms, stretch_bins: int) -> tuple[Histograms, Integers, int]:
    """Keep each stretch where a pixel or a block has more photons than by chance, and those beside it."""
    entries = len(histograms.counts) / histograms.pixel_count
    if histograms.bin_count <= max(_LONG_AXIS_BINS, _BINS_PER_ENTRY * entries):
        return histograms, np.zeros(1, np.int64), histograms.bin_count
    count = -(-histograms.bin_count // stretch_bins)
    stretches, offsets = np.divmod(histograms.bins, stretch_bins)
    rows, columns = np.divmod(histograms.entry_pixels(), histograms.columns)
    is_kept = np.arange(count) == 0
    for side in _BLOCK_SIDES:
        blocks = rows // side * histograms.columns + columns // side
        keys, slots = np.unique(blocks * count + stretches, return_inverse=True)
        seen = np.bincount(slots, histograms.counts) + 1e-9
        expected = np.bincount(keys // count, seen)[keys // count] / count
        log_odds = seen * np.log(np.maximum(seen / expected, 1)) - seen + expected
        chances = max(histograms.pixel_count / side**2, 1) * count / _CHANCE_STRETCHES
        is_kept[keys[(log_odds > np.log(chances)) & (seen > expected)] % count] = True
    is_kept = np.convolve(is_kept, np.ones(3, bool))[1:-1]
    kept, stays = np.flatnonzero(is_kept), is_kept[stretches]
    shortened = histograms._replace(
        bin_count=len(kept) * stretch_bins,
        starts=np.append(0, np.cumsum(stays))[histograms.starts],
        counts=histograms.counts[stays],
        bins=(np.searchsorted(kept, stretches[stays]) * stretch_bins + offsets[stays]).astype(np.int32),
    )
    return shortened, kept, stretch_bins
