"""Turns the scene's light into a SPAD array's raw frames."""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scotopic.simulators.lidar import water
from scotopic.simulators.lidar.light import Light, detections_per_pulse, light_of
from scotopic.simulators.lidar.objects import Floats
from scotopic.simulators.lidar.photon_kernels import (
    CODE_STEPS,
    MAX_CROWD,
    MAX_PILE_UP,
    draw_counts,
    list_photons,
    write_codes,
)
from scotopic.simulators.lidar.random_draws import new_state
from scotopic.simulators.lidar.scene import LidarScene, tank_at
from scotopic.simulators.lidar.sensor import RESPONSE_FWHM_PS, Tdc, sensor_of
from scotopic.simulators.lidar.timeline import DelayerState, LaserState

_SLOW_SYNC_HZ = 10_000
_DRIFT_PS, _DRIFT_PERIOD_S = 5.0, 90.0
_BATCH_PHOTONS = 1 << 13
"""So many stay in a core's cache from one kernel to the next."""


class Detector:
    def __init__(self, scene: LidarScene, tdc: Tdc, rng: np.random.Generator) -> None:
        self._scene = scene
        self._tdc = tdc
        self._rng = rng
        self._waits = rng.exponential(size=math.prod(scene.shape))
        edges = np.cumsum(sensor_of(scene.settings, scene.shape).code_widths) * CODE_STEPS
        self._uneven_codes = np.searchsorted(edges, np.arange(8 * CODE_STEPS) + 0.5).astype(np.uint16)
        self._elapsed_s = 0.0

    def expose(
        self, frames: NDArray[np.uint16], frame_time_s: float, laser: LaserState, stops: DelayerState | None
    ) -> None:
        """Fill each row of `frames` with one frame: codes given the stop pulses, or else counts."""
        scene, tdc, rng = self._scene, self._tdc, self._rng
        per_pulse = detections_per_pulse(scene.settings, laser)
        scene.detections_per_frame[()] = per_pulse * laser.rate_hz * frame_time_s
        divider = int(stops.divider) if stops else 1
        sight = scene.sight
        light, rates, scales = _light(
            sight, tdc.bin_width_ps, per_pulse, laser.rate_hz, frame_time_s, divider
        )
        self._elapsed_s += len(frames) * frame_time_s
        if stops is None:
            per_frame, dead_frames = light.rates_hz * frame_time_s, tdc.dead_time_s / frame_time_s
            draw_counts(frames, new_state(rng), self._waits, per_frame, dead_frames, tdc.max_count)
            return
        drift_ps = _DRIFT_PS * math.sin(2 * math.pi * self._elapsed_s / _DRIFT_PERIOD_S)
        stop_ps = stops.delay_ps + scene.settings.sync_offset_ps + drift_ps
        flaws = (
            self._uneven_codes,
            light.period_ps * divider * (tdc.direction == "forward"),
            tdc.code_count,
            tdc.lowest_code,
            tdc.wraps * 0.5 * RESPONSE_FWHM_PS / tdc.bin_width_ps,
            tdc.slow_sync_comb * (laser.rate_hz / divider < _SLOW_SYNC_HZ),
        )
        room = _BATCH_PHOTONS + MAX_CROWD * len(frames)
        (pixels, firings), intervals_ps, pixel = np.empty((2, room), np.uint32), np.empty(room), 0
        frames.fill(0)
        while pixel < len(self._waits):
            count, pixel = list_photons(
                new_state(rng), self._waits, rates, pixel, len(frames), pixels, firings
            )
            light.draw(new_state(rng), pixels[:count], stop_ps, divider, intervals_ps)
            write_codes(frames, new_state(rng), pixels[:count], firings, intervals_ps, scales, *flaws)

    def scramble(self, words: NDArray[np.uint16]) -> None:
        """Junk, as in the first frames of a capture."""
        top = self._tdc.code_count - 1
        words[:] = (top * self._rng.uniform(-0.4, 1.4, words.shape)).clip(0, top)


@lru_cache(maxsize=2)
def _light(
    sight: Any, bin_width_ps: float, per_pulse: float, rate_hz: float, frame_time_s: float, divider: int
) -> tuple[Light, Floats, Floats]:
    """With the `rates` of `list_photons` and the `scales` of `write_codes`."""
    settings, shape, *_ = sight
    sensor = sensor_of(settings, shape)
    light = light_of(settings, *tank_at(*sight), sensor, per_pulse, rate_hz, water.WINDOW_ECHO)
    per_sync = np.minimum(light.rates_hz * divider / rate_hz, MAX_PILE_UP)
    rates = np.stack([light.rates_hz * frame_time_s, per_sync, per_sync / np.expm1(per_sync)], 1)
    scales = np.stack([1 / (bin_width_ps * sensor.tdc_gain.ravel()), sensor.skew_codes.ravel() + 0.5], 1)
    return light, rates, scales
