"""What flows from devices to pipelines, and from pipelines to subscribers."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

Meta = Mapping[str, Any]
"""Extra header fields: JSON values only, with no NaN and no integer above 2**53."""

CALIBRATION_PREFIX = "calibration/"
"""A stored calibration is attached to a session under its name with this in front."""
SESSION_PHOTONS = "session_photons"
"""The field of a live result that counts the photons since its session began."""


@dataclass(frozen=True)
class PhotonList:
    """Mostly empty uint16 frames of up to 65,536 pixels, kept without their zeros."""

    dtype: ClassVar[str] = "uint16"
    """That of `dense`."""

    frame_shape: tuple[int, ...]
    frame_ends: NDArray[np.uint32]
    """For each frame, the number of events up to and including it."""
    events: NDArray[np.uint32]
    """`pixel << 16 | value`, in frame order, with `pixel` the row-major index."""

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.frame_ends), *self.frame_shape)

    @property
    def pixel_count(self) -> int:
        return math.prod(self.frame_shape)

    def part(self, first: int, stop: int) -> Self:
        """Those frames, with no copy of their events."""
        start = self.frame_ends[first - 1] if first else np.uint32(0)
        ends = self.frame_ends[first:stop]
        return type(self)(
            self.frame_shape, ends - start, self.events[start : ends[-1] if len(ends) else start]
        )

    def dense(self) -> NDArray[Any]:
        frames = np.zeros(self.shape, self.dtype)
        frames.reshape(-1)[self._positions()] = self.events.astype(np.uint16)
        return frames

    def _positions(self) -> NDArray[np.int64]:
        """Each event's pixel, counted through all the frames."""
        starts = np.arange(len(self.frame_ends), dtype=np.int64) * self.pixel_count
        positions = np.repeat(starts, np.diff(self.frame_ends, prepend=0))
        positions += self.events >> 16
        return positions


@dataclass(frozen=True)
class PhotonLines(PhotonList):
    """Lines of a scan, with any number of photons in a pixel. `frame_shape` is (columns, codes)."""

    dtype = "uint32"

    @property
    def pixel_count(self) -> int:
        return self.frame_shape[0]

    def dense(self) -> NDArray[Any]:
        """Counts as (line, column, code)."""
        counts = np.zeros(self.shape, self.dtype)
        cells = self._positions() * self.frame_shape[1] + (self.events & 0xFFFF)
        np.add.at(counts.reshape(-1), cells, np.uint32(1))
        return counts


@dataclass(frozen=True)
class RawBlock:
    """Consecutive frames of one stream, published as `raw/<device>/<stream>`.

    A cycle is what one finished result needs: a window step, a sweep or a scan. Nobody writes to `data`
    once the block is made, because it is sent without a copy and may arrive read-only.
    """

    device: str
    stream: str
    data: NDArray[Any] | PhotonList
    """Frames on axis 0. There may be none, to report a loss or to end a cycle."""
    first_frame: int
    """Index of `data[0]` in this stream, from 0 in each session. Indices that are jumped count as lost."""
    time_s: float
    """Unix time at which the newest sample was acquired."""
    unit: str
    cycle: int
    ends_cycle: bool = False
    """True on exactly one block of each cycle: the last, over all streams."""
    loss_reason: str = ""
    """Why the frames just before `first_frame` are missing, if they are."""
    meta: Meta = field(default_factory=dict)

    @property
    def topic(self) -> str:
        return f"raw/{self.device}/{self.stream}"

    @property
    def frame_count(self) -> int:
        return self.data.shape[0]

    def dense(self) -> NDArray[Any]:
        return self.data.dense() if isinstance(self.data, PhotonList) else self.data


@dataclass(frozen=True)
class Output:
    """One array with what is needed to read it: a result, a truth, a pattern set or a calibration."""

    data: NDArray[Any]
    unit: str = ""
    meta: Meta = field(default_factory=dict)


@dataclass(frozen=True)
class Result:
    """One reconstruction, published as `result/<pipeline>/<output>` for each output."""

    outputs: Mapping[str, Output]
    first_frame: int
    stop_frame: int
    """The result covers raw frames `first_frame <= index < stop_frame`."""
    final: bool = True
    """False on a preview of an unfinished cycle."""
    notice: str = ""
    """Something the operator should know, such as a fallback. It becomes an event when it changes."""
    meta: Meta = field(default_factory=dict)
