"""Two kinds of evidence for each pixel and plane of the sweep, beside the plain variance between views.

Focus works in any light, and a plain surface gets none from an outline beside it. Agreement needs detail that
one view shows above its noise, but it is exact to the pixel and sees past what hides a pixel from some views.
"""

import numpy as np

from scotopic.kernels import njit
from scotopic.pipelines.integral.bands import LANES, Image, Index, run_in_bands
from scotopic.pipelines.integral.depth.shifts import (
    IMPULSE,
    OUTSIDE,
    Shifts,
    correlation_of,
    kept_noise,
    shift_band,
    smooth,
)
from scotopic.pipelines.integral.preparation.noise import NoiseModel
from scotopic.pipelines.integral.preparation.views import Views

BAND_PIXELS = 2000
"""So many fit in the processor's nearest cache."""
_BLURRED_VARIANCE = (70 / 256) ** 2
"""What `blur` leaves of white noise."""
_FLOOR = 0.5
_SCATTER_SHARE = 0.02
"""An edge that is out of focus leaves faint copies of itself, which would otherwise pass for detail."""
_TOLERANCE = 1.0
"""A view half agrees with the central one if they differ by this many variances of the difference's noise."""
_MISMATCH = 0.12
"""This share of the power of fine detail is tolerated too, since it cannot be shifted exactly."""
_SHADING_REMOVED = 0.9


def blur(images: Image) -> Image:
    """By one pixel's standard deviation."""
    return smooth(smooth(images, 0.25), 0.25)


def focus_costs(views: Views, noise: NoiseModel, shifts: Shifts) -> Image:
    """(H / 2, plane, W / 2): low where the views' gradients add up to much, beside their scatter."""
    height, width = (views.height + 1) // 2, (views.width + 1) // 2
    shifts = shifts - 0.5
    power, scatter = np.zeros((2, height, len(shifts), width), np.float32)
    images = np.empty((views.count, views.height, views.width), np.float32)
    for channel in range(views.channels):
        model = NoiseModel.of(noise.gain[channel], noise.read_variance[channel]).scaled(_BLURRED_VARIANCE)

        def prepare(view: int, _: int, channel: int = channel, model: NoiseModel = model) -> None:
            images[view] = model.stabilise(blur(views.values(view)[channel, None]))

        run_in_bands(prepare, views.count, 1)
        run_in_bands(
            lambda first, stop: _add_gradients(images, shifts, first, power[first:stop], scatter[first:stop]),
            height,
            max(4, BAND_PIXELS // width),
        )
    gradient = blur(IMPULSE)[:, 2:, 2:] - blur(IMPULSE)[:, :-2, :-2]
    kept = kept_noise(shifts, correlation_of(gradient)).mean(axis=1, keepdims=True)
    unit = kept * (2 * np.square(gradient).sum() / _BLURRED_VARIANCE)
    scatter /= unit * views.channels
    scatter += _FLOOR
    power /= unit
    costs: Image = _SCATTER_SHARE * np.log(scatter) - np.log1p(power / scatter)
    return costs


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _add_gradients(images: Image, shifts: Shifts, first_row: int, power: Image, scatter: Image) -> None:
    """Add the square of the views' mean gradient, and their variance about it."""
    u, f = np.uint64, np.float32
    rows, _, width = power.shape
    line = width + 1
    band = np.zeros((rows + 1) * line + LANES, np.float32)
    totals = np.empty((4, rows * line), np.float32)
    for plane in range(len(shifts)):
        totals[:] = 0
        for view in range(len(images)):
            shift_band(images, view, shifts[plane, view], first_row, rows + 1, 2, line, band)
            for x in range(u(rows * line)):
                a, b, c, d = band[x], band[x + u(1)], band[x + u(line)], band[x + u(line + 1)]
                seen = f(1) if max(a, d) < OUTSIDE else f(0)
                falling, rising = seen * (d - a), seen * (c - b)
                totals[0, x] += seen
                totals[1, x] += falling
                totals[2, x] += rising
                totals[3, x] += falling * falling + rising * rising
        for row in range(rows):
            for x in range(u(width)):
                at = u(row * line) + x
                count, common = max(totals[0, at], f(1)), totals[1, at] ** 2 + totals[2, at] ** 2
                scatter[row, plane, x] += max(totals[3, at] - common / count, f(0)) / max(count - f(1), f(1))
                # So scaled, noise has the same power however many views have left the frame.
                power[row, plane, x] += common / (count * f(len(images))) if count > f(1) else f(0)


class Agreement:
    """The share of the views that agree with the central one, in the best half of the grid.

    Each view votes twice. Brightness tells the two sides of an outline apart. Detail without the smooth
    shading survives gloss, flicker and vignetting, which change from view to view.
    """

    def __init__(self, views: Views, grey: Image, noise: NoiseModel, shifts: Shifts) -> None:
        """It takes `grey` over."""
        self._grey, self._detail = grey, np.empty_like(grey)
        self._shifts, self._central = shifts, views.central
        kept = kept_noise(shifts, 0)
        self._variances = _TOLERANCE * (kept + kept[:, [views.central]])
        turns = np.arctan2(*(views.offsets - views.offsets[views.central]).T) / (2 * np.pi)
        self._quadrants = np.floor(4 * turns + 0.1).astype(np.int64) % 4

        def prepare(first: int, stop: int) -> None:
            grey[first:stop] = even = noise.stabilise(grey[first:stop])
            self._detail[first:stop] = even - _SHADING_REMOVED * blur(even)

        run_in_bands(prepare, len(grey), 1)

    def rows(self, first: int, stop: int) -> Image:
        """(plane, row, W)"""
        return _agree(
            self._grey,
            self._detail,
            self._shifts,
            self._variances,
            self._central,
            self._quadrants,
            first,
            stop - first,
        )


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _agree(
    grey: Image,
    detail: Image,
    shifts: Shifts,
    variances: Image,
    central: int,
    quadrants: Index,
    first_row: int,
    rows: int,
) -> Image:
    u, f = np.uint64, np.float32
    width = grey.shape[2]
    bands = np.empty((4, rows * width + LANES), np.float32)
    votes, voters = np.empty((2, 4, rows * width), np.float32)
    shares = np.zeros((len(shifts), rows * width), np.float32)
    for plane in range(len(shifts)):
        votes[:] = 0
        voters[:] = 0
        for turn in range(len(grey)):
            view, slot = (central + turn) % len(grey), 2 * (turn > 0)
            shift_band(grey, view, shifts[plane, view], first_row, rows, 1, width, bands[slot])
            shift_band(detail, view, shifts[plane, view], first_row, rows, 1, width, bands[slot + 1])
            quadrant, variance = u(quadrants[view]), variances[plane, view]
            for x in range(u(rows * width if turn else 0)):
                seen = f(1) if max(bands[0, x], bands[2, x]) < OUTSIDE else f(0)
                tolerance = variance + f(_MISMATCH) * (seen * bands[1, x]) ** 2
                one = tolerance / (tolerance + (seen * (bands[2, x] - bands[0, x])) ** 2)
                other = tolerance / (tolerance + (seen * (bands[3, x] - bands[1, x])) ** 2)
                votes[quadrant, x] += seen * (one + other)
                voters[quadrant, x] += seen
        for first in range(4):
            second = (first + 1) % 4
            for x in range(u(rows * width)):
                # One vote against keeps a few views from winning by luck.
                cast = f(2) * (voters[first, x] + voters[second, x]) + f(1)
                shares[plane, x] = max(shares[plane, x], (votes[first, x] + votes[second, x]) / cast)
    return shares.reshape(-1, rows, width)
