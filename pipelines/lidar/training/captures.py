"""What an imperfect LiDAR counts of a random scene, in random light and water."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.ndimage import convolve1d
from scipy.signal import lfilter

from scotopic.pipelines.lidar.kernel import Doubles, Floats, kernel
from scotopic.pipelines.lidar.preparation.pulse import FWHM_PER_SIGMA, Pulse, gaussian_pulse
from scotopic.pipelines.lidar.training.lessons import Lesson
from scotopic.pipelines.lidar.training.scenes import (
    Layer,
    log_uniform,
    ray_grid,
    screen_layer,
    smooth_noise,
    solid_layer,
)

LAYERS = 3
_LEAST_GAP_SIGMAS = 5


class Capture(NamedTuple):
    counts: Floats
    pulse: Pulse
    """What the method is told, which is often not the whole truth."""
    positions: Doubles
    photons: Doubles
    """Both are (layer, row, column), brightest first. A position is NaN where there is no surface."""


def random_capture(random: Generator, shape: tuple[int, int], lesson: Lesson) -> Capture:
    sigma_bins = random.uniform(1.2, 2.1) if random.random() < 0.7 else log_uniform(random, 0.4, 3.2)
    axis = (
        (250, 700)
        if random.random() < lesson.long_axis
        else (45, 250)
        if random.random() < 0.88
        else (14, 45)
    )
    bin_count = int(sigma_bins * log_uniform(random, *axis))
    span_bins = min(sigma_bins * log_uniform(random, *lesson.span), random.uniform(0.6, 1) * (bin_count - 1))
    y, x = ray_grid(random, shape)
    span = span_bins / sigma_bins
    near = random.uniform(0, bin_count - 1 - span_bins)
    screens = (random.random() < lesson.screens) * random.choice([1, 2], p=[0.8, 0.2])
    layers = [solid_layer(random, y, x, span, lesson)]
    layers += [screen_layer(random, y, x, span) for _ in range(screens)]
    for index, screen in enumerate(layers[1:], 1):
        for other in layers[:index]:
            is_close = abs(np.minimum(screen.depth, 1e9) - other.depth) < _LEAST_GAP_SIGMAS
            screen.depth[is_close], screen.albedo[is_close] = np.inf, 0
    layers = [Layer(near + sigma_bins * each.depth, each.albedo) for each in layers]
    positions, photons = np.full((2, LAYERS, *shape), np.nan)
    for index, layer in enumerate(layers):
        positions[index], photons[index] = _majority(layer, sigma_bins)
    photons = np.nan_to_num(photons)

    is_dim = random.random() < lesson.dim
    signal = (
        log_uniform(random, *lesson.dim_photons)
        if is_dim
        else log_uniform(random, 3, random.choice([100, 20_000]))
    )
    gain = signal / (photons[photons > 0].mean() if photons.any() else 1)
    response, pulse = _response(random, sigma_bins, lesson)
    level = signal * log_uniform(random, *lesson.background) / sigma_bins
    level *= max(signal / 10, 1) ** random.uniform(-0.5, 0.35)
    rate = _background(random, layers[0], y, x, bin_count, sigma_bins, level, lesson)
    _add_echoes(random, rate, layers, gain, response, sigma_bins, random.random() < lesson.halo)
    exposure = _detector(random, rate, y, x, positions)
    counts = np.zeros(rate.shape, np.float32)
    _draw_poisson(rate.reshape(-1), int(random.integers(2**31)), counts.reshape(-1))
    if random.random() < 0.15:  # Live, counts are shared between bins as the pixels are lined up.
        counts = convolve1d(counts, [0.15, 0.7, 0.15])
    order = np.argsort(-photons * np.isfinite(positions), axis=0, kind="stable")
    return Capture(
        counts,
        pulse,
        *(np.take_along_axis(each, order, 0) for each in (positions, photons * gain * exposure)),
    )


def _majority(layer: Layer, sigma_bins: float) -> tuple[Doubles, Doubles]:
    """The depth and the light of what fills most of each pixel. A tie goes to the nearer."""
    depth = np.minimum(layer.depth, 1e6)
    alike = abs(depth[:, None] - depth) < 3 * sigma_bins
    winner = np.argmax(alike.sum(axis=0) + 1 / (2 + depth), axis=0)
    rays = np.take_along_axis(alike, winner[None, None], 0)[0]
    mean = (depth * rays).sum(axis=0) / rays.sum(axis=0)
    return np.where(mean < 1e6, mean, np.nan), (layer.albedo * rays).mean(axis=0)


def _response(random: Generator, sigma_bins: float, lesson: Lesson) -> tuple[Pulse, Pulse]:
    """The true response, with tails, humps and side lobes, and the one that the method is given."""
    widening = random.choice(
        [1, random.uniform(0.7, 1.3), log_uniform(random, 1.2, 2.2)], p=[0.7, 0.26, 0.04]
    )
    # Placing an echo between two bins widens it too.
    sigma = np.sqrt(max((widening * sigma_bins) ** 2 - 0.1, 0.05))
    centre = int(45 * sigma_bins)
    offsets = np.arange(-centre, 3 * centre // 2)
    core = np.exp(-0.5 * (offsets / sigma) ** 2)
    taps = core / core.sum()
    if random.random() < 0.45:
        share = random.uniform(0.05, 0.5 if random.random() < 0.85 else 0.7)
        taps = (1 - share) * taps + share * _delayed(taps, sigma_bins * log_uniform(random, 1, 14))
    kind = random.choice(["plain", "hump", "lobes"], p=lesson.responses)
    if kind == "hump":
        later, width = (
            sigma_bins * random.uniform(4, 35),
            log_uniform(random, 1, 4) if random.random() < 0.5 else 1,
        )
        taps += random.uniform(0.05, 0.9) / width**0.5 * np.interp((offsets - later) / width, offsets, taps)
    elif kind == "lobes":
        period, fall = round(sigma_bins * random.uniform(4.5, 13)), random.uniform(0.2, 0.95)
        taps = sum(
            np.roll(taps, n * period) * fall ** abs(n) * (random.uniform(0.9, 1) if n else 1)
            for n in range(-4, 5)
        )
    response = Pulse((taps / taps.sum()).astype(np.float32), centre, sigma_bins)
    if widening == 1 and random.random() < (0.12 if kind == "plain" else 0.35):
        first, last = np.flatnonzero(taps > 2e-3 * taps.max())[[0, -1]]
        given = Pulse(response.taps[first : last + 1], int(taps.argmax() - first), sigma_bins)
        return response._replace(centre=int(taps.argmax())), given
    return response, gaussian_pulse(FWHM_PER_SIGMA * sigma_bins)


def _delayed(taps: Doubles | Floats, mean_bins: float) -> Doubles:
    kept = np.exp(-1 / mean_bins)
    return np.asarray(lfilter([1 - kept], [1, -kept], taps))


def _add_echoes(
    random: Generator,
    rate: Floats,
    layers: list[Layer],
    gain: float,
    response: Pulse,
    sigma_bins: float,
    has_halo: bool,
) -> None:
    depth, albedo = (
        np.concatenate(each).reshape(-1, rate[..., 0].size) for each in zip(*layers, strict=True)
    )
    rays, pixels = np.nonzero(np.isfinite(depth))
    if not len(rays):
        return
    whole, part = np.divmod(depth[rays, pixels], 1)
    first, length = int(whole.min()), int(np.ptp(whole)) + 2
    slots, light = (
        pixels * length + whole.astype(int) - first,
        gain * albedo[rays, pixels] / len(layers[0].depth),
    )
    placed = np.bincount(
        np.append(slots, slots + 1), np.append(light * (1 - part), light * part), depth.shape[1] * length
    )
    impulses = placed.reshape(*rate.shape[:2], length).astype(np.float32)
    start, stop = (
        max(first - response.centre, 0),
        min(first + length + len(response.taps) - response.centre, rate.shape[2]),
    )
    lags = np.arange(start, stop) - np.arange(first, first + length)[:, None] + response.centre

    def add(sources: Floats, taps: Doubles | Floats) -> None:
        matrix = np.pad(np.where(taps > 1e-9, taps, 0), 1).astype(np.float32)[
            np.clip(lags + 1, 0, len(taps) + 1)
        ]
        rate[..., start:stop] += (sources.reshape(-1, length) @ matrix).reshape(*rate.shape[:2], -1)

    add(impulses, response.taps)
    if has_halo:
        # Forward scatter spreads some of each echo over the image, and makes it late.
        width_px, power = log_uniform(random, 1.2, 9), random.choice([1, 1, 1.5])
        for axis in (0, 1):
            places = np.arange(rate.shape[axis])
            blur = np.exp(-np.minimum((abs(places - places[:, None]) / width_px) ** power, 30)) / (
                2 * width_px
            )
            impulses = np.moveaxis(np.tensordot(blur.astype(np.float32), impulses, (1, axis)), 0, axis)
        add(
            impulses * log_uniform(random, 0.08, 1.5),
            _delayed(response.taps, sigma_bins * log_uniform(random, 1.8, 9)),
        )


def _background(
    random: Generator,
    solid: Layer,
    y: Doubles,
    x: Doubles,
    bin_count: int,
    sigma_bins: float,
    level: float,
    lesson: Lesson,
) -> Floats:
    """Ambient light, and in water the backscatter, as (row, column, bin)."""
    y, x, is_water = y[:1], x[:1], random.random() < lesson.water
    beam = np.exp(random.uniform(0, 0.3) * smooth_noise(random, y, x, log_uniform(random, 15, 60)))[
        0, ..., None
    ]
    if not is_water:
        albedo = solid.albedo.mean(axis=0)[..., None]
        if albedo.any() and random.random() < 0.6:
            # Daylight comes off the same surfaces, though it does not fall with their range.
            beam = beam * (albedo / albedo.mean() + np.where(albedo > 0, 0.02, log_uniform(random, 0.02, 2)))
        elif random.random() < 0.4:  # Dark counts differ from pixel to pixel.
            beam = beam * random.lognormal(0, random.uniform(0, 0.6), beam.shape)
        return np.repeat((level * beam).astype(np.float32), bin_count, axis=2)

    def varying(spread: float) -> Floats:
        field = smooth_noise(random, y, x, log_uniform(random, 20, 80))[0, ..., None]
        return (random.uniform(0, spread) * field).astype(np.float32)

    bins = np.arange(bin_count, dtype=np.float32)
    is_uneven = random.random() < lesson.uneven
    fall = max(bin_count * log_uniform(random, 0.1, 3), 9 * sigma_bins) * np.exp(
        varying(0.3) if is_uneven else np.float32(0)
    )
    since = bins - random.uniform(-0.1, 0.3) * bin_count + (varying(3.5 * sigma_bins) if is_uneven else 0)
    kind, power = (
        random.choice(["fall", "front", "fog", "bank"], p=[0.36, 0.33, 0.23, 0.08]),
        random.uniform(1, 3),
    )
    if kind == "fog":
        since = np.maximum(since, 0) / np.maximum(fall / 4, 6 * sigma_bins)
        profile = since**power * np.exp(-np.minimum(since, 40))
    elif kind == "bank":
        profile = np.exp(
            -np.minimum(((since - bin_count / 3) / np.maximum(fall / 4, 10 * sigma_bins)) ** 2, 40)
        )
    else:
        rise = 1 if kind == "fall" else 1 + np.tanh(since / (sigma_bins * log_uniform(random, 1.4, 10)))
        profile = rise * (1 + bins / fall / power**2) ** -(power**2)
    rate: Floats = (profile * (level * beam / (profile.mean() + 1e-9)).astype(np.float32)).astype(
        np.float32, copy=False
    )
    if random.random() < 0.55:
        rate *= (solid.depth[..., None].astype(np.float32) > bins).mean(axis=0, dtype=np.float32)
    rate += np.float32(level * log_uniform(random, 1e-4, 0.3))
    return rate


def _detector(random: Generator, rate: Floats, y: Doubles, x: Doubles, positions: Doubles) -> Doubles:
    """Add a camera's faults to `rate`, and return each pixel's sensitivity."""
    shape, bin_count = rate.shape[:2], rate.shape[2]
    exposure = np.exp(random.normal(0, random.choice([0, 0.05, 0.15]), shape))
    if random.random() < 0.1:  # Live, what moves has a shorter window.
        exposure *= 2.0 ** np.clip(np.rint(1.5 * smooth_noise(random, y[:1], x[:1], 8)[0]), -1, 3)
    elif random.random() < 0.04:  # A scan may dwell longer on some pixels.
        exposure *= np.where(random.random(shape) < random.uniform(0.05, 0.5), log_uniform(random, 2, 20), 1)
    if random.random() < 0.12:
        exposure *= random.random(shape) > log_uniform(random, 0.003, 0.05)
    rate *= exposure[..., None].astype(np.float32)
    if random.random() < 0.25:
        is_hot = random.random(shape) < log_uniform(random, 0.005, 0.2)
        rate[is_hot] += rate.mean() * random.lognormal(random.uniform(0, 3), 1.7, (is_hot.sum(), 1))
    if random.random() < 0.35:  # Uneven bins, in a pattern or not, and alike in all pixels or not.
        period, columns = random.choice([8, bin_count]), random.choice([1, shape[1]])
        widths = np.exp(random.normal(0, log_uniform(random, 0.01, 0.12), (columns, period)))
        rate *= widths[:, np.arange(bin_count) % period].astype(np.float32)
    if random.random() < 0.15:  # The gate is longer than the time that the detector is live for.
        seen = np.append(positions[np.isfinite(positions)], bin_count / 2)
        rate[..., : max(int(random.uniform(-1, 1) * seen.min()), 0)] = 0
        rate[..., int(seen.max() + 3 + random.uniform(0, 1.5) * (bin_count - seen.max())) :] = 0
    return exposure


@kernel
def _draw_poisson(rate: Floats, seed: int, counts: Floats) -> None:
    """Low rates are drawn by the waits between photons, which is ten times quicker."""
    np.random.seed(seed)
    wait = np.random.exponential()
    for index in range(len(rate)):
        if rate[index] > 10:
            counts[index] = np.random.poisson(rate[index])
            continue
        wait -= rate[index]
        while wait < 0:
            counts[index] += 1
            wait += np.random.exponential()
