"""A badly clocked TDC piles most events on every eighth code, in heaps that look like echoes."""

import numpy as np

from scotopic.pipelines.lidar.kernel import Doubles
from scotopic.pipelines.lidar.preparation.histograms import Histograms

_PERIOD = 8
_FOLDED_BINS = 4096
_FEWEST_TEETH = 10
_MAX_TOOTH_SHARE = 3 / _PERIOD


def without_comb(histograms: Histograms) -> tuple[Histograms, Doubles]:
    """The histograms without those codes, if most of the axis shows them, and what each pixel lost."""
    # A sample is enough, and folding a long axis keeps the comb.
    stride = 1 + len(histograms.counts) // 50_000
    if histograms.is_full:
        bins = np.arange(histograms.bin_count, dtype=np.int32)
        counts = histograms.counts.reshape(-1, len(bins))[::stride].sum(axis=0)
    else:
        bins, counts = histograms.bins[::stride], histograms.counts[::stride]
    folded = np.bincount(bins % _FOLDED_BINS, counts, _FOLDED_BINS)
    periods = folded.reshape(-1, _PERIOD)
    periods = periods[periods.sum(axis=1) > 5 * _PERIOD]
    is_tooth = np.zeros(_PERIOD, bool)
    if len(periods) >= _FEWEST_TEETH:
        is_tooth = np.median(periods / periods.sum(axis=1, keepdims=True), axis=0) > _MAX_TOOTH_SHARE
    if not is_tooth.any():
        return histograms, np.zeros(histograms.shape)
    histograms = histograms.listed()
    # Some pixels have their teeth on other codes than the rest.
    slots = histograms.entry_pixels() * _PERIOD + histograms.bins % _PERIOD
    phases = np.bincount(slots, histograms.counts, histograms.pixel_count * _PERIOD).reshape(-1, _PERIOD)
    is_tooth = is_tooth | (phases > _MAX_TOOTH_SHARE * phases.sum(axis=1, keepdims=True))
    lost = np.asarray(np.sum(phases * is_tooth, axis=1), np.float64).reshape(histograms.shape)
    return histograms._replace(counts=histograms.counts * ~is_tooth.ravel()[slots]), lost
