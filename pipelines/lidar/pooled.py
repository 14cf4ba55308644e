"""The `pooled-likelihood` method: log-matched scores against a fitted background, pooled along surfaces."""

from collections.abc import Callable

import numpy as np

from scotopic.pipelines.lidar.agreement import beliefs
from scotopic.pipelines.lidar.background import fit_background
from scotopic.pipelines.lidar.candidates import Candidates, search_windows
from scotopic.pipelines.lidar.echoes import Echoes, weigh
from scotopic.pipelines.lidar.halo import direct_photons, halo_photons, trails
from scotopic.pipelines.lidar.histograms import Histograms
from scotopic.pipelines.lidar.kernel import Doubles, Flags
from scotopic.pipelines.lidar.matched_filter import strongest_peaks
from scotopic.pipelines.lidar.patches import Choice, propose_from_neighbours, refine
from scotopic.pipelines.lidar.pile_up import without_pile_up
from scotopic.pipelines.lidar.pulse import Pulse
from scotopic.pipelines.lidar.regions import barely_covered, region_evidence

_ROUNDS = 3
# Some mistimed events leak into other codes, so an echo must be this far above their mean level.
_MISTIMED_MARGIN = 3.0


def pooled_likelihood(
    histograms: Histograms,
    pulse: Pulse,
    hot_counts: Doubles,
    mistimed: Doubles,
    surfaces: int,
    armed_pulses: Doubles | None,
    progress: Callable[[float], None],
) -> Doubles:
    """Position in bins, signal photons and confidence, as (3, surface, pixel).

    `mistimed` counts each pixel's events that were dropped for a fault of the TDC.
    """
    sigma, slots = pulse.sigma_bins, 3 + surfaces
    position, _, confidence = strongest_peaks(histograms, pulse, hot_counts == 0)
    background = fit_background(histograms, pulse, hot_counts, np.where(confidence > 0.9, position, np.nan))
    seeds = search_windows(histograms, pulse, background, slots)
    least_photons = _MISTIMED_MARGIN * mistimed[:, None] * pulse.width_bins / histograms.bin_count
    result = np.zeros((3, surfaces, histograms.pixel_count))
    layers: list[Choice] = []
    for layer in range(surfaces):
        taken, found = result[0, :layer].T.copy(), seeds
        for turn in range(_ROUNDS):
            progress((1 + layer * _ROUNDS + turn) / (1 + surfaces * _ROUNDS))
            echoes = weigh(histograms, pulse, background, found, taken)
            found.scores[found.photons < least_photons] = -np.inf
            if background.shows_shadows:
                found.scores[trails(found, echoes.photons, sigma)] = -np.inf
            choice = _choose(found, echoes, histograms.shape, pulse, layers)
            if layer == turn == 0:
                background = fit_background(histograms, pulse, hot_counts, choice.positions.reshape(-1))
            if turn:
                choice = _without_chance_regions(choice, sigma, histograms.bin_count)
            if turn + 1 < _ROUNDS:
                found = propose_from_neighbours(choice, sigma, slots)
        own, usual = (
            direct_photons(x, choice.halo_photons) for x in (choice.own_photons, choice.proposed_photons)
        )
        choice = _without(choice, barely_covered(choice.positions, own, usual, sigma))
        if armed_pulses is not None:
            choice = _measure_again(without_pile_up(histograms, armed_pulses), pulse, hot_counts, choice)
        layers.append(choice)
        result[:2, layer] = refine(choice, sigma).reshape(2, -1)
        result[2, layer] = choice.belief.reshape(-1)
        # A shadow is evidence for the first surface found, and cannot count again.
        background = background._replace(shows_shadows=False)
        seeds.passing.fill(1)
    return result


def _choose(
    found: Candidates, echoes: Echoes, shape: tuple[int, int], pulse: Pulse, earlier: list[Choice]
) -> Choice:
    belief = beliefs(found, shape, pulse.sigma_bins)
    slots = belief[:, 1:].argmax(axis=1)
    chosen = np.arange(len(belief)) * found.scores.shape[1] + slots
    is_surface = (belief[:, 0] < 0.5).reshape(shape)
    images = [
        np.where(is_surface, values.take(chosen).reshape(shape), 0 if field else np.nan)
        for field, values in enumerate((*found[1:], *echoes, belief[:, 1:]))
    ]
    choice = Choice._make([*images, images[0]])
    every = np.array([(c.positions, c.proposed_photons, c.late, c.late_variance) for c in (*earlier, choice)])
    return choice._replace(
        halo_photons=halo_photons(every[:, 0], every[:, 1], every[:, 2], every[:, 3], pulse)[-1]
    )


def _without_chance_regions(choice: Choice, sigma_bins: float, bin_count: int) -> Choice:
    # Noise alone gives some region this much evidence, given all the places and depths where it could.
    chance = np.log(choice.positions.size * (bin_count / sigma_bins + 1))
    doubt = np.exp(np.minimum(chance - region_evidence(choice.positions, choice.evidence, sigma_bins), 1))
    return _without(choice._replace(belief=choice.belief / (1 + doubt)), doubt >= 1)


def _without(choice: Choice, dropped: Flags) -> Choice:
    return choice._replace(
        positions=np.where(dropped, np.nan, choice.positions), belief=choice.belief * ~dropped
    )


def _measure_again(corrected: Histograms, pulse: Pulse, hot_counts: Doubles, choice: Choice) -> Choice:
    """Corrected counts are no longer Poisson, so they place surfaces but do not decide on them."""
    positions = choice.positions.reshape(-1)
    background = fit_background(corrected, pulse, hot_counts, positions)
    fields = (field.reshape(-1, 1).copy() for field in choice[: len(Candidates._fields) - 1])
    found = Candidates(np.isfinite(positions).astype(np.int64), *fields)
    found.passing.fill(1)  # What looked like a shadow may have been the pile-up.
    echoes = weigh(corrected, pulse, background, found, np.zeros((len(positions), 0)))
    return choice._replace(
        own_positions=echoes.positions.reshape(corrected.shape),
        own_photons=echoes.photons.reshape(corrected.shape),
    )
