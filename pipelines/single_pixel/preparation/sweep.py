"""One sweep's readings, freed of unit and offset, with the Wiener estimate that every method starts from."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scotopic.config.errors import InputError
from scotopic.config.single_pixel.patterns import PatternSet
from scotopic.config.single_pixel.pipeline import check_factorisable, distinct_hadamard_rows
from scotopic.pipelines.single_pixel.preparation.arrays import variance_array
from scotopic.pipelines.single_pixel.preparation.dense import DenseSensing
from scotopic.pipelines.single_pixel.preparation.prior import Floats
from scotopic.pipelines.single_pixel.preparation.sensing import Sensing
from scotopic.pipelines.single_pixel.preparation.walsh import WalshSensing

# Up to here stored matrices are as quick as the fast transform, and tell noise from detail better.
_SMALL_SET_COUNT = 800
_SMALL_SET_ENTRIES = 2**21
# Steps towards the data would overshoot with more.
_MOST_WEIGHT = 1.4


def factorise(patterns: PatternSet) -> Sensing:
    """Do this once for a pattern set. Large sets that are not Hadamard take seconds."""
    check_factorisable(patterns)
    rows = distinct_hadamard_rows(patterns)
    is_small = patterns.count <= min(_SMALL_SET_COUNT, _SMALL_SET_ENTRIES // math.prod(patterns.shape))
    if rows is None or is_small:
        return DenseSensing(patterns)
    return WalshSensing(rows, patterns.shape)


@dataclass(frozen=True)
class Sweep:
    """All in working units, where the picture spans about 0 to 1. `light` converts back."""

    sensing: Sensing
    readings: Floats
    """Centred."""
    coefficients: Floats
    wiener: Floats
    noise: float
    """Estimated standard deviation of a typical coefficient. Too low where fine detail hides the noise."""
    scale: float
    pedestal: float
    """Uniform light that was taken off a scene of low contrast, in the readings' unit per pixel."""
    reading_scale: float
    """From `readings` back to those given, or to the differences of pairs."""
    smooth_nats: float = 0.0
    """How much better the Wiener estimate's model explains the readings than noise does, the level apart."""
    knows_black: bool = True
    """False where `floor` is only the darkest part of the Wiener estimate."""
    least_noise: float = 0.0
    """What the detector is known to add to a typical coefficient, or 0. There may be more."""
    reading_weights: Floats | None = None
    """How much each reading counts where their noise differs: 1 for a typical one."""

    @property
    def floor(self) -> float:
        """Darkness, in working units."""
        return -self.pedestal / self.scale if self.scale else 0.0

    def misfit(self, image: Floats) -> Floats:
        """What `image` leaves of each coefficient, scaled so that the noise is the same in all."""
        misfit: Floats = self.coefficients - self.sensing.coefficients(image)
        misfit *= np.sqrt(self.sensing.precisions)
        return misfit

    def aim(self, image: Floats) -> Floats:
        """The coefficients to move towards from `image`, once each reading's misfit is weighted."""
        if (weights := self.reading_weights) is None:
            return self.coefficients
        fitted = self.sensing.coefficients(image)
        misfit = self.readings - self.sensing.readings(fitted)
        misfit -= weights @ misfit / weights.sum()
        return fitted + self.sensing.from_readings(weights * misfit)

    def light(self, image: Floats) -> Floats:
        """In the readings' unit per pattern pixel: what a pixel adds to a reading when it is on."""
        return np.maximum(image * self.scale + self.pedestal, 0)


def analyse_sweep(
    sensing: Sensing,
    readings: NDArray[Any],
    *,
    signed: bool = False,
    dark: float | None = None,
    variances: NDArray[Any] | None = None,
) -> Sweep:
    """Take (M,) readings, or (M, 2) for pattern and complement. `signed` says that the patterns were +-1.

    `dark` is the reading with no light. It matters only where the patterns cannot tell the black level;
    without it, the darkest part of such a picture is taken as black. `variances` has the readings' shape,
    and is the noise that each is known to have.
    """
    readings = checked_readings(readings, len(sensing.level_readings))
    is_paired = readings.ndim == 2
    lit = readings[:, 0] if is_paired else readings
    centred = centred_readings(readings, signed=signed)

    level, uniform = 0.0, sensing.level_readings.astype(np.float64)
    if sensing.tells_level:
        level = float(centred @ uniform / (uniform @ uniform))
        centred = centred - level * uniform
    unit = float(np.abs(centred).max())
    contrast = (centred / (unit or 1)).astype(np.float32)
    coefficients, wiener, fit = sensing.analyse(contrast)
    darkest, brightest = unit * float(wiener.min()), unit * float(wiener.max())
    has_dark = dark is not None and (is_paired or not signed)
    if not sensing.tells_level:
        level = -darkest
        if dark is not None and has_dark:
            mask = sensing.mean_mask
            level = (float(lit.mean()) - dark - unit * float(np.vdot(mask, wiener))) / float(mask.sum())

    span = brightest - darkest
    pedestal = max(0.0, level + darkest - span / 2)
    scale = max(level + brightest - pedestal, span / 2)
    if scale <= 1e-9 * abs(level):
        return Sweep(sensing, 0 * contrast, 0 * coefficients, 0 * wiener, 1.0, 0.0, pedestal, 0.0)
    factor, shift = unit / scale, (level - pedestal) / scale
    reading_scale = scale * (2 if is_paired or signed else 1)
    known, weights = 0.0, None
    if (each := variance_array(variances)) is not None and each.any():
        # A count is a rough guess at its own variance, so it is taken half and half with the mean.
        known = math.sqrt(each.mean())
        weights = np.minimum(2 / (1 + each / each.mean()), _MOST_WEIGHT).astype(np.float32)
    return Sweep(
        sensing,
        readings=contrast * factor + shift * sensing.level_readings,
        coefficients=coefficients * factor + shift * sensing.level_coefficients,
        wiener=wiener * factor + shift,
        noise=max(fit.noise * factor, 1e-4),
        scale=scale,
        pedestal=pedestal,
        reading_scale=reading_scale,
        smooth_nats=fit.nats,
        knows_black=sensing.tells_level or has_dark,
        least_noise=known / sensing.gain / reading_scale,
        reading_weights=weights,
    )


def centred_readings(readings: NDArray[np.float64], *, signed: bool = False) -> NDArray[np.float64]:
    """As single 0/1 masks would give them, less their mean."""
    # A signed pattern is twice its mask, less the whole scene's light, which is just one more offset.
    single = (
        (readings[:, 0] - readings[:, 1]) / 2 if readings.ndim == 2 else readings / 2 if signed else readings
    )
    single = single - single[0]  # Exact for constant readings, which the mean alone is not.
    centred: NDArray[np.float64] = single - single.mean()
    return centred


def checked_readings(readings: NDArray[Any], count: int) -> NDArray[np.float64]:
    if readings.dtype.kind not in "biuf" or readings.shape not in ((count,), (count, 2)):
        raise InputError(
            f"{count} patterns need {count} real readings, or {count} x 2 with complements, "
            f"but the readings are {readings.dtype} of shape {readings.shape}"
        )
    values = readings.astype(np.float64)
    if not np.isfinite(values).all():
        bad = np.argwhere(~np.isfinite(values))
        raise InputError(
            f"{len(bad)} of the readings are NaN or infinite, first that of pattern {bad[0, 0]}; "
            "remove them together with their patterns, or measure again"
        )
    return values


def checked_variances(variances: NDArray[Any], shape: tuple[int, ...]) -> NDArray[np.float64]:
    if variances.shape != shape or not (np.isfinite(variances) & (variances >= 0)).all():
        raise InputError(f"the readings need variances of their own shape {shape}, finite and not negative")
    return variances.astype(np.float64)
