"""Water behind an opaque surface sends no backscatter, so a pixel's background can stop part of the way."""

import numpy as np

from scotopic.pipelines.lidar.histograms import Histograms, count_between
from scotopic.pipelines.lidar.kernel import Doubles, Flags, Floats, Integers, kernel, subroutine

DEEP_SHADOW = 0.2
"""The share of the backscatter at which a pixel that is half covered counts for and against equally."""
_SEGMENTS = 16
_MIN_EVIDENCE = 4.0


def shadow_starts(histograms: Histograms, usable: Flags, masks: Integers) -> Integers:
    """For each pixel a bin before which no shadow has begun, judged on 3 x 3 sums without the `masks`."""
    edges = np.unique(np.linspace(0, histograms.bin_count, _SEGMENTS + 1).astype(np.int64))
    segments = np.zeros((histograms.pixel_count, 2, len(edges) - 1))
    _sum_segments(histograms, usable, masks, edges, segments)
    counts, exposure = segments.sum(axis=0)
    starts = np.zeros(histograms.pixel_count, np.int64)
    _find_drops(segments, counts / (exposure + 1e-9), histograms.columns, np.zeros_like(segments[0]), starts)
    # The drop lies somewhere in the segment before the first dark one.
    return edges[np.where(starts < len(counts), np.maximum(starts - 1, 1), starts)]


@kernel
def _sum_segments(
    histograms: Histograms, usable: Flags, masks: Integers, edges: Integers, out: Doubles
) -> None:
    for pixel in range(len(usable)):
        for segment in range(len(edges) - 1 if usable[pixel] else 0):
            first, stop = edges[segment], edges[segment + 1]
            is_clear = stop <= masks[pixel, 0] or first >= masks[pixel, 1]
            out[pixel, 0, segment] = count_between(histograms, pixel, first, stop) if is_clear else 0.0
            out[pixel, 1, segment] = is_clear


@kernel
def _find_drops(segments: Doubles, rates: Doubles, columns: int, pooled: Doubles, starts: Integers) -> None:
    rows = len(segments) // columns
    for pixel in range(len(segments)):
        row, column = divmod(pixel, columns)
        counts, expected = 0.0, 0.0
        for segment in range(len(rates)):
            photons, exposure = 0.0, 0.0
            for y in range(max(row - 1, 0), min(row + 2, rows)):
                for other in range(y * columns + max(column - 1, 0), y * columns + min(column + 2, columns)):
                    photons += segments[other, 0, segment]
                    exposure += segments[other, 1, segment]
            counts, expected = counts + photons, expected + exposure * rates[segment]
            pooled[0, segment], pooled[1, segment] = counts, expected
        starts[pixel], best = len(rates), _MIN_EVIDENCE
        for segment in range(len(rates) - 1 if counts > 2 * _MIN_EVIDENCE else 0):
            early, early_expected = pooled[0, segment], pooled[1, segment]
            late, late_expected = counts - early + 1e-9, expected - early_expected
            if late * early_expected < 0.8 * early * late_expected:
                evidence = early * np.log(early / early_expected) + late * np.log(late / late_expected)
                evidence -= counts * np.log(counts / expected)
                if evidence > best:
                    starts[pixel], best = segment + 1, evidence


@subroutine
def shadow_edge(
    scores: Floats, spans: Integers, cumulative: Doubles, level: float, sigma_bins: float
) -> tuple[float, float]:
    """Where a surface would best explain an end of the backscatter in `scores`, and the evidence for it.

    Only `spans` are walked, so the empty stretches of a long time axis cost nothing. They get sorted.
    """
    _sort_latest_first(spans)
    edge, best, photons, reached = 0, 0.0, 0.0, len(scores)
    for span in range(len(spans) + 1):
        first, stop = (spans[span, 0], min(spans[span, 1], reached)) if span < len(spans) else (0, 0)
        # Evidence grows all through an empty stretch, so only its first bin, `stop`, can be the edge.
        for time_bin in range(stop, first - 1, -1):
            if time_bin < stop:
                photons += scores[time_bin]
            expected = level * (cumulative[-1] - cumulative[time_bin])
            evidence = np.log(DEEP_SHADOW) * photons + (1 - DEEP_SHADOW) * expected
            if evidence > best:
                edge, best = time_bin, evidence
        reached = min(first, reached)
    # The echo carries on a little past the surface. A pixel that is dark all along shows no edge.
    return edge - 0.7 * sigma_bins, best if edge > 4 * sigma_bins else 0.0


@subroutine
def _sort_latest_first(spans: Integers) -> None:
    """Shell's sort by `stop`, since a kernel cannot allocate."""
    gap = len(spans)
    while gap > 1:
        gap = max(gap * 4 // 9, 1)
        for index in range(gap, len(spans)):
            first, stop, place = spans[index, 0], spans[index, 1], index
            while place >= gap and spans[place - gap, 1] < stop:
                spans[place, 0], spans[place, 1] = spans[place - gap, 0], spans[place - gap, 1]
                place -= gap
            spans[place, 0], spans[place, 1] = first, stop


@subroutine
def passing_share(observed: float, expected: float) -> float:
    """How much of the backscatter is left behind a surface: all of it, unless clearly less was counted."""
    if observed + 3 * np.sqrt(expected) >= 0.85 * expected:
        return 1.0
    return max(observed / expected, 0.02)
