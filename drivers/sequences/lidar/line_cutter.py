"""Cuts a tagger's photons into the lines and pixels of a scan."""

from collections import deque
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from scotopic.config.frames import PhotonLines
from scotopic.config.lidar.scan import Pass
from scotopic.config.lidar.timing import FRAME, LINE_START, LINE_STOP
from scotopic.drivers.kinds.tagger import Tags
from scotopic.kernels import njit

PATIENCE_S = 0.1
"""For so long, lines are counted on with no marker."""
_CLOCK_TOLERANCE = 1e-3
_MARKER_JITTER_S = 1e-6
_FRACTION_BITS = 48


@dataclass(frozen=True)
class Cut:
    """Lines of one pass with none missing between them. There are none if the pass's last line was lost."""

    first_line: int
    """Counted on through the passes."""
    photons: PhotonLines
    start_pulse: int
    stop_pulse: int


class LineCutter:
    """Each marker must come when the plan says, as reckoned from the last one that did.

    So a lost or a doubled marker cannot move a line to another row. A line is kept if either of its own came.
    """

    def __init__(self, plan: Pass, pulses_per_tick: float, lag_pulses: int, shape: tuple[int, int]) -> None:
        """`shape` is columns and codes."""
        self._plan, self._pulses_per_tick, self._lag_pulses = plan, pulses_per_tick, lag_pulses
        self._shape = shape
        self._pulses_per_s = pulses_per_tick / plan.path.tick_s
        self._markers: dict[int, deque[int]] = {bit: deque() for bit in (LINE_START, LINE_STOP, FRAME)}
        self._waiting: list[NDArray[np.uint64]] = []
        self._anchor: tuple[int, int] | None = None
        """The tick and the pulse of the last marker that came on time."""
        self._lost_frame_markers = 0
        self.next_line = 0
        self.lost_markers = 0
        self.newest_marker_pulse = 0

    @property
    def is_adrift(self) -> bool:
        """Markers no longer come as planned, or lines have come with no frame marker before them."""
        if self._anchor is None:
            return len(self._markers[LINE_START]) > 1
        unmarked_ticks = self._ticks(self.next_line - 1)[1] - self._anchor[0]
        return unmarked_ticks * self._plan.path.tick_s > PATIENCE_S or self._lost_frame_markers > 1

    def cut(self, tags: Tags) -> list[Cut]:
        """The lines that these tags complete."""
        for marker in tags.markers.tolist():
            self.newest_marker_pulse = marker >> 16
            for bit, pulses in self._markers.items():
                if marker & bit:
                    pulses.append(marker >> 16)
        if self._anchor is None and self._markers[FRAME]:
            self._anchor = self._ticks(0)[0], self._markers[FRAME][0]
        if self._anchor is None:
            return []
        self._waiting.append(tags.photons)
        cuts, spans = [], []
        while not self.is_adrift and self._is_complete(tags.stop_pulse):
            span = self._next_span()
            if span:
                spans.append(span)
            elif spans:
                cuts.append(self._cut(self.next_line - len(spans), spans))
                spans = []
            self.next_line += 1
            if self.next_line % len(self._plan.lines) == 0:
                cuts.append(self._cut(self.next_line - len(spans), spans))
                spans = []
        if spans:
            cuts.append(self._cut(self.next_line - len(spans), spans))
        self._keep_unfinished()
        return cuts

    def _ticks(self, line: int) -> list[int]:
        passes, index = divmod(line, len(self._plan.lines))
        ticks: list[int] = (self._plan.line_ticks[index] + passes * self._plan.path.ticks[-1]).tolist()
        return ticks

    def _due(self, tick: int) -> tuple[int, int]:
        """The pulse of that tick, and by how much a marker may miss it."""
        assert self._anchor
        ahead = (tick - self._anchor[0]) * self._pulses_per_tick
        slack = 2 + _MARKER_JITTER_S * self._pulses_per_s + _CLOCK_TOLERANCE * abs(ahead)
        return self._anchor[1] + round(ahead), round(slack)

    def _is_complete(self, stop_pulse: int) -> bool:
        return sum(self._due(self._ticks(self.next_line)[1])) + self._lag_pulses < stop_pulse

    def _came(self, bit: int, tick: int) -> bool:
        (due, slack), pulses = self._due(tick), self._markers[bit]
        while pulses and pulses[0] < due - slack:
            pulses.popleft()
        if pulses and pulses[0] <= due + slack:
            self._anchor = tick, pulses.popleft()
            return True
        self.lost_markers += 1
        return False

    def _next_span(self) -> tuple[int, int] | None:
        """The pulses between which the beam, which trails the markers, was on the next line."""
        start_tick, stop_tick = self._ticks(self.next_line)
        if self.next_line % len(self._plan.lines) == 0:
            self._lost_frame_markers = 0 if self._came(FRAME, start_tick) else self._lost_frame_markers + 1
        has_start = self._came(LINE_START, start_tick)
        start = self._due(start_tick)[0]
        if not (self._came(LINE_STOP, stop_tick) or has_start):
            return None
        return start + self._lag_pulses, max(self._due(stop_tick)[0], start + 1) + self._lag_pulses

    def _cut(self, first_line: int, spans: list[tuple[int, int]]) -> Cut:
        limits = np.array(spans, np.int64).reshape(-1, 2).clip(0).astype(np.uint64) << np.uint64(16)
        places = np.array([np.searchsorted(photons, limits) for photons in self._waiting])
        ends = np.diff(places).clip(0).sum(axis=(0, 2)).cumsum().astype(np.uint32)
        events, filled = np.empty(ends[-1] if spans else 0, np.uint32), 0
        for line, (start, stop) in enumerate(spans):
            index = (first_line + line) % len(self._plan.lines)
            _, first_column, stop_column = self._plan.lines[index].tolist()
            origin = first_column << _FRACTION_BITS
            # Rounded up, so that a pixel's first pulse is its own.
            step = -(-(stop_column - first_column << _FRACTION_BITS) // (stop - start))
            if self._plan.backward[index]:
                origin, step = (stop_column << _FRACTION_BITS) - 1, -step
            for photons, (low, high) in zip(self._waiting, places[:, line].tolist(), strict=True):
                filled += _place(photons[low:high], start, origin, step, stop_column - 1, events[filled:])
        pulses = (spans[0][0], spans[-1][1]) if spans else (self._due(self._ticks(first_line)[0])[0],) * 2
        return Cut(first_line, PhotonLines(self._shape, ends, events), *pulses)

    def _keep_unfinished(self) -> None:
        due, slack = self._due(self._ticks(self.next_line)[0])
        limit = np.uint64(max(due - slack, 0) << 16)
        *older, newest = (photons[np.searchsorted(photons, limit) :] for photons in self._waiting)
        self._waiting = [photons for photons in (*older, newest.copy()) if len(photons)]


@njit("i8(Array(u8, 1, 'C', readonly=True), i8, i8, i8, i8, u4[::1])", cache=True, nogil=True)
def _place(
    photons: NDArray[np.uint64], start: int, origin: int, step: int, last: int, events: NDArray[np.uint32]
) -> int:
    """Turn pulses into columns, which stay within the line even if the tags are out of order."""
    for index in range(len(photons)):
        photon = np.int64(photons[index])
        column = np.int32((origin + ((photon >> 16) - start) * step) >> _FRACTION_BITS)
        events[index] = min(max(column, np.int32(0)), np.int32(last)) << 16 | photon & 0xFFFF
    return len(photons)
