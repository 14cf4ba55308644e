"""What a session does on any LiDAR bench: it follows the settings, and watches the sync and the delay."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any

from scotopic.config.errors import DeviceError, blaming
from scotopic.config.frames import RawBlock
from scotopic.config.lidar.sequence import parts_of
from scotopic.config.lidar.timing import CAMERA, DELAYER, LASER, FrameTiming
from scotopic.drivers.kinds.delayer import Delayer
from scotopic.drivers.kinds.laser import PulsedLaser
from scotopic.drivers.kinds.photon_source import SourceReadback, Timer
from scotopic.drivers.sequences.lidar.sync_watch import SyncWatch
from scotopic.drivers.sequences.sequence import Sequence, Session

DEADLINE_S = 3.0
_CHECK_INTERVAL_S = 0.25
_SETTLING_S = 0.03
"""Covers the devices' response to a change, and the frames' way to the host."""
_BLANK_S = 2.0


class Acquisition(ABC):
    """The state of one session."""

    def __init__(self, session: Session, sequence: Sequence) -> None:
        self._session = session
        self._parts = parts = parts_of(session.rig)
        self._timer: Timer[Any] = sequence.device(CAMERA, Timer)
        self._laser = sequence.device(LASER, PulsedLaser) if parts.laser else None
        self._delayer = sequence.device(DELAYER, Delayer) if parts.delayer else None
        self._sync = SyncWatch(self._timer, session)
        self._device_revision = 0
        self._settled_s = 0.0
        self._next_check_s = 0.0
        self._sync_is_steady = True
        self._blank_s: float | None = 0.0
        self._cycle = 0
        self._delivered_to = 0

    def blocks(self) -> Iterator[RawBlock]:
        self._prepare()
        self._start()
        while True:
            self._session.expect(CAMERA, "reading frames", self._parts.source.hung_after_s)
            yield from self._read()
            self._apply_changes()
            if time.perf_counter() >= self._next_check_s:
                self._check()

    @abstractmethod
    def _start(self) -> None: ...

    @abstractmethod
    def _read(self) -> Iterator[RawBlock]:
        """The next few milliseconds."""

    @abstractmethod
    def _exposure(self) -> SourceReadback: ...

    def _prepare(self) -> None:
        self._session.apply_changes()
        self._parts = parts_of(self._session.rig)
        if self._delayer:
            with self._asking(self._delayer):
                self._delayer.check()
        self._read_timing()
        self._session.expect(CAMERA, "looking for the sync", 2 * DEADLINE_S + self._parts.source.hung_after_s)
        while not self._sync.is_steady():
            self._session.wait(0.05)
        self._session.start_clock()

    def _apply_changes(self) -> None:
        rig = self._session.rig
        if not self._session.apply_changes():
            return
        changed = self._session.rig
        self._parts = parts_of(changed)
        self._device_revision += changed.devices != rig.devices
        # Arming, or a change that was refused and undone, leaves the rig as it was but not the frames.
        if changed == rig or (changed.devices, changed.scene) != (rig.devices, rig.scene):
            self._unsettle()
        if changed == rig or (changed.devices, changed.sequence) != (rig.devices, rig.sequence):
            self._read_timing()
            self._check()

    def _unsettle(self) -> None:
        self._settled_s = time.perf_counter() + _SETTLING_S

    def _read_timing(self) -> None:
        camera, settings, able = self._exposure(), self._parts.sequence, self._parts.source.capabilities
        laser = self._laser.readback() if self._laser else None
        delayer = self._delayer.readback() if self._delayer else None
        if not (rate_hz := laser["rate_hz"] if laser else settings.laser_rate_hz):
            raise DeviceError(
                "the laser is on an external trigger, and takes no new rate while it is locked",
                "Run an armed session, or select an internal oscillator in its maker's program.",
                LASER,
            )
        self._timing = timing = FrameTiming(
            mode=camera["mode"],
            frame_time_us=camera["frame_time_us"],
            bin_width_ps=self._parts.source.bin_width_ps,
            code_count=able.code_count,
            first_good_code=able.first_good_code,
            direction=able.direction,
            laser_period_ps=1e12 / rate_hz,
            sync_divider=delayer["divider"] if delayer else 1,
            delay_ps=delayer["delay_ps"] if delayer else 0,
            sync_offset_ps=settings.sync_offset_ps,
            gate_start_ps=settings.gate_start_ns * 1000,
            gate_stop_ps=settings.gate_stop_ns * 1000,
            refractive_index=settings.refractive_index,
            pulse_fwhm_ps=settings.pulse_fwhm_ps,
            intensity_percent=laser["intensity_percent"] if laser else None,
            emitting=laser["emitting"] if laser else None,
            device_revision=self._device_revision,
        )
        self._meta = dict(timing.to_meta())
        self._sync.expect(timing, delayer["pulse_width_ns"] if delayer else None)

    def _check(self) -> None:
        self._session.expect(CAMERA, "measuring the sync", self._parts.source.hung_after_s)
        steady = self._sync.is_steady()
        if not (steady and self._sync_is_steady):
            self._unsettle()
        self._sync_is_steady = steady
        if steady and self._delayer:
            with self._asking(self._delayer):
                self._delayer.poll()
        self._next_check_s = time.perf_counter() + _CHECK_INTERVAL_S * steady

    def _asking(self, delayer: Delayer[Any]) -> AbstractContextManager[None]:
        self._session.expect(
            DELAYER, "confirming its delay", DEADLINE_S + 4 * delayer.settings.reply_timeout_s
        )
        return blaming(DELAYER)

    def _watch_for_blank(self, has_photons: bool, duration_s: float) -> None:
        """Even a capped detector has dark counts."""
        if self._blank_s is not None:
            self._blank_s = 0.0 if has_photons else self._blank_s + duration_s
            if self._blank_s > _BLANK_S:
                self._blank_s = None
                self._session.warn(CAMERA, f"every frame is zero; {self._timer.blank_advice}")
