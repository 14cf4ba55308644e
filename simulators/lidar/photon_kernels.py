"""Draws an array's raw frames photon by photon. The cost follows the photons, not the pixels."""

import numpy as np
from numpy.typing import NDArray

from scotopic.kernels import njit
from scotopic.simulators.lidar.objects import Floats
from scotopic.simulators.lidar.random_draws import KERNEL, STRIDE, TABLE_SIZE, WAITS, entry, mix, uniform

CODE_STEPS = 512
MAX_PILE_UP = 16
MAX_CROWD = 2 * MAX_PILE_UP

Words = NDArray[np.uint32]

_U = np.uint64


@njit("UniTuple(i8, 2)(u8, f8[::1], f8[:,::1], i8, i8, u4[::1], u4[::1])", **KERNEL)
def list_photons(
    state: np.uint64, waits: Floats, rates: Floats, pixel: int, frame_count: int, pixels: Words, frames: Words
) -> tuple[int, int]:
    """List each firing's photons from `pixel` on, while there is room. Gives their number and the next pixel.

    `waits` is the light that each pixel still needs to fire, and is updated. A row of `rates` is the mean
    photons in a frame, the same in a sync period, and the chance that the first period with a photon has
    only one.
    """
    count = 0
    while pixel < len(waits) and count + frame_count * MAX_CROWD <= len(pixels):
        frames_per_wait = 1 / rates[pixel, 0]
        gap, frame = waits[pixel] * frames_per_wait, 0
        while gap < frame_count - frame:
            frame += int(gap)
            state += STRIDE
            bits = mix(state)
            photons, chance = 0, rates[pixel, 2]
            crowd = np.float64(uniform(bits, 24))
            while photons < MAX_CROWD:
                pixels[_U(count)], frames[_U(count)] = pixel, frame
                count += 1
                photons += 1
                crowd -= chance
                if crowd <= 0:
                    break
                chance *= rates[pixel, 1] / (photons + 1)
            frame += 1
            gap = WAITS[entry(bits, 0)] * frames_per_wait
        waits[pixel] = (gap - (frame_count - frame)) * rates[pixel, 0]
        pixel += 1
    return count, pixel


@njit("void(u2[:,::1], u8, u4[::1], u4[::1], f8[::1], f8[:,::1], u2[::1], f8, i8, i8, f8, f8)", **KERNEL)
def write_codes(
    into: NDArray[np.uint16],
    state: np.uint64,
    pixels: Words,
    frames: Words,
    intervals_ps: Floats,
    scales: Floats,
    uneven_codes: NDArray[np.uint16],
    forward_ps: float,
    code_count: int,
    lowest_code: int,
    wrap_jitter: float,
    comb_share: float,
) -> None:
    """Time the earliest photon of each firing, with the flaws that `Tdc` describes.

    A row of `scales` is a pixel's codes per picosecond and its code at zero. `forward_ps` is the sync period
    if codes run forward, and `wrap_jitter` is in codes if they wrap. Otherwise each is 0.
    """
    for index in range(len(pixels)):
        pixel, frame, interval_ps = pixels[index], frames[index], intervals_ps[index]
        if index + 1 < len(pixels) and (pixels[index + 1] == pixel) & (frames[index + 1] == frame):
            if interval_ps > intervals_ps[index + 1]:
                intervals_ps[index + 1] = interval_ps
            continue
        exact = (forward_ps - interval_ps if forward_ps else interval_ps) * scales[pixel, 0] + scales[
            pixel, 1
        ]
        state += STRIDE
        if wrap_jitter and exact >= code_count:
            bits, wraps = mix(~state), np.floor(exact / code_count)
            spread = 2.45 * (uniform(bits, 0) - uniform(bits, 24))
            exact += np.sqrt(wraps if wraps < 400 else 400.0) / 2 * wrap_jitter * spread
            exact -= code_count * np.floor(exact / code_count)
        step = int(exact * CODE_STEPS) if exact > 0 else 0
        code = (step // CODE_STEPS & -8) + int(uneven_codes[_U(step & (8 * CODE_STEPS - 1))])
        if comb_share and entry(mix(state), 0) < comb_share * TABLE_SIZE:
            code &= -8
        if code < lowest_code and entry(mix(state), 12) >= 0.002 * TABLE_SIZE:
            code = lowest_code if 0 < code == lowest_code - 1 else 0
        into[frame, pixel] = code if code < code_count else 0


@njit("void(u2[:,::1], u8, f8[::1], f8[::1], f8, i8)", **KERNEL)
def draw_counts(
    frames: NDArray[np.uint16],
    state: np.uint64,
    waits: Floats,
    per_frame: Floats,
    dead_frames: float,
    max_count: int,
) -> None:
    """Count photons, with a dead time after each and at the start of a frame. The count wraps."""
    for frame in range(len(frames)):
        for pixel in range(len(waits)):
            light, count = per_frame[pixel] * (1 - dead_frames), 0
            while waits[pixel] < light:
                light -= waits[pixel] + per_frame[pixel] * dead_frames
                count += 1
                state += STRIDE
                waits[pixel] = WAITS[entry(mix(state), 0)]
            if light > 0:
                waits[pixel] -= light
            frames[frame, pixel] = count % (max_count + 1)
