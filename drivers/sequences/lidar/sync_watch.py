"""Watches that the photon source gets the sync pulses that its codes are read against."""

import time
from typing import Any

from scotopic.config.errors import DeviceError
from scotopic.config.lidar.timing import CAMERA, FrameTiming
from scotopic.drivers.kinds.photon_source import Timer
from scotopic.drivers.sequences.sequence import Session

RATE_TOLERANCE = 0.02
_GRACE_S = 1.5
"""The source's rate meter may lag behind a change."""


class SyncWatch:
    def __init__(self, source: Timer[Any], session: Session) -> None:
        self._source = source
        self._session = session

    def expect(self, timing: FrameTiming, pulse_width_ns: int | None) -> None:
        self._timing = timing
        self._is_short = pulse_width_ns is not None and pulse_width_ns * 1000 < 0.4 * timing.sync_period_ps
        self._grace_until_s = time.monotonic() + _GRACE_S
        self._had_sync: bool | None = None

    def is_steady(self) -> bool:
        """False while a wrong rate may yet come right. After that it raises."""
        if self._timing.mode != "tcspc" or (measured_hz := self._source.sync_hz()) is None:
            return True
        expected_hz, emitting = 1e12 / self._timing.sync_period_ps, self._timing.emitting
        if abs(measured_hz - expected_hz) <= RATE_TOLERANCE * expected_hz:
            # A laser that is switched by hand may go off at any time, and its meter reads low on the way.
            self._grace_until_s = time.monotonic() + _GRACE_S * (emitting is None)
            if not self._had_sync and self._is_short and (self._source.sync_duty() or 0) > 0.5:
                self._session.warn(CAMERA, "the sync looks inverted; check which delayer output feeds it")
            self._had_sync = True
            return True
        if measured_hz == 0 and not emitting:
            self._grace_until_s = time.monotonic() + _GRACE_S
            if self._had_sync is not False:
                cause = (
                    ": the laser or its cable is off" if emitting is None else " while the laser is locked"
                )
                self._session.warn(CAMERA, f"there is no sync{cause}, so frames hold no valid times")
            self._had_sync = False
            return True
        if time.monotonic() < self._grace_until_s:
            return False
        problem = f"the camera's sync runs at {measured_hz:,.0f} Hz instead of {expected_hz:,.0f} Hz"
        rate = "`sequence.laser_rate_hz`, " if emitting is None else ""
        raise DeviceError(
            problem if measured_hz else "the camera gets no sync",
            f"Check {rate}the cables from the laser, and each trigger's level, edge and pulse width.",
            CAMERA,
        )
