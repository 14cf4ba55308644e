"""Random arrangements of surfaces, as a depth and a reflectivity for each ray."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from scotopic.pipelines.lidar.kernel import Doubles, Flags
from scotopic.pipelines.lidar.training.lessons import ANYTHING, Lesson


class Layer(NamedTuple):
    """Arrays of (ray, row, column)."""

    depth: Doubles
    """In standard deviations of the pulse. Infinite where the ray meets nothing."""
    albedo: Doubles


def log_uniform(random: Generator, low: float, high: float) -> float:
    return float(low * (high / low) ** random.random())


def smooth_noise(random: Generator, y: Doubles, x: Doubles, size_px: float) -> Doubles:
    """Of unit variance, with features about `size_px` across."""
    down, across = random.normal(0, 1.5 / size_px, (2, 6, 1, 1, 1)).astype(np.float32)
    phases = random.uniform(0, 2 * np.pi, down.shape).astype(np.float32)
    return np.asarray(np.cos(down * y + across * x + phases).sum(axis=0) / np.sqrt(3))


def ray_grid(random: Generator, shape: tuple[int, int]) -> tuple[Doubles, Doubles]:
    """One ray through each pixel, or four, so that outlines mix."""
    offsets = np.array([[-1, -3, 3, 1], [-3, 1, -1, 3]]) / 8 if random.random() < 0.4 else np.zeros((2, 1))
    y, x = (np.indices(shape)[:, None] + offsets[:, :, None, None]).astype(np.float32)
    return y, x


def solid_layer(random: Generator, y: Doubles, x: Doubles, span: float, lesson: Lesson) -> Layer:
    """Objects between depths of 0 and `span`, before a backdrop, in the open, or none at all."""
    layer = Layer(np.full(y.shape, np.inf), np.zeros(y.shape))
    kind = random.choice(["backdrop", "open", "empty"], p=lesson.backdrop_open_empty)
    if kind == "empty":
        return layer
    contrast = random.choice([0.15, 0.4, 0.8, 1.4], p=lesson.contrasts)
    is_wild = random.random() < lesson.wild
    count = int(random.integers(0, 4) if random.random() < lesson.few_objects else random.integers(3, 13))
    largest_px = max(y.shape) * (0.3 if kind == "open" and random.random() < 0.8 else 0.6)
    sizes_px = max(2.5, lesson.least_size * largest_px), largest_px
    count = min(count, y[0].size // 8) + 1
    for index, middle in enumerate(np.sort(random.uniform(0, span, count))[::-1]):
        inside, bulge = _outline(random, y, x, log_uniform(random, *sizes_px), is_wild)
        if index == 0 and (kind == "backdrop" or y[0].size == 1):
            inside, bulge = np.ones(y.shape, bool), 0 * bulge
        if not inside.any():
            continue
        relief = _relief(random, y, x, is_wild, span) - bulge
        # Reflected at both ends, so that nothing piles up there.
        depth = span - abs(span - (middle + relief - relief[inside].mean()) % (2 * span))
        albedo = np.exp(contrast * random.uniform(-1.7, 1.7)) * _texture(random, y, x, contrast, lesson)
        if bulge.any() and random.random() < 0.6:
            albedo *= 0.3 + 0.7 * bulge / bulge.max()
        np.copyto(layer.depth, depth, where=inside)
        np.copyto(layer.albedo, albedo, where=inside)
    return layer


def screen_layer(random: Generator, y: Doubles, x: Doubles, span: float) -> Layer:
    """A net or a pane, which lets the light through."""
    inside = np.ones(y.shape, bool) if random.random() < 0.65 else smooth_noise(random, y, x, 20) > -0.3
    relief = _relief(random, y, x, is_wild=False, span=span)
    depth = span - abs(span - (random.uniform(0, span) + 0.5 * (relief - relief.mean())) % (2 * span))
    return Layer(
        np.where(inside, depth, np.inf),
        inside * log_uniform(random, 0.12, 2.5) * _texture(random, y, x, 0.3, ANYTHING),
    )


def _outline(random: Generator, y: Doubles, x: Doubles, size: float, is_wild: bool) -> tuple[Flags, Doubles]:
    """Which rays meet an object, and how far it bulges towards them."""
    turn = random.uniform(0, np.pi) if random.random() < 0.75 else random.integers(2) * np.pi / 2
    dy, dx = y - random.uniform(-2, y.max() + 2), x - random.uniform(-2, x.max() + 2)
    u, v = (
        dx * float(np.cos(turn)) + dy * float(np.sin(turn)),
        dy * float(np.cos(turn)) - dx * float(np.sin(turn)),
    )
    other = size * log_uniform(random, 0.35, 1.5)
    kinds = ["round", "box", "ring", "blob", "rod", "bars", "leaves"]
    kind = random.choice(
        kinds,
        p=[0.1, 0.1, 0.05, 0.15, 0.25, 0.1, 0.25] if is_wild else [0.3, 0.28, 0.08, 0.18, 0.14, 0.01, 0.01],
    )
    if kind == "round":
        radius = np.hypot(u / size, v / other) + random.choice([0, 0.15]) * smooth_noise(
            random, y, x, size / 2
        )
    elif kind == "box":
        return (abs(u) < size) & (abs(v) < other), 0 * u
    elif kind == "ring":
        other = max(size * random.uniform(0.1, 0.45), 0.6)
        radius = abs(np.hypot(u, v) - size) / other
    elif kind == "blob":
        return smooth_noise(random, y, x, 1.5 * size) > random.uniform(0, 1.2), 0 * u
    elif kind == "rod":
        other = log_uniform(random, 0.45, 3)
        radius = np.maximum(abs(v + random.choice([0, 0.02]) * u**2) / other, (u / (4 * size)) ** 8)
    elif kind == "bars":
        return (v % random.integers(3, 12) < random.integers(1, 3)) & (abs(u) < 3 * size), 0 * u
    else:
        return (random.random(y.shape[1:]) < log_uniform(random, 0.05, 1)) & (
            np.hypot(u, v) < 5 * size
        ), 0 * u
    bulge = min(size, other) * log_uniform(random, 0.05, 2) * (random.random() < 0.7)
    return radius < 1, bulge * np.sqrt(np.maximum(1 - radius**2, 0))


def _relief(random: Generator, y: Doubles, x: Doubles, is_wild: bool, span: float) -> Doubles:
    is_steep = is_wild and random.random() < 0.3
    down, across = random.normal(0, random.uniform(0.5, 2) if is_steep else log_uniform(random, 0.01, 0.6), 2)
    relief = (down * y + across * x) * (random.random() < 0.9)
    if random.random() < 0.45:
        size_px = log_uniform(random, 3, 20)
        waves = smooth_noise(random, y, x, size_px)
        relief += size_px * log_uniform(random, 0.01, 0.4) * (abs(waves) if random.random() < 0.3 else waves)
    if random.random() < (0.4 if is_wild else 0.1):
        relief += random.normal(
            0,
            span * log_uniform(random, 0.02, 0.6) if is_wild else log_uniform(random, 0.05, 0.5),
            y.shape[1:],
        )
    return np.asarray(relief)


def _texture(random: Generator, y: Doubles, x: Doubles, contrast: float, lesson: Lesson) -> Doubles:
    kind = random.choice(["plain", "smooth", "patches", "chequer", "grain"], p=lesson.textures)
    if kind == "plain":
        return np.ones(y.shape)
    if kind == "chequer":
        side = random.integers(1, 10)
        pattern = 3 * ((np.rint(y) // side + np.rint(x) // side) % 2 - 0.5)
    elif kind == "grain":
        pattern = random.uniform(-1.7, 1.7, y.shape[1:]) + 0 * y
    else:
        pattern = smooth_noise(random, y, x, log_uniform(random, 2, 16))
        pattern = 1.3 * np.tanh(6 * pattern) if kind == "patches" else 0.7 * pattern
    return np.asarray(np.exp(contrast * random.uniform(0.3, 1.1) * pattern))
