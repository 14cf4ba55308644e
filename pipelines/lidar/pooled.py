"""The `pooled-likelihood` method: log-matched scores against a fitted background, pooled along surfaces."""

import numpy as np

from scotopic.pipelines.lidar.agreement import beliefs
from scotopic.pipelines.lidar.background import fit_background
from scotopic.pipelines.lidar.candidates import Candidates, search_windows
from scotopic.pipelines.lidar.echoes import Echoes, weigh
from scotopic.pipelines.lidar.histograms import Histograms
from scotopic.pipelines.lidar.kernel import Doubles
from scotopic.pipelines.lidar.matched_filter import strongest_peaks
from scotopic.pipelines.lidar.patches import Choice, propose_from_neighbours, refine
from scotopic.pipelines.lidar.pile_up import without_pile_up
from scotopic.pipelines.lidar.pulse import Pulse

_REGROWTHS = 2


def pooled_likelihood(
    histograms: Histograms,
    pulse: Pulse,
    hot_counts: Doubles,
    surfaces: int = 1,
    armed_pulses: Doubles | None = None,
) -> Doubles:
    """Position in bins, signal photons and confidence, as (3, surface, pixel)."""
    shape, sigma, slots = histograms.shape, pulse.sigma_bins, 3 + surfaces
    position, _, confidence = strongest_peaks(histograms, pulse, hot_counts == 0)
    background = fit_background(histograms, pulse, hot_counts, np.where(confidence > 0.9, position, np.nan))
    seeds = search_windows(histograms, pulse, background, slots)
    result = np.zeros((3, surfaces, histograms.pixel_count))
    for layer in range(surfaces):
        taken, found = result[0, :layer].T.copy(), seeds
        for regrowth in range(_REGROWTHS + 1):
            choice = _choose(found, weigh(histograms, pulse, background, found, taken), shape, sigma)
            if layer == regrowth == 0:
                background = fit_background(histograms, pulse, hot_counts, choice.positions.reshape(-1))
            if regrowth < _REGROWTHS:
                found = propose_from_neighbours(choice, sigma, slots)
        if armed_pulses is not None:
            choice = _measure_again(without_pile_up(histograms, armed_pulses), pulse, hot_counts, choice)
        result[:2, layer] = refine(choice, sigma).reshape(2, -1)
        result[2, layer] = choice.belief.reshape(-1)
    return result


def _measure_again(corrected: Histograms, pulse: Pulse, hot_counts: Doubles, choice: Choice) -> Choice:
    """Corrected counts no longer scatter as Poisson's do, so they place surfaces but do not decide on them."""
    positions = choice.positions.reshape(-1, 1)
    background = fit_background(corrected, pulse, hot_counts, positions[:, 0])
    counts = np.isfinite(positions[:, 0]).astype(np.int64)
    found = Candidates(counts, positions, choice.proposed_photons.reshape(-1, 1), np.zeros_like(positions))
    echoes = weigh(corrected, pulse, background, found, np.zeros((len(counts), 0)))
    return choice._replace(
        own_positions=echoes.positions.reshape(corrected.shape),
        own_photons=echoes.photons.reshape(corrected.shape),
    )


def _choose(found: Candidates, echoes: Echoes, shape: tuple[int, int], sigma_bins: float) -> Choice:
    belief = beliefs(found, shape, sigma_bins)
    pixels, slots = np.arange(len(belief)), belief[:, 1:].argmax(axis=1)
    fields = np.array([values[pixels, slots] for values in (*found[1:], *echoes, belief[:, 1:])])
    empty = belief[:, 0] > 0.5
    fields[:, empty] = 0
    fields[0, empty] = np.nan
    return Choice(*fields.reshape(-1, *shape))
