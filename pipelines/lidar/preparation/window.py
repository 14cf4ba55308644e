"""Sums of raw frames over runs of cycles."""

import copy
import math
from collections import deque

import numpy as np

from scotopic.config.errors import InputError
from scotopic.config.frames import PhotonList, RawBlock
from scotopic.config.lidar.timing import CameraMode, ScanLines
from scotopic.pipelines.lidar.preparation.code_counts import count_codes, new_code_counts


class Tally:
    """`frames` of the raw frames from `first_frame` to before `stop_frame`; the others were lost."""

    def __init__(self, shape: tuple[int, ...], code_count: int) -> None:
        self.shape, self.code_count = shape, code_count
        self.counts = new_code_counts(math.prod(shape), code_count)
        """In counting mode, column 0 holds each pixel's photons."""
        self.exposure_ns = np.zeros(len(self.counts), np.int64)
        """How long a scan has dwelt on each pixel. An array's pixels were all exposed for `frames`."""
        self.frames = self.first_frame = self.stop_frame = 0

    def empty_like(self) -> "Tally":
        return Tally(self.shape, self.code_count)

    def add_block(self, block: RawBlock, mode: CameraMode) -> int:
        """Returns the block's photons."""
        self._extend(block.frame_count, block.first_frame, block.first_frame + block.frame_count)
        if mode == "counting":
            photons = block.dense().sum(axis=0, dtype=np.uint32).reshape(-1)
            self.counts[:, 0] += photons
            return int(photons.sum())
        count_codes(block.data, self.counts)
        return (
            len(block.data.events)
            if isinstance(block.data, PhotonList)
            else int(np.count_nonzero(block.data))
        )

    def add_lines(self, block: RawBlock, scan: ScanLines, dwell_us: float) -> int:
        """Returns the block's photons, which come as a list, or to subscribers as counts."""
        lines = block.data
        if lines.shape != (len(scan.lines), self.shape[1], self.code_count):
            raise InputError("the frames are not the lines that their header lists; give a scan's own blocks")
        self._extend(block.frame_count, block.first_frame, block.first_frame + block.frame_count)
        counts, exposure_ns = self.counts.reshape(*self.shape, -1), self.exposure_ns.reshape(self.shape)
        for frame, (row, first, stop) in enumerate(scan.lines):
            if isinstance(lines, PhotonList):
                count_codes(lines.part(frame, frame + 1), counts[row])
            else:
                counts[row, :, : self.code_count] += lines[frame]
            exposure_ns[row, first:stop] += round(1000 * dwell_us)
        return len(lines.events) if isinstance(lines, PhotonList) else int(lines.sum())

    def rows(self, first: int, stop: int) -> "Tally":
        """A view of those rows."""
        band, pixels = copy.copy(self), slice(first * self.shape[1], stop * self.shape[1])
        band.shape = stop - first, self.shape[1]
        band.counts, band.exposure_ns = self.counts[pixels], self.exposure_ns[pixels]
        return band

    def add(self, later: "Tally") -> None:
        if later.frames:
            self.counts += later.counts
            self.exposure_ns += later.exposure_ns
            self._extend(later.frames, later.first_frame, later.stop_frame)

    def clear(self) -> None:
        self.counts.fill(0)
        self.exposure_ns.fill(0)
        self.frames = 0

    def _extend(self, frames: int, first_frame: int, stop_frame: int) -> None:
        if not self.frames:
            self.first_frame = first_frame
        self.frames += frames
        self.stop_frame = stop_frame


class SlidingWindow:
    """`total` sums the latest finished cycles, while `current` gathers the next.

    A lone cycle serves as the total itself, since a large array's sums take longer than counting its photons.
    """

    def __init__(self, like: Tally) -> None:
        self.total = self._nothing = like.empty_like()
        self.current = like.empty_like()
        self._cycles: deque[tuple[int, Tally]] = deque()
        # Fresh memory for every cycle would cost a thousand page faults.
        self._spare: Tally | None = None

    def finish_cycle(self, cycle: int, window_cycles: int) -> None:
        self.forget_before(cycle + 1 - window_cycles)
        if not self.current.frames:
            return
        if self._cycles:
            if self.total is self._cycles[0][1]:
                self.total = copy.deepcopy(self.total)
            self.total.add(self.current)
        else:
            self.total = self.current
        self._cycles.append((cycle, self.current))
        self.current, self._spare = self._spare or self.total.empty_like(), None

    def extend_last_cycle(self, cycle: int) -> None:
        """Finish a cycle that counts as part of the one before, so nothing is forgotten."""
        if self._cycles:
            for tally in {self._cycles[-1][1], self.total}:
                tally.add(self.current)
            self.current.clear()
        else:
            self.finish_cycle(cycle, 1)

    def forget_before(self, cycle: int) -> None:
        while self._cycles and self._cycles[0][0] < cycle:
            _, oldest = self._cycles.popleft()
            if self._cycles:
                self.total.counts -= oldest.counts
                self.total.exposure_ns -= oldest.exposure_ns
                self.total.frames -= oldest.frames
                self.total.first_frame = self._cycles[0][1].first_frame
            else:
                self.total = self._nothing
            oldest.clear()
            self._spare = oldest

    def restart(self) -> None:
        self._cycles.clear()
        self.total = self._nothing
        self.current.clear()
