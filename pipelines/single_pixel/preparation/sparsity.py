"""What the Gaussian model of scenes cannot see: points, codes and gratings, which it takes for noise.

Noise is Gaussian however it is looked at. Such a scene is not: in some view many of its values are equal, and
noise can only widen that peak. So the peak bounds the noise, and is evidence of a scene.
"""

from functools import cache
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray
from scipy.special import erf

from scotopic.pipelines.single_pixel.preparation.prior import Floats, to_cosines
from scotopic.pipelines.single_pixel.preparation.sensing import Sensing
from scotopic.pipelines.single_pixel.preparation.sweep import Sweep

# Both in units of the values' root mean square.
_BIN_EDGES = np.geomspace(1e-4, 600, 140)
_PEAK_WIDTHS = np.geomspace(2e-4, 1, 100)
_PEAK_SHARES = np.array([0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98, 0.995, 0.999])
_PROBES = 24
_LEVEL_BINS = 2048

_Gains = list[tuple[NDArray[np.intp], Floats]]
_known_gains: WeakKeyDictionary[Sensing, _Gains] = WeakKeyDictionary()


class Peak(NamedTuple):
    width: float
    """The most that it can be, as a standard deviation."""
    nats: float
    """The log of how much likelier the values are with a peak than from one Gaussian."""


def _views(image: Floats) -> list[Floats]:
    """Pixels, cosines, and differences down, across and both ways."""
    pixels = image - np.median(image)
    down, across = (np.diff(pixels, axis=axis, prepend=np.float32(0)) for axis in (0, 1))
    return [pixels, to_cosines(image - image.mean()), down, across, np.diff(down, prepend=np.float32(0))]


def even_views(sensing: Sensing, coefficients: Floats) -> list[Floats]:
    """The measured values in each view of the plain inverse, scaled to the noise of a typical coefficient."""
    if sensing not in _known_gains:
        _known_gains[sensing] = _noise_gains(sensing)
    pairs = zip(_views(sensing.inverse(coefficients)), _known_gains[sensing], strict=True)
    return [view.ravel()[measured] / gains for view, (measured, gains) in pairs]


def _noise_gains(sensing: Sensing) -> _Gains:
    """For each view, the values that noise in the readings reaches, and how strongly."""
    noise = np.random.default_rng(0).standard_normal((_PROBES, len(sensing.precisions)), np.float32)
    squares = sum(np.square(_views(sensing.inverse(each))) for each in noise / np.sqrt(sensing.precisions))
    found = []
    for gains in np.sqrt(squares / _PROBES):
        measured = np.flatnonzero(gains > 0.6 * gains.mean())
        found.append((measured, gains.ravel()[measured]))
    return found


def noise_ceiling(sweep: Sweep) -> float:
    """The most noise that a typical coefficient can have."""
    sensing = sweep.sensing
    readings = (sweep.readings - np.median(sweep.readings)) / sensing.gain
    views = (readings, *even_views(sensing, sweep.coefficients))
    ceilings = [fit_peak(view, len(readings)).width for view in views]
    if sensing.is_complete:
        picture = sensing.inverse(sweep.coefficients)
        ceilings += [_width_of_levels(picture), _width_by_flatness(picture)]
    if sensing.spare_readings > 30:
        beyond_any_image = np.linalg.norm(sweep.readings - sensing.readings(sweep.coefficients))
        ceilings.append(float(beyond_any_image) / sensing.gain / sensing.spare_readings**0.5)
    return min(ceilings)


def fit_peak(values: Floats, readings: int) -> Peak:
    """A Gaussian at zero, on a wider one. The values tell no more than the `readings` that they come from."""
    rms = float(np.linalg.norm(values)) / max(values.size, 1) ** 0.5 + 1e-12
    below = np.searchsorted(np.sort(np.abs(values), axis=None) / rms, _BIN_EDGES, "right")
    nats = _log_densities() @ np.diff(np.concatenate([[0.0], below, [values.size]]))
    nats *= readings / max(values.size, readings)
    belief = np.exp(np.maximum(nats - nats.max(), -50)).reshape(len(_PEAK_WIDTHS), -1).sum(axis=1).cumsum()
    width = _PEAK_WIDTHS[np.searchsorted(belief, 0.9 * belief[-1])]
    # The last row, a peak of full width, is one Gaussian.
    return Peak(float(rms * width), float(nats.max() + np.log(belief[-1] / nats.size) - nats[-1]))


@cache
def _log_densities() -> NDArray[np.float64]:
    """For each width and share, in each bin. The wider Gaussian makes up the variance."""
    edges = np.r_[0, _BIN_EDGES, 2 * _BIN_EDGES[-1]]
    narrow, share = _PEAK_WIDTHS[:, None, None], _PEAK_SHARES[:, None]
    wide = np.sqrt((1 - share * narrow**2) / (1 - share))
    within = share * erf(edges / narrow / 2**0.5) + (1 - share) * erf(edges / wide / 2**0.5)
    densities: NDArray[np.float64] = np.diff(within) / np.diff(2 * edges) + 1e-9
    return np.log(densities).reshape(-1, len(edges) - 1)


def _width_of_levels(image: Floats) -> float:
    """For a code of grey levels. Noise of width s damps its histogram's spectrum by exp(-(s t)^2 / 2)."""
    # A few outliers fold back into the range, which leaves the spectrum at these frequencies as it is.
    period = 16 * float(image.std()) + 1e-12
    bins = (image.ravel() * (_LEVEL_BINS / period) // 1).astype(np.intp) % _LEVEL_BINS
    spectrum = np.abs(np.fft.rfft(np.bincount(bins, minlength=_LEVEL_BINS)))[1:] / image.size
    beyond_chance = spectrum - 3.5 / image.size**0.5
    (found,) = np.nonzero(beyond_chance > 0)
    widths = np.sqrt(-2 * np.log(beyond_chance[found])) / (2 * np.pi * (found + 1) / period)
    return float(widths.min(initial=np.inf))


def _width_by_flatness(image: Floats) -> float:
    """For evenly spread greys. Noise adds nothing to the fourth cumulant, and no scene's is below -2."""
    squares = np.square(image - image.mean(), dtype=np.float64)
    variance = squares.mean() + 1e-30
    kurtosis = np.square(squares / variance).mean() - 3 + 3 * (24 / image.size) ** 0.5
    return float(np.sqrt(variance * max(1 - (max(-kurtosis, 0) / 2) ** 0.5, 0)))
