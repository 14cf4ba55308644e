"""The `pooled-likelihood` method: each pixel's match with the response, pooled by a network."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from scotopic.pipelines.lidar.kernel import Doubles
from scotopic.pipelines.lidar.methods.pooled.candidates import propose
from scotopic.pipelines.lidar.methods.pooled.choosing import (
    CONFIDENCE,
    NO_SURFACE,
    PHOTONS,
    POSITION,
    SIGMA,
    chance_of_nothing,
    choose_surfaces,
)
from scotopic.pipelines.lidar.methods.pooled.emptiness import share_open_water, worth_the_risk
from scotopic.pipelines.lidar.methods.pooled.evidence import weigh_evidence
from scotopic.pipelines.lidar.methods.pooled.network import pooled_belief
from scotopic.pipelines.lidar.methods.pooled.placing import place_surfaces
from scotopic.pipelines.lidar.methods.pooled.response import learned_response
from scotopic.pipelines.lidar.methods.pooled.tiles import Area, areas, tiles
from scotopic.pipelines.lidar.methods.pooled.width import MUCH_WIDER
from scotopic.pipelines.lidar.methods.resolution import merged
from scotopic.pipelines.lidar.methods.surfaces import Surfaces
from scotopic.pipelines.lidar.preparation.comb import without_comb
from scotopic.pipelines.lidar.preparation.histograms import Histograms
from scotopic.pipelines.lidar.preparation.pulse import FWHM_PER_SIGMA, Pulse
from scotopic.pipelines.networks.device import repeatable_inference

_LEAST_SIGMA_BINS = 1.6
_THREADS = 2
_ENDLESS_PULSES = 1e30
# Some mistimed events leak into other codes, so an echo must be this far above their mean level.
_MISTIMED_MARGIN = 5.0


def find_surfaces(
    *,
    histograms: Histograms,
    response: Pulse,
    hot_counts: Doubles,
    armed_pulses: Doubles | None,
    surfaces: int,
    progress: Callable[[float], None],
) -> Surfaces:
    histograms, mistimed = without_comb(histograms)
    fine, given = merged(histograms, response, _LEAST_SIGMA_BINS)
    pulse, fitted, doubt_bins = learned_response(
        fine, given, hot_counts.ravel() == 0, has_layers=surfaces > 1
    )
    if armed_pulses is None:
        armed_pulses = np.full(histograms.shape, _ENDLESS_PULSES)
    else:  # Pile-up has bent the echoes, and will be corrected.
        fitted, doubt_bins = pulse, 0.0
    is_much_wider = pulse.sigma_bins >= MUCH_WIDER * given.sigma_bins
    histograms, pulse = merged(fine, pulse, _LEAST_SIGMA_BINS)
    factor = histograms.step // fine.step

    found = np.zeros((len(NO_SURFACE), surfaces, *histograms.shape))
    nowhere = np.zeros(histograms.shape)

    def search(area: Area) -> None:
        for tile in tiles(histograms, pulse, area):
            evidence = weigh_evidence(tile.histograms, pulse, hot_counts[tile.seen].copy())
            with repeatable_inference():
                belief = pooled_belief(propose(evidence))
                chosen = choose_surfaces(belief, evidence, pulse.sigma_bins, surfaces)
                nowhere[tile.own] = chance_of_nothing(belief, tile.histograms.shape)[tile.inside]
            place_surfaces(
                tile.histograms, fitted.rebinned(factor), evidence, armed_pulses[tile.seen], chosen
            )
            chosen[POSITION] = tile.on_whole_axis(chosen[POSITION])
            found[:, :, *tile.own] = chosen.reshape(-1, surfaces, *tile.histograms.shape)[:, :, *tile.inside]

    parts = areas(np.s_[0 : histograms.rows, 0 : histograms.columns])
    with repeatable_inference(), ThreadPoolExecutor(_THREADS) as pool:
        for done, _ in enumerate((pool.map if len(parts) > 1 else map)(search, parts), 1):
            progress(done / len(parts))

    share_open_water(found[CONFIDENCE], nowhere, parts)
    is_leak = found[PHOTONS] < _MISTIMED_MARGIN * mistimed * pulse.width_bins / histograms.bin_count
    is_leak |= not histograms.counts.any()
    is_answered = worth_the_risk(found[CONFIDENCE, 0], nowhere, histograms, hot_counts == 0)
    found[:, is_leak | ~is_answered] = NO_SURFACE
    found[SIGMA] = np.hypot(found[SIGMA], doubt_bins / factor)
    echo_fwhm_bins = FWHM_PER_SIGMA * pulse.sigma_bins * histograms.step if is_much_wider else None
    return replace(Surfaces.within(histograms, found), echo_fwhm_bins=echo_fwhm_bins)
