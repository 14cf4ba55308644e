"""Correlates the sum of some pixels' histograms with the pulse, at a cost that follows their photons."""

from typing import NamedTuple

import numpy as np

from scotopic.pipelines.lidar.histograms import Histograms, add_counts
from scotopic.pipelines.lidar.kernel import Floats, Integers, clear, subroutine
from scotopic.pipelines.lidar.pulse import Pulse
from scotopic.pipelines.lidar.weighted_rows import weighted_rows

_SPAN_OVERHEAD_BINS = 48


class Correlation(NamedTuple):
    """Work space for one correlation at a time."""

    members: Integers
    """The caller lists here the pixels to add up."""
    scores: Floats
    spans: Integers
    """(first, stop) ranges of `scores`, which may overlap. Every score outside them is zero."""
    summed: Floats
    """With room for the pulse on either side."""
    member_starts: Integers
    ones: Floats
    tap_starts: Integers
    reversed_taps: Floats


def new_correlation(histograms: Histograms, pulse: Pulse, max_members: int) -> Correlation:
    return Correlation(
        np.zeros(max_members, np.int64),
        np.zeros(histograms.bin_count, np.float32),
        np.zeros((histograms.bin_count // _SPAN_OVERHEAD_BINS + 1, 2), np.int64),
        np.zeros(histograms.bin_count + len(pulse.taps), np.float32),
        np.zeros(max_members, np.int64),
        np.ones(max_members, np.float32),
        np.arange(len(pulse.taps), dtype=np.int64),
        pulse.taps[::-1].copy(),
    )


@subroutine
def correlate(histograms: Histograms, pulse: Pulse, member_count: int, work: Correlation) -> int:
    """Fill `work.scores` and return the number of spans. Call `release` before the next correlation."""
    members = work.members[:member_count]
    tap_count, bin_count = len(pulse.taps), histograms.bin_count
    entries = 0
    for pixel in members:
        entries += histograms.starts[pixel + 1] - histograms.starts[pixel]
    cost = entries * (tap_count + _SPAN_OVERHEAD_BINS)
    work.spans[0, 0], work.spans[0, 1] = 0, bin_count
    if histograms.is_full or 2 * cost > bin_count * tap_count:
        _add_up(histograms, members, work, work.summed[pulse.centre : pulse.centre + bin_count])
        weighted_rows(work.summed, work.tap_starts, pulse.taps, work.scores)
        return 1
    span_count = 0
    for pixel in members:
        for entry in range(histograms.starts[pixel], histograms.starts[pixel + 1]):
            stop = histograms.bins[entry] + pulse.centre + 1
            first = max(stop - tap_count, 0)
            scores, taps = work.scores[first:stop], work.reversed_taps[first - stop + tap_count :]
            count = histograms.counts[entry]
            for index in range(len(scores)):
                scores[index] += count * taps[index]
            if cost < bin_count:
                work.spans[span_count, 0], work.spans[span_count, 1] = first, first + len(scores)
                span_count += 1
    return span_count if cost < bin_count else 1


@subroutine
def release(work: Correlation, span_count: int) -> None:
    for span in range(span_count):
        clear(work.scores[work.spans[span, 0] : work.spans[span, 1]])


@subroutine
def _add_up(histograms: Histograms, members: Integers, work: Correlation, summed: Floats) -> None:
    if histograms.is_full:
        for slot, pixel in enumerate(members):
            work.member_starts[slot] = histograms.starts[pixel]
        weighted_rows(histograms.counts, work.member_starts[: len(members)], work.ones, summed)
    else:
        clear(summed)
        for pixel in members:
            add_counts(histograms, pixel, work.spans[0, 0], len(summed), summed)


@subroutine
def parabola_peak(scores: Floats, index: int) -> float:
    """The position of a maximum, refined with its two neighbours."""
    if not 0 < index < len(scores) - 1:
        return float(index)
    before, peak, after = scores[index - 1], scores[index], scores[index + 1]
    curvature = 2.0 * peak - before - after
    return index + (min(max(0.5 * float(after - before) / curvature, -0.5), 0.5) if curvature > 0 else 0.0)


@subroutine
def excess_evidence(observed: float, expected: float) -> float:
    """Log likelihood ratio of a Poisson count being more than background. Zero if it is not above it."""
    if observed <= expected:
        return 0.0
    return float(observed * np.log(observed / max(expected, 1e-9)) - observed + expected)
