"""Whether light through the patterns explains a sweep, and how well beside its rivals."""

import math
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import Bounds, minimize

from scotopic.pipelines.single_pixel.preparation.prior import Floats
from scotopic.pipelines.single_pixel.preparation.sparsity import even_views, fit_peak, noise_ceiling
from scotopic.pipelines.single_pixel.preparation.sweep import Sweep

NOISE = "they follow the patterns no more than noise would"
NEGATIVE = "they call for negative light"

# Evidence is in nats: the log of how much likelier the readings are from a scene than from noise alone.
DECISIVE_NATS = 15.0
# Real detectors are not quite linear, so only this much of the readings' energy counts as a contradiction.
_TOLERATED_SHARE = 0.2


class Evidence:
    """Each part is worked out when it is asked for, and a sweep that is plainly sound needs few of them."""

    def __init__(self, sweep: Sweep) -> None:
        self._sweep, sensing = sweep, sweep.sensing
        # The centred readings are those of uniform light at `_level`, plus `_contrast`.
        uniform = sensing.level_readings * sensing.tells_level
        part = float(sweep.readings @ uniform) / (_energy(uniform) + 1e-30)
        self._level, self._contrast = part - sweep.floor, sweep.readings - part * uniform
        self._coefficients = sweep.coefficients - part * sensing.level_coefficients
        self._level_energy = self._level**2 * _energy(uniform)
        ratio = self._level_energy / (_energy(self._contrast) + 1e-30)
        self._level_nats = (len(uniform) - 1) / 2 * math.log1p(ratio)

    @cached_property
    def problem(self) -> str:
        """Why the readings cannot be explained, as a clause. Empty if they can."""
        sweep = self._sweep
        if not sweep.scale:
            return "" if sweep.pedestal else NOISE
        light = sweep.wiener - sweep.floor
        # Noise seldom gets this much, with any number of readings.
        least_nats = 2 + len(sweep.readings) ** 0.5 / 4
        is_seen = self._level_nats + sweep.smooth_nats > least_nats
        if is_seen and sweep.sensing.tells_level and _energy(light[light < 0]) > _energy(light[light > 0]):
            return NEGATIVE
        if not is_seen and self._sparse_nats() < least_nats:
            return NOISE
        return NEGATIVE if sweep.sensing.tells_level and self._needs_negative_light() else ""

    @cached_property
    def nats(self) -> float:
        """The evidence for an ordinary scene, to rank ways of taking the same readings.

        The strongest readings are clipped. A grating or a bar code has no others, and some wrong order would
        make a plainer picture of it.
        """
        contrast = self._contrast - np.median(self._contrast)
        sizes = np.sort(np.abs(contrast))
        limit = sizes[max(len(sizes) - math.isqrt(len(sizes)) - 2, 0)]
        if limit <= 1e-3 * sizes[-1]:
            return self._level_nats
        clipped = np.clip(contrast / limit, -1, 1)
        return self._level_nats + self._sweep.sensing.analyse(clipped - clipped.mean())[2].nats

    def beats(self, other: "Evidence") -> bool:
        """Whether this way to take the readings should be used in place of `other`.

        Several orders of a full Hadamard set only shuffle the pixels, so nothing else can tell them apart.
        """
        return not self.problem and (bool(other.problem) or self.nats > other.nats + DECISIVE_NATS)

    def _sparse_nats(self) -> float:
        """The evidence for points, codes or gratings."""
        sensing = self._sweep.sensing
        pixels, *others = even_views(sensing, self._coefficients)
        # Dark points need light around them, and that would have shown as a level.
        could_be_light = not sensing.tells_level or np.sum(pixels**3) > 0
        kinds = [pixels, *others] if could_be_light else others[:1]
        return self._level_nats + max(fit_peak(each, len(self._contrast)).nats for each in kinds)

    def _needs_negative_light(self) -> bool:
        """Whether even the best image without any leaves much of the readings, and more than noise could."""
        sweep, sensing = self._sweep, self._sweep.sensing
        tolerated = _TOLERATED_SHARE * (_energy(self._contrast) + self._level_energy) / sensing.gain**2
        start = np.maximum(sweep.wiener, sweep.floor)
        if _energy(sweep.misfit(start)) < tolerated:
            return False

        def cost(flat: NDArray[np.float64]) -> tuple[float, Floats]:
            image = flat.astype(np.float32).reshape(sensing.shape)
            pull, misfit = sensing.correction(image, sweep.coefficients, sensing.precisions)
            return float(sensing.precisions @ misfit**2), -2 * pull.ravel()

        bounds = Bounds(sweep.floor)
        best = minimize(
            cost, start.ravel(), jac=True, method="L-BFGS-B", bounds=bounds, options={"maxiter": 15}
        )
        return bool(best.fun > tolerated + len(sensing.precisions) * noise_ceiling(sweep) ** 2 / 2)


def weigh(sweep: Sweep) -> Evidence:
    return Evidence(sweep)


def _energy(values: Floats) -> float:
    return float(np.vdot(values, values))
