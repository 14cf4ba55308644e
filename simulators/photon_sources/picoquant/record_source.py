"""One detector behind the scan mirrors, and the T3 records that a time tagger makes of what it sees."""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scotopic.kernels import njit
from scotopic.simulators.emulator import Emulator
from scotopic.simulators.lidar.beam import Beam
from scotopic.simulators.lidar.light import Light, detections_per_pulse, light_of
from scotopic.simulators.lidar.objects import Floats
from scotopic.simulators.lidar.pulse_train import PulseTrain
from scotopic.simulators.lidar.random_draws import KERNEL, STRIDE, WAITS, entry, mix, new_state
from scotopic.simulators.lidar.scene import LidarScene, tank_at
from scotopic.simulators.lidar.sensor import sensor_of

Records = NDArray[np.uint32]
Integers = NDArray[np.int64]

_FOCUS = 1024
"""The beam puts on one point the light that an array's pixels share."""
_MAX_PHOTONS_PER_PULSE = 3.0
_RINGING_S = 200e-9
_WRAP, _SPECIAL = 0xFE00_0000, 0x8000_0000


class RecordSource:
    """One measurement. Records are drawn when they are asked for, as things stood at their time."""

    def __init__(self, emulator: Emulator, rng: np.random.Generator, start_s: float) -> None:
        self._emulator, self._rng = emulator, rng
        self._scene, self._beam = LidarScene(emulator.world), Beam(emulator.world)
        self._train = PulseTrain(emulator)
        self.time_s = start_s
        """Everything before this has been drawn."""
        self._pulse = 0.0
        self._clock = np.zeros(2)
        """The pulse of the last wrap, and when the detector can fire again, in pulses."""

    def draw(
        self,
        stop_s: float,
        channel: int | None,
        bin_ps: float,
        dead_ns: float,
        enabled: int,
        holdoff_s: float,
    ) -> Records:
        """Up to `stop_s`, or to a change of the laser. `enabled` has a bit for each marker input."""
        laser, delayer, sync_hz, until_s = self._train.at(self.time_s)
        start_s, first_pulse, rng = self.time_s, self._pulse, self._rng
        self.time_s = min(stop_s, until_s)
        self._pulse += (self.time_s - start_s) * sync_hz
        sweep, sight = self._beam.between(start_s, self.time_s), self._scene.sight

        def pulses_at(times_s: Floats) -> Integers:
            pulses: Floats = (first_pulse + (times_s - start_s) * sync_hz).clip(first_pulse, self._pulse)
            return pulses.astype(np.int64)

        per_pulse = _FOCUS * detections_per_pulse(sight[0], laser)
        self._scene.detections_per_frame[()] = per_pulse
        light, edges = _light(sight, per_pulse, laser.rate_hz or 1.0), pulses_at(sweep.edges_s)
        # The scan may have shrunk since the sweep was planned.
        aims = np.minimum(sweep.pixels, len(light.rates_hz) - 1).astype(np.uint32)
        share = 0.0 if channel is None else 0.5 if self._emulator.has_fault("dropped-counts") else 1.0
        means = np.clip(light.rates_hz[aims] * (share / max(sync_hz, 1)), 1e-30, _MAX_PHOTONS_PER_PULSE)
        expected = float(np.sum(means * np.diff(edges)))
        room = int(expected + 8 * math.sqrt(expected)) + 16
        pixels, pulses = np.empty(room, np.uint32), np.empty(room, np.int64)
        count = _list_arrivals(new_state(rng), edges, aims, means, pixels, pulses)
        intervals_ps, sync_ps = np.empty(count), delayer.delay_ps + sight[0].sync_offset_ps
        light.draw(new_state(rng), pixels[:count], sync_ps, int(delayer.divider), intervals_ps)

        times_s, masks = self._received(
            sweep.marker_times_s, sweep.marker_masks & np.uint8(enabled), holdoff_s
        )
        # An empty mask at the end brings out the wraps that no record follows.
        marked, masks = np.append(pulses_at(times_s), int(self._pulse)), np.append(masks, np.uint8(0))
        records = np.empty(count + len(masks) + int(self._pulse - self._clock[0]) // 1024 + 1, np.uint32)
        timing = light.period_ps * delayer.divider, bin_ps, dead_ns * 1000, channel or 0
        return records[: _write_records(pulses, intervals_ps, marked, masks, self._clock, *timing, records)]

    def _received(
        self, times_s: Floats, masks: NDArray[np.uint8], holdoff_s: float
    ) -> tuple[Floats, NDArray[np.uint8]]:
        """While a fault lasts, it strikes one marker in twenty."""
        copies = (masks > 0).astype(np.intp)
        struck = self._rng.random(len(masks)) < 0.05
        if self._emulator.has_fault("marker-lost"):
            copies[struck] = 0
        if self._emulator.has_fault("marker-doubled") and holdoff_s < _RINGING_S:
            copies[struck] *= 2
        times_s = times_s.repeat(copies)
        times_s[1:] += _RINGING_S * (times_s[1:] == times_s[:-1])
        return times_s, masks.repeat(copies)


@lru_cache(maxsize=2)
def _light(sight: Any, per_pulse: float, rate_hz: float) -> Light:
    settings, shape, *_ = sight
    sensor = sensor_of(settings.model_copy(update={"sensor_flaws": False}), shape)
    return light_of(settings, *tank_at(*sight), sensor, per_pulse, rate_hz, window_echo=0.0)


@njit("i8(u8, i8[::1], u4[::1], f8[::1], u4[::1], i8[::1])", **KERNEL)
def _list_arrivals(
    state: np.uint64, edges: Integers, aims: Records, means: Floats, pixels: Records, pulses: Integers
) -> int:
    """Between two of `edges`, the beam rests on one of `aims`, with one of `means` photons for each pulse."""
    count = 0
    for step in range(len(aims)):
        pulses_per_wait, length, since = 1 / means[step], edges[step + 1] - edges[step], 0.0
        while count < len(pixels):
            state += STRIDE
            since += WAITS[entry(mix(state), 0)] * pulses_per_wait
            if since >= length:
                break
            pixels[np.uint64(count)], pulses[np.uint64(count)] = aims[step], edges[step] + np.int64(since)
            count += 1
    return count


@njit("i8(i8[::1], f8[::1], i8[::1], u1[::1], f8[::1], f8, f8, f8, i8, u4[::1])", **KERNEL)
def _write_records(
    pulses: Integers,
    intervals_ps: Floats,
    marked: Integers,
    masks: NDArray[np.uint8],
    clock: Floats,
    period_ps: float,
    bin_ps: float,
    dead_ps: float,
    channel: int,
    records: Records,
) -> int:
    """Merge photons, markers and wraps in the order of time. Gives the number of records."""
    for photon in range(1, len(intervals_ps)):
        while photon and (pulses[photon - 1] == pulses[photon]) & (
            intervals_ps[photon - 1] < intervals_ps[photon]
        ):
            intervals_ps[photon - 1], intervals_ps[photon] = intervals_ps[photon], intervals_ps[photon - 1]
            photon -= 1
    wrapped_at, ready = np.int64(clock[0]), clock[1]
    count = photon = marker = 0
    while marker < len(masks):
        is_photon = photon < len(intervals_ps) and pulses[np.uint64(photon)] < marked[np.uint64(marker)]
        pulse = pulses[np.uint64(photon)] if is_photon else marked[marker]
        while pulse - wrapped_at >= 1024:
            wraps = (pulse - wrapped_at) >> 10 if pulse - wrapped_at < 1 << 20 else 1023
            records[count] = _WRAP | wraps
            wrapped_at += wraps << 10
            count += 1
        if is_photon:
            delay_ps = period_ps - intervals_ps[np.uint64(photon)]
            arrival, delay = pulse + delay_ps / period_ps, np.int64(delay_ps / bin_ps)
            fires = arrival >= ready
            ready = arrival + dead_ps / period_ps if fires else ready
            records[np.uint64(count)] = channel << 25 | delay << 10 | pulse - wrapped_at
            count += fires & (0 <= delay < 1 << 15)
            photon += 1
        else:
            records[count] = _SPECIAL | np.int64(masks[marker]) << 25 | pulse - wrapped_at
            count += masks[marker] > 0
            marker += 1
    clock[0], clock[1] = wrapped_at, ready
    return count
