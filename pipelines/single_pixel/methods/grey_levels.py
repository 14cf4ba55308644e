"""Points and codes, which have few grey levels: each pixel's mean, given the levels of all the others.

Vector approximate message passing (Rangan, Schniter and Fletcher, 2019) turns the readings into a picture
with white noise. The picture's own histogram, freed of that noise, is the prior.
"""

from typing import NamedTuple

import numpy as np

from scotopic.pipelines.single_pixel.preparation.prior import Floats
from scotopic.pipelines.single_pixel.preparation.sweep import Sweep

_ROUNDS = 5
_LEVELS = 48
_BINS = 256
_PRIOR_STEPS = 30


class Levelled(NamedTuple):
    image: Floats
    error: float
    noise: float
    """The variances of a pixel in `image`, and in the noisy picture that it came from."""


def by_grey_levels(sweep: Sweep, noise: float, floor: float) -> Levelled:
    """For sets that measure nearly every pixel. `noise` is the variance of a typical coefficient."""
    sensing = sweep.sensing
    guess = np.full_like(sweep.wiener, sweep.wiener.mean())
    variance = float(np.mean(sweep.misfit(guess) ** 2)) + noise
    for _ in range(1 if sensing.is_complete else _ROUNDS):
        shares = sensing.precisions / (sensing.precisions + noise / variance)
        measured = float(shares.mean()) * (1 if sensing.is_complete else sensing.sampled_share)
        noisy = guess + sensing.correction(guess, sweep.coefficients, shares)[0] / measured
        found = _posterior(noisy, max(variance * (1 / measured - 1), noise / 2), floor)
        kept = min(found.error / found.noise, 0.95)
        guess = ((found.image - kept * noisy) / (1 - kept)).astype(np.float32)
        variance = found.noise * kept / (1 - kept)
    return found


def _posterior(noisy: Floats, noise: float, floor: float) -> Levelled:
    lowest, highest = float(noisy.min()), float(noisy.max()) + 1e-3
    values, levels = np.linspace(lowest, highest, _BINS), np.linspace(max(lowest, floor), highest, _LEVELS)
    counts = np.histogram(noisy, _BINS, (lowest, highest))[0] / noisy.size
    spacing = levels[1] - levels[0]
    likelihood = np.exp(-np.minimum((values[:, None] - levels) ** 2 / (2 * noise + spacing**2 / 2), 40))
    prior = np.ones(_LEVELS)
    for _ in range(_PRIOR_STEPS):
        prior *= (counts / (likelihood @ prior)) @ likelihood
    belief = likelihood * prior / (likelihood @ prior)[:, None]
    means = belief @ levels
    error = float(counts @ (belief @ levels**2 - means**2) + spacing**2 / 12)
    return Levelled(np.interp(noisy, values, means).astype(np.float32), error, noise)
