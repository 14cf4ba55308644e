"""Shows the projector's memory, once or in a loop, and cuts each pass out of the digitiser's samples."""

import math
import time
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scotopic.drivers.kinds.digitiser import Digitiser
from scotopic.drivers.kinds.projector import LONGEST_START_LATENCY_S, Projector
from scotopic.drivers.sequences.sequence import Session
from scotopic.drivers.sequences.single_pixel.marker import LEAD_SAMPLES, Timing, find_pulses

STEP_S = 12.0
"""Longer than the drivers' own deadlines, whose errors say more than a watchdog can."""
_LONGEST_READ_S = 0.1
_EARLY_SHARE = 0.8
_HOST_CLOCK_TOLERANCE = 1e-4


class Passes:
    """A loop runs on from one `record` to the next with no command to either device, until `end_loop`."""

    def __init__(self, dmd: Projector[Any], daq: Digitiser[Any], session: Session) -> None:
        self.dmd, self.daq, self.session = dmd, daq, session
        self.busy_device = ""
        self._samples = np.empty((2, 0))
        self._first_sample_s = self._newest_sample_s = time.perf_counter()
        self._round_s: float | None = None
        """The length of a pass and its pause, while the projector loops."""

    @property
    def time_s(self) -> float:
        """When the last sample of the newest pass was taken."""
        return time.time() - (time.perf_counter() - self._newest_sample_s)

    def unread_count(self) -> int:
        """Whole passes that a loop has shown since the newest one that was recorded."""
        return int((time.perf_counter() - self._newest_sample_s) / self._round_s) if self._round_s else 0

    def end_loop(self) -> None:
        if self._round_s:
            self.stop_patterns()

    def stop_patterns(self) -> None:
        self.expect("dmd", "stopping the patterns")
        self._round_s = None
        self.dmd.make_safe()

    def record(self, timing: Timing, *, loop: bool) -> NDArray[np.float64]:
        """The samples from just before the next pass's first pulse to just after its last."""
        first_pulse_by = math.ceil(3 * timing.period) if self._round_s else self._start(timing, loop=loop)
        window, rate_hz = timing.window(timing.pulses), self.daq.rate_hz
        while True:
            samples = self._samples
            rises, taken = find_pulses(samples[1])[0][: timing.pulses], samples.shape[1]
            if len(rises):
                first = max(int(rises[0]) - LEAD_SAMPLES, 0)
                pause = math.ceil(rises[-1] + timing.period)
                end = max(first + window, pause)
                # A board that runs slow is given time for as long as its pulses keep coming.
                overdue = 0 if len(rises) == timing.pulses else math.ceil(rises[-1] + 3 * timing.period)
                if (wanted := max(end, overdue) - taken) <= 0:
                    self._samples = samples[:, pause:]
                    # No sample may be dated later than it arrived, so this only lets a slow clock lag.
                    self._first_sample_s += pause / rate_hz * (1 + _HOST_CLOCK_TOLERANCE)
                    return samples[:, first:end]
            elif taken >= max(first_pulse_by, window):
                return samples[:, :window]
            else:
                # The pass may begin at once. Fetching most of it early leaves little to do at its end.
                wanted = math.ceil(_EARLY_SHARE * window)
            self._read(min(wanted, math.ceil(_LONGEST_READ_S * rate_hz)))

    def expect(self, device: str, activity: str) -> None:
        self.busy_device = device
        self.session.expect(device, activity, STEP_S)

    def _start(self, timing: Timing, *, loop: bool) -> int:
        """The sample by which the first pulse must have come."""
        self.session.start_clock()
        self.expect("daq", "sampling")
        self.daq.start()
        self._first_sample_s, self._samples = time.perf_counter(), np.empty((2, 0))
        self._read(LEAD_SAMPLES)
        self.expect("dmd", "starting the patterns")
        if loop:
            self.dmd.loop()
            self._round_s = (timing.pulses + 1) * self.dmd.settings.period_s
        else:
            self.dmd.start(timing.pulses)
        # On a busy machine, many samples have been taken by the time the projector starts.
        waited_s = time.perf_counter() - self._first_sample_s
        return LEAD_SAMPLES + round((waited_s + LONGEST_START_LATENCY_S) * self.daq.rate_hz)

    def _read(self, count: int) -> None:
        self.expect("daq", "sampling")
        self._samples = np.concatenate([self._samples, self.daq.read(count)], axis=1)
        # No sample arrives before it is taken, so the promptest read dates them best.
        span_s = (self._samples.shape[1] - 1) / self.daq.rate_hz
        self._first_sample_s = min(self._first_sample_s, time.perf_counter() - span_s)
        self._newest_sample_s = self._first_sample_s + span_s
