"""Cross-correlation with the pulse, of single pixels or of their sum with neighbours of the same class."""

import numpy as np
from numpy.typing import NDArray

from scotopic.pipelines.lidar.kernel import (
    Doubles,
    Flags,
    Floats,
    Integers,
    clear,
    first_maximum,
    kernel,
    subroutine,
)
from scotopic.pipelines.lidar.methods.correlation import (
    SHIFT,
    Correlation,
    correlate,
    excess_evidence,
    new_correlation,
    parabola_peak,
    score_at,
    span_of,
)
from scotopic.pipelines.lidar.preparation.histograms import Histograms
from scotopic.pipelines.lidar.preparation.pulse import Pulse


def strongest_peaks(
    histograms: Histograms,
    pulse: Pulse,
    usable: Flags,
    labels: NDArray[np.uint8] | None = None,
    pixels: Integers | None = None,
) -> Doubles:
    """Position in bins (NaN without photons), signal photons and confidence, as (3, pixel).

    With `labels`, each pixel is first added to those of its eight neighbours that share its label. Only
    `usable` pixels add photons. Both have one value a pixel, row by row. `pixels` limits the work to those.
    """
    if pixels is None:
        pixels = np.arange(histograms.pixel_count, dtype=np.int64)
    reach = int(labels is not None)
    if labels is None:
        labels = np.zeros(histograms.pixel_count, np.uint8)
    peaks = np.zeros((3, len(pixels)))
    work = new_correlation(histograms, pulse, 9)
    _find_peaks(histograms, pulse, pulse.width_bins, usable, labels, reach, pixels, work, peaks)
    return peaks


@kernel
def _find_peaks(
    histograms: Histograms,
    pulse: Pulse,
    width_bins: float,
    usable: Flags,
    labels: NDArray[np.uint8],
    reach: int,
    pixels: Integers,
    work: Correlation,
    peaks: Doubles,
) -> None:
    places = max(histograms.bin_count / pulse.sigma_bins, 1.0)
    for slot, pixel in enumerate(pixels):
        row, column = divmod(pixel, histograms.columns)
        member_count = int(np.int64(0))  # For a plain 0, numba would compile `correlate` a second time.
        for y in range(max(row - reach, 0), min(row + reach + 1, histograms.rows)):
            for x in range(max(column - reach, 0), min(column + reach + 1, histograms.columns)):
                other = y * histograms.columns + x
                if usable[other] and labels[other] == labels[pixel]:
                    work.members[member_count] = other
                    member_count += 1
        scores, spans = correlate(histograms, pulse, member_count, work)
        best = first_maximum(scores)
        height, peaks[0, slot] = float(scores[best]), np.nan
        if height > 0:
            span = span_of(spans, best)
            shift = spans[span, SHIFT]
            floor = _floor_beside(scores, spans, span, best + shift, histograms.bin_count, pulse.sigma_bins)
            evidence = excess_evidence(height * width_bins, floor * width_bins + 0.25)
            peaks[0, slot] = parabola_peak(scores, best) + shift
            peaks[1, slot] = max(height - floor, 0.0) * width_bins / member_count
            peaks[2, slot] = 1 / (1 + places * np.exp(-evidence))
        clear(scores)


@subroutine
def _floor_beside(
    scores: Floats, spans: Integers, span: int, peak: int, bin_count: int, sigma_bins: float
) -> float:
    """The higher of the levels on the two sides of a peak, so that a slope or a step is not taken for one."""
    floor = 0.0
    for side in (-1, 1):
        level, samples = 0.0, 0
        for sigmas in range(5, 12, 2):
            time_bin = peak + side * int(sigmas * sigma_bins + 1)
            if 0 <= time_bin < bin_count:
                level += score_at(scores, spans, span, time_bin)
                samples += 1
        floor = max(floor, level / max(samples, 1))
    return floor
