"""The default window: each pixel reaches back for as long as nothing near it has changed."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import minimum_filter

from scotopic.pipelines.lidar.kernel import Doubles, Floats, Integers, kernel
from scotopic.pipelines.lidar.preparation.window import Tally

MAX_CYCLES = 128
_MAX_BYTES = 640 << 20
_CHANGE_SIGMAS = 5.2
_COMPARED_MARKS = 3
# By the time that a change is plain, it is about half as old as the span that shows it.
_LAG_MARKS = 2
_STEP_MARKS = 2
# Sums are whole numbers, so that a difference is the same wherever a replay began.
_UNITS_PER_PHOTON = 16


class _Mark(NamedTuple):
    """The running sums as they stood when `cycle` began. They may wrap round."""

    cycle: int
    first_frame: int
    frames: int
    counts: NDArray[np.uint32]
    sketch: NDArray[np.uint32]


class GrowingWindow:
    """It keeps about two marks for each doubling of age, chosen by cycle number alone."""

    def __init__(self) -> None:
        self._marks: list[_Mark] = []
        """Newest first."""
        self._now: _Mark | None = None
        self.reach_cycles = MAX_CYCLES

    def add(self, cycle: int, tally: Tally, cube: Floats, fwhm_bins: float) -> None:
        """Take a finished cycle, and the same counts on one time axis."""
        sketch = _sketch(cube, max(1, round(fwhm_bins)))
        if self._now is None or self._now.sketch.shape != sketch.shape:
            self._marks, self._now = [], _Mark(0, 0, 0, np.zeros_like(tally.counts), np.zeros_like(sketch))
        before = self._now._replace(cycle=cycle, first_frame=tally.first_frame)
        self._now = _Mark(
            cycle + 1,
            tally.stop_frame,
            before.frames + tally.frames,
            before.counts + tally.counts,
            before.sketch + sketch,
        )
        # A large array reaches back less far, since each mark is as large as a cycle's counts.
        self.reach_cycles = reach = min(2 ** max(_MAX_BYTES // (2 * tally.counts.nbytes), 1), MAX_CYCLES)
        self._marks = [
            mark
            for mark in (before, *self._marks)
            if cycle - mark.cycle < min(4 * (mark.cycle & -mark.cycle or reach), reach)
        ]

    def gather(self, latest: Tally) -> tuple[Tally, Doubles]:
        """Each pixel's counts over its own window, and the frames in that, given the `latest` cycle."""
        now = self._now
        if now is None or not latest.frames or now.first_frame != latest.stop_frame:
            return latest, np.full(len(latest.counts), float(max(latest.frames, 1)))
        chosen = self._still_since(now, latest.shape).ravel()
        tally = latest.empty_like()
        for index, mark in enumerate(self._marks):
            _subtract(now.counts, mark.counts, np.flatnonzero(chosen == index), tally.counts)
        oldest = self._marks[chosen.max()]
        tally.frames, tally.first_frame, tally.stop_frame = (
            now.frames - oldest.frames,
            oldest.first_frame,
            now.first_frame,
        )
        return tally, np.array([now.frames - mark.frames for mark in self._marks], np.float64)[chosen]

    def _still_since(self, now: _Mark, shape: tuple[int, ...]) -> Integers:
        """For each pixel, the newest mark since which the light differs from the light before it."""
        last = len(self._marks) - 1
        chosen = np.full(now.sketch.shape[:2], last)
        worst = np.zeros(chosen.shape, np.float32)
        for index in reversed(range(last)):
            mark, older = self._marks[index], self._marks[min(index + _COMPARED_MARKS, last)]
            share = (now.frames - mark.frames) / (now.frames - older.frames)
            _compare(now.sketch, mark.sketch, older.sketch, np.float32(share), worst)
            chosen[worst > _CHANGE_SIGMAS**2] = max(index - _LAG_MARKS, 0)
        for axis, side in enumerate(shape):  # An odd row or column is part of two sums.
            before, after = np.arange(side) // 2, np.arange(1, side + 1) // 2
            chosen = np.minimum(chosen.take(before, axis), chosen.take(after, axis, mode="clip"))
        # A change shows first where it is plainest, so the pixels round it shorten their windows too.
        for _ in range(last // _STEP_MARKS):
            chosen = np.minimum(chosen, minimum_filter(chosen, 3) + _STEP_MARKS)
        return chosen


def warm_up_comparison() -> None:
    nothing = np.zeros((0, 0, 0), np.uint32)
    _compare(nothing, nothing, nothing, np.float32(0), np.zeros((0, 0), np.float32))
    _subtract(nothing.reshape(0, 0), nothing.reshape(0, 0), np.zeros(0, np.int64), nothing.reshape(0, 0))


def _sketch(cube: Floats, cell_bins: int) -> NDArray[np.uint32]:
    """Sums over two cells of time and 3 x 3 pixels, round every other one. Changes show soonest in those."""
    sums = cube
    for _ in range(2):
        even, odd = sums[::2].copy(order="K"), sums[1::2]
        even[: len(odd)] += odd
        even[1:] += odd[: len(even) - 1]
        sums = even.swapaxes(0, 1)
    bins, sums = sums, sums[:, :, ::cell_bins].copy()
    for part in (bins[:, :, first::cell_bins] for first in range(1, 2 * cell_bins)):
        sums[:, :, : part.shape[2]] += part
    return np.asarray(sums * _UNITS_PER_PHOTON + 0.5).astype(np.uint32)


@kernel
def _subtract(
    now: NDArray[np.uint32], then: NDArray[np.uint32], pixels: Integers, since: NDArray[np.uint32]
) -> None:
    for pixel in pixels:
        for code in range(now.shape[1]):
            since[pixel, code] = now[pixel, code] - then[pixel, code]


@kernel
def _compare(
    now: NDArray[np.uint32],
    then: NDArray[np.uint32],
    before: NDArray[np.uint32],
    share: np.float32,
    worst: Floats,
) -> None:
    """The largest squared deviation of each pixel's recent counts from their `share` of both spans."""
    unit, half = np.float32(1 / _UNITS_PER_PHOTON), np.float32(0.375)
    for row, column in np.ndindex(worst.shape):
        top = np.float32(0)
        for cell in range(now.shape[2]):
            recent = np.float32(np.uint32(now[row, column, cell] - then[row, column, cell])) * unit
            earlier = np.float32(np.uint32(then[row, column, cell] - before[row, column, cell])) * unit
            # Roots make the deviation nearly normal, even of a few photons.
            gap = np.sqrt((recent + half) * (np.float32(1) - share)) - np.sqrt((earlier + half) * share)
            top = max(top, gap * gap)
        worst[row, column] = 4 * top
