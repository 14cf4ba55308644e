"""Streams the lines of a scan, pass after pass."""

import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from scotopic.config.errors import DeviceError, blaming
from scotopic.config.frames import PhotonLines, RawBlock
from scotopic.config.lidar.kinds import MirrorSettings, TaggerSettings
from scotopic.config.lidar.scan import plan_pass
from scotopic.config.lidar.timing import CAMERA, MIRRORS, STREAM, ScanLines
from scotopic.drivers.kinds.mirrors import Mirrors
from scotopic.drivers.kinds.photon_source import SourceReadback
from scotopic.drivers.kinds.tagger import FIFO_FULL, Tagger, Tags
from scotopic.drivers.sequences.lidar.acquisition import DEADLINE_S, Acquisition
from scotopic.drivers.sequences.lidar.line_cutter import PATIENCE_S, Cut, LineCutter
from scotopic.drivers.sequences.lidar.sync_watch import RATE_TOLERANCE
from scotopic.drivers.sequences.sequence import Sequence, Session

_COUNTS = ("overflows", "lost_markers", "fifo_full", "counts_dropped", "out_of_range")
_SILENCE_S = 1.0
_MAX_FALSE_STARTS = 3
_CLOCK_DRIFT = 1e-3
_RATE_ADVICE = "Dim the light, give the tagger a USB 3 port of its own, or lower the load on this machine."
_MARKER_ADVICE = "Check the three marker cables from the card to the tagger, and their level shifter."


class ScanAcquisition(Acquisition):
    """A frame is a line, and a cycle is a pass."""

    def __init__(self, session: Session, sequence: Sequence) -> None:
        super().__init__(session, sequence)
        self._tagger: Tagger[Any] = sequence.device(CAMERA, Tagger)
        self._mirrors: Mirrors[Any] = sequence.device(MIRRORS, Mirrors)
        self._counts = dict.fromkeys(_COUNTS, 0)
        self._false_starts = 0
        self._started_revision: int | None = None

    def _exposure(self) -> SourceReadback:
        return {"mode": "tcspc", "frame_time_us": self._parts.frame_time_us}

    def _start(self) -> None:
        """From the top of a pass. The tagger starts while the mirrors rest, so no earlier marker can come."""
        settings = self._session.rig.device(MIRRORS, MirrorSettings)
        # Pipelines start afresh with new settings, and then need a whole pass to add to.
        self._revisit = (
            self._parts.sequence.revisit if self._started_revision == self._device_revision else ""
        )
        self._started_revision = self._device_revision
        self._plan = plan = plan_pass(settings, self._revisit)
        nominal_hz, measured_hz = 1e12 / self._timing.sync_period_ps, self._tagger.sync_hz()
        self._rate_hz = measured_hz if abs(measured_hz / nominal_hz - 1) <= RATE_TOLERANCE else nominal_hz
        self._session.expect(MIRRORS, "loading a pass", 2 * DEADLINE_S)
        with blaming(MIRRORS):
            tick_s = self._mirrors.load(self._revisit)
        self._session.expect(CAMERA, "starting", self._parts.source.hung_after_s)
        self._tagger.start()
        self._origin_s = time.perf_counter()
        self._session.expect(MIRRORS, "starting", DEADLINE_S)
        with blaming(MIRRORS):
            self._mirrors.run()
        self._running_s = self._advanced_s = time.perf_counter()

        self._dwell_us = round(tick_s * plan.dwell_ticks * 1e6, 6)
        self._longest_wait_s = tick_s * int(np.diff(plan.path.ticks).max())
        self._first_frame, self._pulse = self._delivered_to, 0
        self._shape = settings.columns, self._timing.code_count
        lag_pulses = round(settings.lag_us * 1e-6 * self._rate_hz)
        self._cutter = LineCutter(plan, tick_s * self._rate_hz, lag_pulses, self._shape)

    def _read(self) -> Iterator[RawBlock]:
        if self._started_revision != self._device_revision:
            self._start()
            return
        tags = self._tagger.read()
        self._count(tags)
        if tags.gap:
            self._count_false_start(DeviceError(f"no pass could be finished: {tags.gap}", _RATE_ADVICE))
            yield self._give_up_pass(tags.gap)
            self._start()
            return
        self._follow_clock(tags.stop_pulse)
        lost_markers = self._cutter.lost_markers
        cuts = self._cutter.cut(tags)
        self._counts["lost_markers"] += self._cutter.lost_markers - lost_markers
        for cut in cuts:
            yield (block := self._block(cut))
            if block.ends_cycle and self._revisit != self._parts.sequence.revisit:
                self._start()
                return
        if trouble := self._trouble():
            yield self._give_up_pass(trouble)
            self._start()

    def _count(self, tags: Tags) -> None:
        self._counts["overflows"] += tags.overflows
        self._counts["out_of_range"] += tags.out_of_range
        self._counts["fifo_full"] += tags.gap == FIFO_FULL
        self._counts["counts_dropped"] += tags.dropped
        if tags.dropped and self._counts["counts_dropped"] == 1:
            self._session.warn(CAMERA, "the tagger drops counts, so bright pixels read low; dim the light")

    def _follow_clock(self, pulse: int) -> None:
        """No tag arrives early, so the promptest read shows best when pulse 0 was."""
        if pulse > self._pulse:
            self._advanced_s = time.perf_counter()
            drift_s = _CLOCK_DRIFT * (pulse - self._pulse) / self._rate_hz
            self._origin_s = min(self._origin_s + drift_s, self._advanced_s - pulse / self._rate_hz)
            self._pulse = pulse

    def _time_s(self, pulse: int) -> float:
        return self._origin_s + pulse / self._rate_hz

    def _trouble(self) -> str:
        """Why the pass must begin again, if it must. Raises if the mirrors may have stopped."""
        marked_s = max(self._time_s(self._cutter.newest_marker_pulse), self._running_s)
        unmarked_s = self._time_s(self._pulse) - marked_s - self._longest_wait_s
        if unmarked_s > 2 * PATIENCE_S:
            problem = "no line markers come, so the mirrors may have stopped"
            raise DeviceError(problem, _MARKER_ADVICE, MIRRORS)
        if time.perf_counter() - self._advanced_s > _SILENCE_S + self._longest_wait_s:
            if not self._tagger.sync_hz():
                return "there was no sync, without which the tagger cannot time markers"
            raise DeviceError("the tagger has a sync, but no markers or photons come", _MARKER_ADVICE)
        if not self._cutter.is_adrift or unmarked_s > 0:
            return ""
        problem = "the markers do not come as the mirrors send them"
        self._count_false_start(DeviceError(problem, _MARKER_ADVICE, MIRRORS))
        return problem

    def _count_false_start(self, error: DeviceError) -> None:
        self._false_starts += 1
        if self._false_starts >= _MAX_FALSE_STARTS:
            raise error

    def _give_up_pass(self, reason: str) -> RawBlock:
        """Its remaining lines count as lost."""
        count = len(self._plan.lines)
        stop_line = ((self._delivered_to - self._first_frame) // count + 1) * count
        nothing = PhotonLines(self._shape, np.empty(0, np.uint32), np.empty(0, np.uint32))
        return self._block(Cut(stop_line, nothing, self._pulse, self._pulse), reason)

    def _block(self, cut: Cut, loss_reason: str = "both markers of a line were lost") -> RawBlock:
        count, first = cut.photons.shape[0], cut.first_line % len(self._plan.lines)
        first_frame = self._first_frame + cut.first_line
        scan = ScanLines(
            scan_shape=self._parts.shape,
            lines=self._plan.lines[first : first + count].tolist(),
            revisit=bool(self._revisit),
            dead_time_ns=self._session.rig.device(CAMERA, TaggerSettings).dead_time_ns,
            tagger_counts=self._counts,
        )
        marks = {
            "frame_time_us": self._dwell_us,
            # A tagger's code 1 starts at the sync pulse.
            "code_offset_ps": -self._timing.bin_width_ps / 2,
            "settling": self._time_s(cut.start_pulse) < self._settled_s,
        }
        block = RawBlock(
            device=CAMERA,
            stream=STREAM,
            data=cut.photons,
            first_frame=first_frame,
            time_s=time.time() - (time.perf_counter() - self._time_s(cut.stop_pulse)),
            unit="photons",
            cycle=self._cycle,
            ends_cycle=(first + count) % len(self._plan.lines) == 0,
            loss_reason=loss_reason if first_frame > self._delivered_to else "",
            meta={**self._meta, **marks, **scan.to_meta()},
        )
        self._delivered_to = first_frame + count
        self._cycle += block.ends_cycle
        if block.ends_cycle and count:
            self._false_starts = 0
        self._watch_for_blank(len(cut.photons.events) > 0, (cut.stop_pulse - cut.start_pulse) / self._rate_hz)
        return block
