"""Draws raw frames photon by photon. The cost follows the photons, not the pixels."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

SOURCES = 16
SHAPE_POINTS = 1024
TABLE_SIZE = 4096
CODE_STEPS = 64

_U = np.uint64
_STRIDE = _U(0x9E3779B97F4A7C15)
_CHUNK_FRAMES = 192
"""Frames that stay in a core's cache while every pixel writes to them."""
_MAX_PILE_UP = 16.0

# The mean of a unit exponential within each of 4096 equally likely intervals.
_survival = np.arange(TABLE_SIZE, 0, -1) / TABLE_SIZE
_WAITS = (-np.diff(np.append(_survival * (1 - np.log(_survival)), 0)) * TABLE_SIZE).astype(np.float32)


@njit(inline="always")
def _mix(state: np.uint64) -> np.uint64:
    """SplitMix64."""
    state = (state ^ (state >> _U(30))) * _U(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> _U(27))) * _U(0x94D049BB133111EB)
    return state ^ (state >> _U(31))


@njit(inline="always")
def _uniform(bits: np.uint64, shift: int) -> np.float32:
    return np.float32(np.int32((bits >> _U(shift)) & _U(0xFFFFFF))) * np.float32(2.0**-24)


@njit(inline="always")
def _entry(bits: np.uint64, shift: int) -> np.uint64:
    return (bits >> _U(shift)) & _U(TABLE_SIZE - 1)


@njit(
    "void(u2[:,::1], u8, f8[::1], f8[::1], f4[:,:,::1], f4[:,::1], f4[::1], f8[:,::1], u2[::1], f8, f8, i8, f8)",
    cache=True,
    nogil=True,
    fastmath=True,
    error_model="numpy",
)
def draw_codes(
    frames: NDArray[np.uint16],
    state: np.uint64,
    waits: NDArray[np.float64],
    per_frame: NDArray[np.float64],
    sources: NDArray[np.float32],
    shapes: NDArray[np.float32],
    jitter_ps: NDArray[np.float32],
    tdc: NDArray[np.float64],
    uneven_codes: NDArray[np.uint16],
    stop_ps: float,
    period_ps: float,
    divider: int,
    syncs_per_frame: float,
) -> None:
    """Fill the first columns of `frames` with each pixel's first photon.

    `waits` is the light that each pixel still needs to fire, and is updated. `sources[pixel]` has four rows:
    cumulative share, time of flight, row of `shapes` to add to it, and the share cut from that shape's end.
    A shape gives a delay by the square root of the share still to come, which resolves its tail.
    """
    per_period = 1 / period_ps
    slow_sync = period_ps * divider > 1e8
    for start in range(0, len(frames), _CHUNK_FRAMES):
        stop = min(start + _CHUNK_FRAMES, len(frames))
        for frame in range(start, stop):
            frames[frame] = 0
        for pixel in range(len(waits)):
            frames_per_wait = 1 / per_frame[pixel]
            per_sync = min(per_frame[pixel] / syncs_per_frame, _MAX_PILE_UP)
            alone = tdc[pixel, 2]
            gap = waits[pixel] * frames_per_wait
            frame = start
            while gap < stop - frame:
                frame += int(gap)
                state += _STRIDE
                noise = _mix(state)
                gap = _WAITS[_entry(noise, 0)] * frames_per_wait
                # Of the photons in the first sync period that has any, the earliest starts the TDC.
                crowd, chance, photons, interval_ps = _uniform(noise, 12), alone, 1, 0.0
                while True:
                    state += _STRIDE
                    bits = _mix(state)
                    pick, source = _uniform(bits, 0), np.int32(0)
                    for other in range(SOURCES):
                        source = np.int32(source + np.int32(pick >= sources[pixel, 0, other]))
                    cut, shape = sources[pixel, 3, _U(source)], _U(int(sources[pixel, 2, _U(source)]))
                    position = np.sqrt(cut + (1.0 - cut) * _uniform(bits, 24)) * (SHAPE_POINTS - 1.000001)
                    point = int(position)
                    low, high = shapes[shape, _U(point)], shapes[shape, _U(point + 1)]
                    flight_ps = sources[pixel, 1, _U(source)] + low + (high - low) * (position - point)
                    early_ps = stop_ps - flight_ps - jitter_ps[_entry(bits, 48)]
                    early_ps -= period_ps * np.floor(early_ps * per_period)
                    if divider > 1:
                        early_ps += period_ps * int(_uniform(_mix(bits), 0) * divider)
                    interval_ps = max(interval_ps, early_ps)
                    crowd -= chance
                    if crowd <= 0 or photons > 2 * _MAX_PILE_UP:
                        break
                    photons += 1
                    chance *= per_sync / photons
                exact = interval_ps * tdc[pixel, 0] + tdc[pixel, 1]
                if exact >= 1024:
                    wraps = np.floor(exact / 1024)
                    exact += min(np.sqrt(wraps), 20) * jitter_ps[_entry(noise, 36)] * tdc[pixel, 0] / 2
                step = int(max(exact, 0.0) * CODE_STEPS)
                code = (step // CODE_STEPS & 1016) + int(uneven_codes[_U(step & (8 * CODE_STEPS - 1))])
                if slow_sync and _entry(noise, 48) < 0.9 * TABLE_SIZE:
                    code &= 1016
                if code < 8 and _entry(noise, 48) >= 0.002 * TABLE_SIZE:
                    code = 8 if code == 7 else 0
                frames[_U(frame), _U(pixel)] = code
                frame += 1
            waits[pixel] = (gap - (stop - frame)) * per_frame[pixel]


@njit("void(u2[:,::1], u8, f8[::1], f8[::1], f8)", cache=True, nogil=True, error_model="numpy")
def draw_counts(
    frames: NDArray[np.uint16],
    state: np.uint64,
    waits: NDArray[np.float64],
    per_frame: NDArray[np.float64],
    dead_frames: float,
) -> None:
    """Count photons in 7 bits, with a dead time after each and at the start of a frame."""
    for frame in range(len(frames)):
        for pixel in range(len(waits)):
            light, count = per_frame[pixel] * (1 - dead_frames), 0
            while waits[pixel] < light:
                light = max(light - waits[pixel] - per_frame[pixel] * dead_frames, 0.0)
                count += 1
                state += _STRIDE
                waits[pixel] = _WAITS[_entry(_mix(state), 0)]
            waits[pixel] -= light
            frames[frame, pixel] = count & 127
