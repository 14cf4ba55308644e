"""Fits the response to each pixel's own photons. In bright light that is more exact than the network."""

import numpy as np

from scotopic.pipelines.lidar.kernel import Doubles, Floats, clear, kernel
from scotopic.pipelines.lidar.methods.pooled.background import Background
from scotopic.pipelines.lidar.methods.pooled.choosing import (
    CONFIDENCE,
    PHOTONS,
    POSITION,
    SIGMA,
    TOLERANCE_SIGMAS,
)
from scotopic.pipelines.lidar.methods.pooled.evidence import Evidence
from scotopic.pipelines.lidar.preparation.histograms import Histograms, bin_of, count_between, entry_at
from scotopic.pipelines.lidar.preparation.pulse import Pulse, pulse_at

_CORE_SIGMAS = 2.5
_ROUNDS = 4
_NO_WORSE = 1.15
_EXACT_SIGMAS = 0.3
# No response is known exactly, so no bin is expected to stay under this share of the echo's peak.
_STRAY_SHARE = 0.02


def place_surfaces(
    histograms: Histograms, pulse: Pulse, evidence: Evidence, armed_pulses: Doubles, chosen: Doubles
) -> None:
    """Update the photons in `chosen`, and those positions that the fit is surer of."""
    core = np.zeros(2 * int(np.ceil(_CORE_SIGMAS * pulse.sigma_bins)) + 1, np.float32)
    shape, levels, dark = evidence.background
    # The levels leave out each pixel's highest peak, so they run a little low.
    background = Background(shape, levels * np.float32(min(1 / levels.mean(), 1.15)), dark)
    _place(histograms, pulse, background, evidence.cell_bins, armed_pulses.ravel(), core, chosen)


@kernel
def _place(
    histograms: Histograms,
    pulse: Pulse,
    background: Background,
    cell_bins: int,
    armed_pulses: Doubles,
    core: Floats,
    chosen: Doubles,
) -> None:
    """Fisher scoring of the Poisson likelihood, on the bins round the response's peak."""
    for layer, pixel in np.ndindex(chosen.shape[1:]):
        found = chosen[:, layer, pixel]
        if np.isnan(found[POSITION]):
            continue
        position, guess = min(max(found[POSITION], 0.0), histograms.bin_count - 1.0), found[PHOTONS]
        middle, at = int(position + 0.5), divmod(pixel, histograms.columns)
        first, stop = max(middle - len(core) // 2, 0), min(middle + len(core) // 2 + 1, histograms.bin_count)
        level = (
            background.levels[at] * background.shape[middle // cell_bins] + background.dark[at]
        ) / cell_bins
        # Coates's correction: a pixel that has fired is blind for the rest of that pulse.
        pulses = float(armed_pulses[pixel])
        waiting = max(pulses - count_between(histograms, pixel, 0, first), 0.5)
        level *= pulses / waiting
        clear(core)
        for entry in range(entry_at(histograms, pixel, first), entry_at(histograms, pixel, stop)):
            count = float(histograms.counts[entry])
            core[bin_of(histograms, pixel, entry) - first] = -pulses * np.log1p(
                -count / max(waiting, count + 0.5)
            )
            waiting -= count
        photons, sigma, misfit = guess, np.inf, 0.0
        for _ in range(_ROUNDS):
            echo = seen = score = information = misfit = 0.0
            stray = _STRAY_SHARE * photons * pulse.taps[pulse.centre]
            for index in range(stop - first):
                lag, count = first + index - position, core[index]
                height = pulse_at(pulse, lag)
                slope = photons * (pulse_at(pulse, lag - 0.5) - pulse_at(pulse, lag + 0.5))
                expected = level + photons * height + 1e-9
                echo += (count - level) * height / (expected + stray)
                seen += height**2 / (expected + stray)
                score += (count - expected) * slope / (expected + stray)
                information += slope**2 / (expected + stray)
                misfit += (count - expected) ** 2 / (expected + stray + 1)
            # The network's guess counts for one photon, which steadies a faint echo.
            photons = max(echo * photons + 1, 0.1) / (seen * photons + 1 / guess)
            sigma = 1 / np.sqrt(information + 1e-9)
            if sigma < _EXACT_SIGMAS * pulse.sigma_bins:
                position += min(max(score / information, -pulse.sigma_bins / 2), pulse.sigma_bins / 2)
        found[PHOTONS] = photons
        is_near = abs(position - found[POSITION]) < TOLERANCE_SIGMAS * pulse.sigma_bins
        # A shadow, a halo or a wrong response leaves a misfit, and makes the fit that much less sure.
        inflated = sigma * np.sqrt(max(misfit / (stop - first) - 0.5, 1.0))
        if is_near and inflated < min(_EXACT_SIGMAS * pulse.sigma_bins, _NO_WORSE * found[SIGMA]):
            found[POSITION] = position
            if found[CONFIDENCE] > 0.95:  # Otherwise the doubt is over which peak it is, and that remains.
                found[SIGMA] = min(inflated, max(sigma, found[SIGMA]))
