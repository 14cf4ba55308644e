"""The base of SPAD arrays that hand over whole frames, and tell neither their times nor how many wait."""

import math
import time
from abc import abstractmethod
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from scotopic.config.errors import DeviceError
from scotopic.drivers.kinds.photon_source import PhotonSource, Run, SourceReadback, SourceSettingsT

MAX_GRAB_FRAMES = 1000
_MAX_GRAB_VALUES = 1 << 22
_MAX_GRAB_S = 0.025
_CLOCK_TOLERANCE = 500e-6
"""How much slower than its nominal rate the camera may run, by the host's clock."""

Grab = tuple[NDArray[np.uint16], NDArray[np.integer] | None]
"""Codes as (frame, row, column), and each frame's counter if there is one. Counters may wrap at 32 bits."""


class FramedArray(PhotonSource[SourceSettingsT]):
    """Works out each frame's index from the counters, and its time from the frame rate.

    A subclass has `apply`, `restart` and `grab`, and calls `configure` at the end of `open`.
    """

    junk_frames: ClassVar[int] = 0
    """How many frames after a restart are not to be trusted."""

    def __init__(self, settings: SourceSettingsT, link: Any = None) -> None:
        super().__init__(settings, link)
        self.streaming = False
        self._in_step = False
        self._held: deque[Run] = deque()

    @abstractmethod
    def apply(self, settings: SourceSettingsT) -> float:
        """Set the mode and the frame time. Returns the frame time that the array took, in microseconds."""

    @abstractmethod
    def restart(self) -> None:
        """Switch the pixels on, and discard the frames that wait."""

    @abstractmethod
    def grab(self, count: int) -> Grab:
        """Wait for the next `count` frames, which are at most `MAX_GRAB_FRAMES`."""

    def configure(self, settings: SourceSettingsT) -> None:
        # New settings need a restart, so the frames from before them are collected first.
        now_s = time.perf_counter()
        while self._in_step and (waiting := int((now_s - self._exposed_s) / self._frame_time_s)) > 0:
            self._held.extend(replace(run, frames=np.array(run.frames)) for run in self._runs(waiting))
        self._in_step = False
        self._frame_time_s: float = self.apply(settings) * 1e-6
        self.settings = settings

    def readback(self) -> SourceReadback:
        return {"mode": self.settings.mode, "frame_time_us": self._frame_time_s * 1e6}

    def start(self) -> None:
        self.streaming = True
        self._held.clear()
        self._next_frame = 0
        self._get_in_step()

    def make_safe(self) -> None:
        self.streaming = self._in_step = False

    def read(self, wanted_frames: int) -> list[Run]:
        if self._held:
            return [self._held.popleft()]
        if not self._in_step:
            self._get_in_step()
        return list(self._runs(wanted_frames))

    def _get_in_step(self) -> None:
        started_s, count = time.perf_counter(), self.junk_frames + 1
        self.restart()
        _, counters = self.grab(count)
        self._exposed_s: float = time.perf_counter()
        self.lateness_s = max(self._exposed_s - started_s - count * self._frame_time_s, 0)
        self.loss_detectable = counters is not None
        self._counter = np.zeros(1, np.uint32) if counters is None else counters[-1:].astype(np.uint32)
        self._in_step = True

    def _runs(self, wanted_frames: int) -> Iterator[Run]:
        """One grab, cut where frames were lost."""
        fitting = _MAX_GRAB_VALUES / self.settings.capabilities.pixel_count
        most = math.ceil(min(MAX_GRAB_FRAMES, fitting, _MAX_GRAB_S / self._frame_time_s))
        frames, counters = self.grab(math.ceil(wanted_frames / math.ceil(wanted_frames / most)))
        missing = np.zeros(len(frames), np.uint32) if counters is None else self._missing_before(counters)
        behind = len(frames) + int(missing.sum(dtype=np.int64))
        self._advance_clock(behind)
        for start, stop in pairwise([0, *(np.flatnonzero(missing[1:]) + 1).tolist(), len(frames)]):
            self._next_frame += int(missing[start])
            behind -= int(missing[start])
            start_s = self._exposed_s - behind * self._frame_time_s
            yield Run(self._next_frame, frames[start:stop], start_s, self._frame_time_s)
            self._next_frame += stop - start
            behind -= stop - start

    def _missing_before(self, counters: NDArray[np.integer]) -> NDArray[np.uint32]:
        # Unsigned arithmetic carries the difference across the counter's wrap.
        words = counters.astype(np.uint32)
        missing: NDArray[np.uint32] = words - np.concatenate((self._counter, words[:-1])) - np.uint32(1)
        self._counter = words[-1:]
        return missing

    def _advance_clock(self, frames: int) -> None:
        now_s, duration_s = time.perf_counter(), frames * self._frame_time_s
        if duration_s > now_s - self._exposed_s + 60:
            raise DeviceError(
                "the frame counter jumped further than the camera can have run",
                "Check its cable, and switch it off and on.",
            )
        self._exposed_s = min(now_s, self._exposed_s + duration_s * (1 + _CLOCK_TOLERANCE))
