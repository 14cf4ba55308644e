"""The light that the scene sends to each pixel, and the times at which its photons arrive."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from scotopic.config.lidar.scene import LidarSceneSettings
from scotopic.kernels import njit
from scotopic.simulators.lidar import water
from scotopic.simulators.lidar.objects import RAYS, Floats, View
from scotopic.simulators.lidar.random_draws import KERNEL, STRIDE, TABLE_SIZE, entry, mix, uniform
from scotopic.simulators.lidar.sensor import RESPONSE_FWHM_PS, Sensor
from scotopic.simulators.lidar.timeline import LaserState

Singles = NDArray[np.float32]

_U = np.uint64
_DETECTIONS_PER_PULSE = 0.0045
"""In one pixel of an array, for an echo of strength 1, at a brightness of 1 and an intensity of 60 %."""
_LASING_THRESHOLD_PERCENT = 10.0
_RANGES_M = np.append(0, np.geomspace(0.01, 60, 2000))
_SHARP, _HALO, _BACKSCATTER, _STEADY = range(4)
_SHAPE_OF_SOURCE = [_SHARP] * RAYS + [_HALO] * 6 + [_BACKSCATTER] * RAYS + [_SHARP, _STEADY]
_SOURCES = 16
_SHAPE_POINTS = 1024
_JITTER_PS = np.interp(
    (np.arange(TABLE_SIZE) + 0.5) / TABLE_SIZE, *water.response(RESPONSE_FWHM_PS)[::-1]
).astype(np.float32)


def detections_per_pulse(settings: LidarSceneSettings, laser: LaserState) -> float:
    power = max(laser.intensity_percent - _LASING_THRESHOLD_PERCENT, 0) / 50 * laser.unlocked
    return _DETECTIONS_PER_PULSE * settings.brightness * power * (settings.target != "capped")


@dataclass(frozen=True)
class Light:
    """Each pixel has 16 sources of light: echoes, their halos, backscatter, the window and steady light."""

    rates_hz: Floats
    shares: Singles
    """Cumulative, for each pixel and source."""
    sources: Singles
    """For each pixel and source, a time of flight, or less than 0 the share cut from its shape's end."""
    shapes: Singles
    """Each source's further delay, by the square root of the share still to come, which resolves its tail."""
    period_ps: float

    def draw(
        self, state: np.uint64, pixels: NDArray[np.uint32], sync_ps: float, divider: int, intervals_ps: Floats
    ) -> None:
        """Fill `intervals_ps` with the time to the next sync pulse, for a photon in each of `pixels`."""
        tables = self.shares, self.sources, self.shapes, _JITTER_PS
        _draw_intervals(state, pixels, *tables, sync_ps, self.period_ps, divider, intervals_ps)


def light_of(
    settings: LidarSceneSettings,
    view: View,
    echoes: water.Echoes,
    sensor: Sensor,
    per_pulse: float,
    rate_hz: float,
    window_echo: float,
) -> Light:
    beam = water.beam_profile(view.labels.shape[1:])
    blind_m = settings.blind_range_m
    shapes, gathered = _shapes(settings.attenuation_per_m, blind_m, rate_hz)
    in_front = np.interp(view.range_m, _RANGES_M, gathered)
    seen = echoes.strength * (echoes.range_m >= blind_m)
    scattered = in_front * (beam * settings.backscatter / RAYS)
    laser_light = np.concatenate([seen, scattered, window_echo * (not blind_m) * beam[None]])
    steady_hz = sensor.dark_rate_hz + sensor.efficiency * settings.ambient_hz * (settings.target != "capped")
    cumulative_hz = np.concatenate(
        [laser_light * (sensor.efficiency * per_pulse * rate_hz), steady_hz[None] + 1e-9]
    ).reshape(_SOURCES, -1)
    for source in range(1, _SOURCES):  # Several times quicker than `cumsum` along this axis.
        cumulative_hz[source] += cumulative_hz[source - 1]
    shares = (cumulative_hz / cumulative_hz[-1]).astype(np.float32)

    sources = np.zeros((_SOURCES, *beam.shape), np.float32)
    first_scatter = len(echoes.strength)
    sources[:first_scatter] = echoes.range_m * water.ROUND_TRIP_PS_PER_M
    sources[first_scatter : first_scatter + RAYS] = (in_front / max(gathered[-1], 1e-300) - 1).clip(-1, 0)
    return Light(
        cumulative_hz[-1], shares.T.ravel(), sources.reshape(_SOURCES, -1).T.ravel(), shapes, 1e12 / rate_hz
    )


@lru_cache(maxsize=2)
def _shapes(attenuation_per_m: float, blind_m: float, rate_hz: float) -> tuple[Singles, Floats]:
    """Each source's delays, and the backscatter gathered up to each of `_RANGES_M`."""
    middles_m = (_RANGES_M[1:] + _RANGES_M[:-1]) / 2
    seen_per_m = water.backscatter_per_m(middles_m, attenuation_per_m) * (middles_m >= blind_m)
    gathered = np.append(0, np.cumsum(seen_per_m * np.diff(_RANGES_M)))
    to_come = np.linspace(0, 1, _SHAPE_POINTS) ** 2
    shapes = np.zeros((4, _SHAPE_POINTS), np.float32)
    shapes[_HALO] = -water.HALO_LAG_PS * np.log(np.maximum(to_come, 1e-7))
    shapes[_BACKSCATTER] = (
        np.interp((1 - to_come) * gathered[-1], gathered, _RANGES_M) * water.ROUND_TRIP_PS_PER_M
    )
    shapes[_STEADY] = to_come * 1e12 / rate_hz
    return shapes[_SHAPE_OF_SOURCE].ravel(), gathered


@njit("void(u8, u4[::1], f4[::1], f4[::1], f4[::1], f4[::1], f8, f8, i8, f8[::1])", **KERNEL)
def _draw_intervals(
    state: np.uint64,
    pixels: NDArray[np.uint32],
    shares: Singles,
    sources: Singles,
    shapes: Singles,
    jitter_ps: Singles,
    sync_ps: float,
    period_ps: float,
    divider: int,
    intervals_ps: Floats,
) -> None:
    """Several short loops run faster than one long one, because the processor overlaps more photons."""
    picked, zero = intervals_ps.view(np.uint64), np.float32(0)
    for index in range(len(pixels)):
        # A binary search with no branches. The bits that it leaves unused are kept for the next loop.
        bits, source = mix(state + _U(index) * STRIDE), _U(pixels[index]) * _U(_SOURCES)
        pick = uniform(bits, 0)
        source += _U(8) * _U(pick >= shares[source + _U(7)])
        source += _U(4) * _U(pick >= shares[source + _U(3)])
        source += _U(2) * _U(pick >= shares[source + _U(1)])
        picked[index] = bits & ~_U(0xFFFFFF) | source + _U(pick >= shares[source])
    for index in range(len(pixels)):
        bits = picked[index]
        source = bits & _U(0xFFFFFF)
        flight_ps = sources[source] if sources[source] > zero else zero
        cut = flight_ps - sources[source]
        position = np.sqrt(cut + (np.float32(1) - cut) * uniform(bits, 24)) * np.float32(
            _SHAPE_POINTS - 1.001
        )
        point = source % _U(_SOURCES) * _U(_SHAPE_POINTS) + _U(np.uint32(position))
        flight_ps += shapes[point] + (shapes[point + _U(1)] - shapes[point]) * (position - np.floor(position))
        early_ps = sync_ps - (flight_ps + jitter_ps[entry(bits, 48)])
        early_ps -= period_ps * np.floor(early_ps * (1 / period_ps))
        if divider > 1:
            early_ps += period_ps * np.floor(uniform(mix(bits), 0) * divider)
        intervals_ps[index] = early_ps
