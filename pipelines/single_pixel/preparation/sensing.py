"""What a pattern set measures, in the form that every method uses."""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from scotopic.pipelines.single_pixel.preparation.prior import Fit, Floats


class Sensing(ABC):
    """A pattern set with its mean pattern taken out, factorised into orthonormal rows.

    Centring makes every method blind to an offset in the readings, and 0/1 masks as well conditioned as
    signed ones. A coefficient is the product of the image with one row. Images are (H, W) float32.
    """

    shape: tuple[int, int]
    mean_mask: Floats
    gain: float
    """Root-mean-square change of the readings for a unit change of one coefficient."""
    precisions: Floats
    """How well each coefficient is measured: its inverse noise variance, scaled to a mean of 1."""
    coverage: float
    """The share of a typical scene's variance that the rows span."""
    level_readings: Floats
    """The centred readings of a uniform image of ones."""
    variances: Floats
    """What a typical scene puts into each of the `components`."""

    @property
    def sampled_share(self) -> float:
        return len(self.precisions) / self.mean_mask.size

    @property
    def spare_readings(self) -> int:
        """How many more there are than an image and an offset can account for."""
        return max(len(self.level_readings) - 1 - len(self.precisions), 0)

    @cached_property
    def is_complete(self) -> bool:
        """Whether the readings are a rotation of the whole image, as from a Hadamard set or a raster scan."""
        return len(self.precisions) >= self.mean_mask.size - 1 and float(self.precisions.std()) < 0.1

    @cached_property
    def trust(self) -> Floats:
        """1 for a coefficient of typical precision, and towards 0 for those that are barely measured."""
        return 2 * self.precisions / (self.precisions + 1)

    @cached_property
    def level_coefficients(self) -> Floats:
        return self.coefficients(np.ones(self.shape, np.float32))

    @cached_property
    def tells_level(self) -> bool:
        """False where all masks light about as many mirrors, so that a uniform image looks like an offset."""
        return float(np.square(self.level_readings).sum()) > 0.1 * self.gain**2 * len(self.precisions)

    def inverse(self, coefficients: Floats) -> Floats:
        """The least image that has these coefficients."""
        return self.correction(np.zeros(self.shape, np.float32), coefficients, np.ones_like(coefficients))[0]

    @abstractmethod
    def analyse(self, readings: Floats) -> tuple[Floats, Floats, Fit]:
        """Centred readings to coefficients, the Wiener estimate and the fit behind it."""

    @abstractmethod
    def components(self, readings: Floats) -> Floats:
        """Centred readings, rotated so that scenes leave them uncorrelated, in a coefficient's unit."""

    @abstractmethod
    def from_readings(self, readings: Floats) -> Floats:
        """The coefficients that fit centred readings best."""

    @abstractmethod
    def coefficients(self, image: Floats) -> Floats: ...

    @abstractmethod
    def readings(self, coefficients: Floats) -> Floats:
        """The centred readings that these coefficients stand for."""

    @abstractmethod
    def correction(self, image: Floats, coefficients: Floats, shares: Floats) -> tuple[Floats, Floats]:
        """The least change that removes `shares` of the misfit to each coefficient, and that misfit."""
