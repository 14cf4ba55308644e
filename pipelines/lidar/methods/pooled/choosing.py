"""Reads surfaces, and how sure they are, from the network's distribution over each pixel's depth."""

import numpy as np
import torch
from torch import Tensor

from scotopic.pipelines.lidar.kernel import Doubles, Floats
from scotopic.pipelines.lidar.methods.pooled.emptiness import LEAST_COST
from scotopic.pipelines.lidar.methods.pooled.evidence import Evidence
from scotopic.pipelines.lidar.methods.pooled.network import Belief

POSITION, PHOTONS, CONFIDENCE, SIGMA = range(4)
NO_SURFACE = np.array([[np.nan], [0], [0], [np.nan]])
TOLERANCE_SIGMAS = 1.8
"""A depth counts as right within this, which is three quarters of the pulse's width at half height."""
_LAYER_GAP_TOLERANCES = 2.2
_SIGMA_ROUNDS = 7


def choose_surfaces(belief: Belief, evidence: Evidence, sigma_bins: float, surfaces: int) -> Doubles:
    """Position and its sigma in bins, photons and confidence, as (field, surface, pixel)."""
    rows, columns, cells = evidence.pixels.shape
    main, further, means, scales, log_photons = (each[:, 0, :rows, :columns].flatten(1) for each in belief)
    main, width = main.exp(), evidence.cell_bins
    shares, (elsewhere, nowhere) = main[:-2], main[-2:]
    means, scales = (means + 0.5) * width - 0.5, scales * width
    # Of two equally bright surfaces, either may be the main one, yet both are certain.
    either = shares + further.sigmoid()
    tolerance = max(TOLERANCE_SIGMAS * sigma_bins, 1.0)
    chosen = np.empty((len(NO_SURFACE), surfaces, rows * columns))
    for layer in range(surfaces):
        near = _likeliest(shares, means, tolerance)
        position, photons = ((near * each).sum(dim=0) for each in (means, log_photons))
        errors = means - position
        confidence = _within(either, errors, scales, tolerance).clamp(max=1)
        if layer:  # A further surface is no rival of the others.
            shares, elsewhere = shares * (errors.abs() < 3 * tolerance), 0 * elsewhere
        sigma = _reach_of_95_percent(shares, elsewhere, errors, scales, tolerance, cells * width) / 2
        chosen[:, layer] = torch.stack([position, photons.exp(), confidence, sigma]).numpy()
        is_found = confidence > (0.5 if layer else LEAST_COST * nowhere)
        chosen[:, layer, ~is_found.numpy()] = NO_SURFACE
        shares = either = either * (is_found & (errors.abs() > _LAYER_GAP_TOLERANCES * tolerance))
    return chosen


def chance_of_nothing(belief: Belief, shape: tuple[int, ...]) -> Floats:
    return belief.main[-1, 0, : shape[0], : shape[1]].exp().numpy()


def _likeliest(shares: Tensor, means: Tensor, tolerance: float) -> Tensor:
    """Weights that add up to 1, of the group of candidates with the most probability."""
    closeness = (1.5 - (means[:, None] - means).abs_() / tolerance).clamp_(0, 1).mul_(shares + 1e-12)
    best = closeness.sum(dim=1).max(dim=0).indices
    near = closeness.gather(0, best.expand(1, *shares.shape))[0]
    return near / near.sum(dim=0)


def _within(shares: Tensor, errors: Tensor, scales: Tensor, reach: Tensor | float) -> Tensor:
    before, after = (((errors + side) / scales).clamp_(-20, 20).sigmoid_() for side in (reach, -reach))
    return (shares * (before - after)).sum(dim=0)


def _reach_of_95_percent(
    shares: Tensor, elsewhere: Tensor, errors: Tensor, scales: Tensor, tolerance: float, bin_count: int
) -> Tensor:
    """By bisection. A surface that is at none of the candidates may be at any distance, on a log scale."""
    low, high = np.log(0.01 * tolerance), np.log(max(bin_count, 3 * tolerance))
    wanted, log_reach = 0.95 * (shares.sum(dim=0) + elsewhere), torch.full_like(elsewhere, (low + high) / 2)
    for turn in range(_SIGMA_ROUNDS):
        stray = elsewhere * ((log_reach - np.log(tolerance)) / (high - np.log(tolerance))).clamp_(min=0)
        lacking = wanted - stray - _within(shares, errors, scales, log_reach.exp())
        log_reach += lacking.sign_() * ((high - low) / 2 ** (turn + 2))
    return log_reach.exp()
