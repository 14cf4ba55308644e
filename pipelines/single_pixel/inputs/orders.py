"""Which of two Hadamard orders the readings were taken in, when either gives a possible picture."""

import math
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from scotopic.pipelines.metrics import ncc
from scotopic.pipelines.single_pixel.methods.tv import solve_tv
from scotopic.pipelines.single_pixel.preparation.evidence import DECISIVE_NATS, weigh
from scotopic.pipelines.single_pixel.preparation.prior import Floats
from scotopic.pipelines.single_pixel.preparation.sparsity import even_views, fit_peak
from scotopic.pipelines.single_pixel.preparation.sweep import analyse_sweep
from scotopic.pipelines.single_pixel.preparation.walsh import WalshSensing, walsh_transform

_FOLDS = 6
_ENOUGH_HELD_OUT = 400
_FAR_CRISPER = 4
_INDEPENDENT_SHARE = 0.7
"""The folds are foretold from much the same readings."""


class Order:
    """Readings of 0/1 masks, taken to belong to these rows of the Hadamard matrix."""

    def __init__(
        self, rows: NDArray[np.int64], shape: tuple[int, int], readings: NDArray[np.float64]
    ) -> None:
        self._rows, self._shape, self._readings = rows, shape, readings
        self.sweep = analyse_sweep(WalshSensing(rows, shape), readings)
        self.evidence = weigh(self.sweep)

    def lead_nats(self, given: "Order") -> float:
        """The evidence for this order over `given`: from smoothness, from crispness, and from foresight."""
        if self.evidence.problem or given.shows_stripes():
            return -math.inf
        # A sound picture gives way only to one that is smoother by its strongest readings too.
        smoother = min(
            self.evidence.nats - given.evidence.nats, self.sweep.smooth_nats - given.sweep.smooth_nats
        )
        # Two crisp pictures are both likely, however they compare.
        ours, theirs = self.crisp_nats, max(given.crisp_nats, 0)
        duller, crisper = min(ours - theirs, 0), max(ours - _FAR_CRISPER * theirs - DECISIVE_NATS, 0)
        # By chance, a few patterns can leave many equal values too.
        crisper *= self.sweep.sensing.is_complete
        if ncc(self.sorted_pixels, given.sorted_pixels) > 1 - 1e-6:
            # The pixels are only shuffled, which leaves points as points and a code as a code.
            return smoother + duller
        if smoother + duller + crisper < -2 * DECISIVE_NATS:
            return -math.inf
        return smoother + duller + crisper + self._foresight_nats(given)

    @cached_property
    def crisp_nats(self) -> float:
        """A wrong order spreads out the equal values that points, codes and gratings have."""
        views = even_views(self.sweep.sensing, self.sweep.coefficients)
        return max(fit_peak(view, len(self._rows)).nats for view in views)

    @cached_property
    def sorted_pixels(self) -> Floats:
        return np.sort(self.sweep.sensing.inverse(self._readings.astype(np.float32)), axis=None)

    def shows_stripes(self) -> bool:
        """Some other order makes a plainer picture of any grating or bar code, but no mistake makes one."""
        energies = np.square(self._readings - np.median(self._readings)) * (self._rows > 0)
        parts = np.divmod(self._rows, self._shape[1])
        return any(energies[part == 0].sum() > 0.9 * energies.sum() for part in parts)

    def _foresight_nats(self, other: "Order") -> float:
        """In the right order, most readings foretell the rest. This is a paired test of the two."""
        ours, theirs = self.surprises**2, other.surprises**2
        floor = np.mean(ours + theirs) / 4 + (0.03 * self._readings[self._rows > 0].std()) ** 2
        gains = np.log((theirs + floor) / (ours + floor))
        return float(_INDEPENDENT_SHARE * gains.sum() * abs(gains.sum()) / (gains @ gains + 1e-9))

    @cached_property
    def surprises(self) -> NDArray[np.float64]:
        """What TV misses of readings that it was not shown. It is always shown the strongest."""
        rows, readings, count = self._rows, self._readings, len(self._rows)
        weaker = np.argsort(-np.abs(readings - np.median(readings)))[math.isqrt(count) // 2 :]
        weaker = np.random.default_rng(0).permutation(weaker)
        surprises = []
        for fold in range(min(math.ceil(_FOLDS * _ENOUGH_HELD_OUT / count), _FOLDS)):
            shown = np.isin(np.arange(count), weaker[fold::_FOLDS], invert=True)
            sweep = analyse_sweep(WalshSensing(rows[shown], self._shape), readings[shown])
            image = sweep.light(solve_tv(sweep, tolerance=3e-3).image)
            misfit = readings - walsh_transform(image).ravel()[rows] * sweep.sensing.gain
            surprises.append(misfit[~shown] - misfit[shown].mean())
        return np.concatenate(surprises)
