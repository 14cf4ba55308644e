"""Streams an array's frames in blocks, cycle after cycle."""

import time
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scotopic.config.errors import DeviceError
from scotopic.config.frames import PhotonList, RawBlock
from scotopic.config.lidar.timing import CAMERA, STREAM
from scotopic.drivers.kinds.photon_source import PhotonSource, Run, SourceReadback
from scotopic.drivers.sequences.lidar.acquisition import Acquisition
from scotopic.drivers.sequences.lidar.photon_packing import PhotonPacker
from scotopic.drivers.sequences.sequence import Sequence, Session

_LOSS_REASON = "the camera's frame counter jumped: its buffer overflowed or its link dropped frames"


class ArrayAcquisition(Acquisition):
    def __init__(self, session: Session, sequence: Sequence) -> None:
        super().__init__(session, sequence)
        self._source: PhotonSource[Any] = sequence.device(CAMERA, PhotonSource)
        self._packer = PhotonPacker()

    def _start(self) -> None:
        self._source.start()
        if not self._source.loss_detectable:
            self._session.warn(CAMERA, "frames come with no counter, so lost frames cannot be detected")
        self._cycle_stop = self._parts.sequence.frames_per_cycle

    def _read(self) -> Iterator[RawBlock]:
        for run in self._source.read(self._cycle_stop - self._delivered_to):
            yield from self._cut(run)

    def _exposure(self) -> SourceReadback:
        return self._source.readback()

    def _unsettle(self) -> None:
        super()._unsettle()
        self._settled_s += self._source.lateness_s

    def _cut(self, run: Run) -> Iterator[RawBlock]:
        """Blocks that stay within cycles. Empty ones end the cycles whose last frames were lost."""
        while self._cycle_stop <= run.first_frame:
            yield self._block(run.part(self._cycle_stop, self._cycle_stop))
        while (first_frame := max(run.first_frame, self._delivered_to)) < run.stop_frame:
            yield self._block(run.part(first_frame, min(run.stop_frame, self._cycle_stop)))

    def _block(self, run: Run) -> RawBlock:
        marks = {"settling": run.start_s < self._settled_s, "loss_detectable": self._source.loss_detectable}
        block = RawBlock(
            device=CAMERA,
            stream=STREAM,
            data=run.frames if isinstance(run.frames, PhotonList) else self._packer.pack(run.frames),
            first_frame=run.first_frame,
            time_s=time.time() - (time.perf_counter() - run.time_s(run.stop_frame)),
            unit="tdc_code" if self._timing.mode == "tcspc" else "photons",
            cycle=self._cycle,
            ends_cycle=run.stop_frame == self._cycle_stop,
            loss_reason=_LOSS_REASON if run.first_frame > self._delivered_to else "",
            meta=self._meta | marks,
        )
        self._delivered_to = run.stop_frame
        if block.ends_cycle:
            self._cycle += 1
            self._cycle_stop += self._parts.sequence.frames_per_cycle
        self._inspect(block.data, block.frame_count * run.frame_time_s)
        return block

    def _inspect(self, frames: NDArray[np.uint16] | PhotonList, duration_s: float) -> None:
        able = self._parts.source.capabilities
        values = frames.events.astype(np.uint16) if isinstance(frames, PhotonList) else frames
        # Frames from before a change of mode may still be coming, so either mode's values pass.
        highest, limit = (
            values.max(initial=0),
            max(able.code_count - 1, able.counting.max_count if able.counting else 0),
        )
        if frames.shape[1:] != able.shape or highest > limit:
            raise DeviceError(
                f"frames are corrupt: they have {frames.shape[1:]} pixels and values up to {highest}, "
                f"where the driver declares {able.shape} and {limit}",
                "Check the camera's cable and its firmware, and switch it off and on.",
            )
        self._watch_for_blank(bool(highest), duration_s)
