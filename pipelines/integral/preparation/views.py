"""Holds the views of one scan, compactly enough for full-size photographs."""

from __future__ import annotations

import copy
import math
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from scotopic.config.errors import InputError
from scotopic.config.integral.photo import linearise
from scotopic.config.integral.pipeline import MIN_SIDE_PX, check_copy_size, check_scan_size
from scotopic.pipelines.integral.bands import LANES, Image, bin_pixels, run_in_bands
from scotopic.pipelines.integral.preparation.result_memory import ResultMemory

MAX_MAGNITUDE = 1e12
"""Larger values would overflow single precision when they are squared and summed."""
_FLOAT_SAMPLES = 200_000_000
_UNBINNED_PIXELS = 650_000
_TOP_CODE = 65535


def binning_of(shape: tuple[int, ...]) -> int:
    binning = 1
    while (
        math.prod(shape[:2]) > _UNBINNED_PIXELS * binning**2 and min(shape[:2]) >= 2 * binning * MIN_SIDE_PX
    ):
        binning *= 2
    return binning


class Views:
    """Views with their places on the grid, stored as (view, channel, H, W).

    A large scan is kept as 16-bit codes that span each view's own range, which is finer than a 14-bit
    sensor's counts. Large views also get a binned copy, for previews and the depth sweep.
    """

    def __init__(self, capacity: int, shape: tuple[int, ...], *, large: bool = False) -> None:
        """`large` treats the scan as a large one, whatever its size."""
        check_scan_size(capacity, shape)
        self.shape = shape
        self.height, self.width = shape[:2]
        self.channels = math.prod(shape[2:])
        self.count = 0
        size = capacity * math.prod(shape)
        compact = large or size > _FLOAT_SAMPLES
        self.padded: NDArray[Any] = np.zeros(size + self.width + LANES, np.uint16 if compact else np.float32)
        """The samples in one line, and as many zeros as shifting may read past their end."""
        self.samples = self.padded[:size].reshape(capacity, self.channels, self.height, self.width)
        self.scale = np.ones(capacity, np.float32)
        self.zero = np.zeros(capacity, np.float32)
        """A sample stands for `sample * scale + zero`."""
        self.frames: list[int] = []
        """The raw frame index of each view, which seeds its draws."""
        self._offsets = np.zeros((capacity, 2))
        self.result_memory = ResultMemory()
        self.binning = max(binning_of(shape), 2 if large else 1)
        binned_shape = (self.height // self.binning, self.width // self.binning, *shape[2:])
        self._binned = Views(capacity, binned_shape) if self.binning > 1 else None

    @classmethod
    def from_array(cls, array: NDArray[Any], *, srgb: bool = True) -> Views:
        """From (row, column, H, W[, 3]), which is linear unless it holds 8- or 16-bit codes."""
        if array.ndim not in (4, 5) or array.dtype.kind not in "buif":
            raise InputError(
                f"an array of shape {array.shape} and type {array.dtype} is not a light field; "
                "give real numbers as (row, column, H, W) or (row, column, H, W, 3)"
            )
        rows, columns = array.shape[:2]
        views = cls(rows * columns, array.shape[2:])
        for row, column in np.ndindex(rows, columns):
            pixels = linearise(array[row, column], srgb=srgb)
            offset = (row - (rows - 1) / 2, column - (columns - 1) / 2)
            views.add(pixels, offset, name=f"the view in row {row}, column {column}")
        return views

    @property
    def offsets(self) -> NDArray[np.float64]:
        """(i, j) of each view in steps from the grid's centre, down and to the right."""
        return self._offsets[: self.count]

    @property
    def binned(self) -> Views:
        return self._binned or self

    @property
    def central(self) -> int:
        """Index of the view that is nearest to the grid's centre."""
        return int(np.argmin(np.square(self.offsets).sum(axis=1)))

    @property
    def stored_bytes(self) -> int:
        return self.samples[: self.count].nbytes + (self._binned.stored_bytes if self._binned else 0)

    def moved_to(self, offsets: NDArray[np.float64]) -> Self:
        """The same samples of as many views as there are `offsets`, at those places on the grid."""
        moved = copy.copy(self)
        vars(moved).update(
            count=len(offsets),
            _offsets=np.array(offsets),
            _binned=self._binned and self._binned.moved_to(offsets),
        )
        return moved

    def values(self, index: int) -> Image:
        """One view as (channel, H, W). It may share the store's memory."""
        samples = self.samples[index]
        values: Image = (
            samples if samples.dtype == np.float32 else samples * self.scale[index] + self.zero[index]
        )
        return values

    def to_array(self) -> Image:
        """A copy of all views as (view, H, W[, 3])."""
        check_copy_size(self.count, self.shape)
        array = np.empty((self.count, self.height, self.width, self.channels), np.float32)
        for index, view in enumerate(array):
            view[:] = np.moveaxis(self.values(index), 0, 2)
        return array.reshape(self.count, *self.shape)

    def add(
        self, pixels: Image, offset: tuple[float, float], frame: int | None = None, name: str = "a view"
    ) -> None:
        """Copy in one linear view of shape (H, W[, 3])."""
        if pixels.shape != self.shape:
            raise InputError(f"{name} has shape {pixels.shape}, not {self.shape}; use views of one size")
        low, high = float(pixels.min()), float(pixels.max())
        if not (low > -MAX_MAGNITUDE and high < MAX_MAGNITUDE):
            raise InputError(f"{name} holds NaN or values beyond {MAX_MAGNITUDE:g}; repair or rescale it")
        index, compact = self.count, self.samples.dtype == np.uint16
        if compact:
            self.zero[index], self.scale[index] = low, (high - low) / _TOP_CODE or 1
        planar = np.moveaxis(np.atleast_3d(pixels), 2, 0)
        binned = np.empty((self.channels, self.binned.height, self.binned.width), np.float32)

        def store(first: int, stop: int) -> None:
            band = np.array(planar[:, first:stop], np.float32, order="C")
            if self._binned:
                binned[:, first // self.binning : stop // self.binning] = bin_pixels(band, self.binning)
            if compact:
                band -= low - self.scale[index] / 2
                band *= 1 / self.scale[index]
            self.samples[index, :, first:stop] = band

        run_in_bands(store, self.height, self.binning * max(1, 100_000 // (self.binning * self.width)))
        if self._binned:
            self._binned.add(np.moveaxis(binned, 0, 2).reshape(self._binned.shape), offset, frame)
        self._offsets[index] = offset
        self.frames.append(index if frame is None else frame)
        self.count += 1
