"""What one pixel's own photons say about a proposed surface."""

from typing import NamedTuple

import numpy as np

from scotopic.pipelines.lidar.background import MODEL_ERROR, Background, flank_factor
from scotopic.pipelines.lidar.candidates import Candidates
from scotopic.pipelines.lidar.histograms import Histograms, bin_of, entry_at
from scotopic.pipelines.lidar.kernel import Doubles, Integers, kernel, subroutine
from scotopic.pipelines.lidar.pulse import Pulse, pulse_at

_TAKEN_SIGMAS = 4.0
# A pixel is dimmer or brighter than proposed, or rarely nothing like it: (factor, prior probability).
_DIMMER = (0.6, 0.33)
_BRIGHTER = (1.25, 0.65)
_UNLIKE = 0.02
_PULL = 0.6
"""A centroid that is weighted round a proposal moves only about this share of the way to the truth."""
# Real pulses have tails that the model lacks. Below this share of the peak, photons count for less.
_WING_DOUBT = 0.5


class Echoes(NamedTuple):
    """Arrays of (pixel, slot), for the slots of some `Candidates`."""

    positions: Doubles
    """Where the pixel's own photons put the surface."""
    weights: Doubles
    """How many photons, free of background, would place it as well."""
    photons: Doubles
    """Its counts above the background. Noise can make them negative."""


def weigh(
    histograms: Histograms, pulse: Pulse, background: Background, found: Candidates, taken: Doubles
) -> Echoes:
    """Set `found.scores` to log likelihood ratios. Surfaces at `taken` (pixel, any) positions are ruled out."""
    echoes = Echoes(*np.zeros((3, *found.positions.shape)))
    heeded = pulse.taps**2 / (pulse.taps + _WING_DOUBT * pulse.taps[pulse.centre])
    mean_offset = float(np.average(np.arange(len(heeded)) - pulse.centre, weights=heeded))
    member = np.zeros(1, np.int64)
    _weigh(histograms, pulse, pulse.width_bins, mean_offset, background, found, taken, member, echoes)
    return echoes


@kernel
def _weigh(
    histograms: Histograms,
    pulse: Pulse,
    width_bins: float,
    mean_offset: float,
    background: Background,
    found: Candidates,
    taken: Doubles,
    member: Integers,
    echoes: Echoes,
) -> None:
    sigma = pulse.sigma_bins
    for pixel in range(len(found.counts)):
        member[0] = pixel
        for slot in range(found.counts[pixel]):
            position, proposed = found.positions[pixel, slot], found.photons[pixel, slot]
            factor = flank_factor(histograms, background, member, position, sigma)
            level, flat = factor * background.levels[pixel], factor * background.flat[pixel]
            first = max(int(position) - pulse.centre, 0)
            stop = min(int(position) - pulse.centre + len(pulse.taps) + 1, histograms.bin_count)
            floor = 1e-12
            for time_bin in range(first, stop):
                floor += pulse_at(pulse, time_bin - position) * (level * background.shape[time_bin] + flat)
            entries = range(entry_at(histograms, pixel, first), entry_at(histograms, pixel, stop))
            matched = 0.0
            for entry in entries:
                matched += histograms.counts[entry] * pulse_at(
                    pulse, bin_of(histograms, pixel, entry) - position
                )
            own = max((matched - floor) * width_bins, 0.0)

            dimmer, brighter = _DIMMER[0] * proposed, _BRIGHTER[0] * proposed
            as_dimmer, as_brighter, as_own, signal, heeded, moment = -dimmer, -brighter, -own, 0.0, 1e-9, 0.0
            strength = max(own, proposed)
            for entry in entries:
                count = histograms.counts[entry]
                if count > 0:
                    time_bin = bin_of(histograms, pixel, entry)
                    height = pulse_at(pulse, time_bin - position)
                    contrast = height / (level * background.shape[time_bin] + flat)
                    as_dimmer += count * np.log(1 + dimmer * contrast)
                    as_brighter += count * np.log(1 + brighter * contrast)
                    as_own += count * np.log(1 + own * contrast)
                    share = count * strength * contrast / (1 + strength * contrast)
                    signal += share
                    share *= height / (height + _WING_DOUBT * pulse.taps[pulse.centre])
                    heeded += share
                    moment += share * (time_bin - position - mean_offset)
            evidence = _mixture(as_dimmer, as_brighter, as_own) / (1 + MODEL_ERROR**2 * floor * width_bins)
            if not background.usable[pixel] and flat == 0:
                evidence = 0.0
            for other in taken[pixel]:
                if abs(other - position) < _TAKEN_SIGMAS * sigma:
                    evidence = -np.inf
            found.scores[pixel, slot] = evidence

            # Background drowns the pulse's wings, where the information on its position is.
            wing = strength * pulse_at(pulse, 1.5 * sigma)
            echoes.positions[pixel, slot] = position + min(
                max(moment / heeded / _PULL, -2 * sigma), 2 * sigma
            )
            echoes.weights[pixel, slot] = signal * wing / (wing + floor)
            echoes.photons[pixel, slot] = (
                signal if own > 5 * floor * width_bins else (matched - floor) * width_bins
            )


@subroutine
def _mixture(as_dimmer: float, as_brighter: float, as_own: float) -> float:
    top = max(as_dimmer, as_brighter, as_own)
    odds = _DIMMER[1] * np.exp(as_dimmer - top) + _BRIGHTER[1] * np.exp(as_brighter - top)
    return float(top + np.log(odds + _UNLIKE * np.exp(as_own - top)))
