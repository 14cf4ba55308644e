"""What the denoiser learns from: heaps of procedural shapes, and a few freely licensed photographs."""

import numpy as np
from scipy.ndimage import gaussian_filter

from scotopic.pipelines.integral.bands import Image, bin_pixels
from scotopic.pipelines.integral.training.textures import TILE_PX, crop, grain, photographs, texture

SIDE_PX = TILE_PX // 2
_IMAGES_PER_TEXTURE = 4


def training_images(count: int, random: np.random.Generator) -> Image:
    """(count, H, W, 3) of linear light. None is from the simulator or a scene that scores the method."""
    pictures = photographs()
    textures = [texture(pictures, random) for _ in range(1 + count // _IMAGES_PER_TEXTURE)]
    waves = [grain(random, (2.5, 4)) for _ in range(16)]
    images = np.empty((count, SIDE_PX, SIDE_PX, 3), np.float32)
    for index, image in enumerate(images):
        picture = crop(pictures[random.integers(len(pictures))], SIDE_PX, random)
        image[:] = picture if index % 4 == 0 else _heap(picture, textures, waves, random)
    return images


def _heap(picture: Image, textures: list[Image], waves: list[Image], random: np.random.Generator) -> Image:
    """Overlapping shapes of every size, drawn at twice the size for soft edges."""
    saturation, roughness = random.uniform(0, 1), random.uniform(0.1, 1.2)
    natural = random.random() < 0.4

    def colour() -> Image:
        if natural:
            chosen: Image = picture[random.integers(SIDE_PX), random.integers(SIDE_PX)]
            return chosen * random.uniform(0.5, 1.5)
        mixed: Image = random.uniform(0.15, 1) ** 1.5 * (1 - saturation * random.random(3) ** 0.7) ** 2.2
        return mixed

    def some(tiles: list[Image]) -> Image:
        return tiles[random.integers(len(tiles))]

    canvas = np.zeros((TILE_PX, TILE_PX, 3), np.float32)
    count, shared = random.choice([0, 2, 5, 12, 30, 80, 200]), some(textures)
    sizes = np.minimum(random.uniform(5, 30) * (1 + random.pareto(1.5, count)), 130)
    for radius in [4000.0] * (random.random() < 0.8) + [random.uniform(60, 150), *np.sort(sizes)[::-1]]:
        centre = random.uniform(0, TILE_PX, 2)
        box = tuple(
            slice(max(int(c - 1.5 * radius), 0), min(int(c + 1.5 * radius) + 1, TILE_PX)) for c in centre
        )
        y, x = (
            (np.arange(span.start, span.stop) - c).astype(np.float32)
            for span, c in zip(box, centre, strict=True)
        )
        angle = random.uniform(0, np.pi) if random.random() < 0.6 else random.integers(2) * np.pi / 2
        place = (x + 1j * y[:, None]) * np.complex64(np.exp(1j * angle) / radius)
        along, across = (
            np.abs(place.real),
            np.abs(place.imag) * float(random.choice([1, 1, 1, 1.5, 3, 8, 25])),
        )
        reach = np.hypot(along, across) if random.random() < 0.55 else np.maximum(along, across)
        if random.random() < 0.25:
            reach += 0.15 * some(waves)[box]
        inside = reach < 1
        marks = (shared if random.random() < 0.4 else some(textures))[box][inside, None]
        shade = np.exp(random.uniform(0, 0.6) ** 2 * some(waves)[box][inside, None])
        if random.random() < 0.15:
            first = colour()
            paint = first + (colour() - first) * np.clip(0.5 + 0.7 * marks, 0, 1)
        else:
            paint = np.maximum(1 + roughness * max(random.uniform(-0.3, 1.2), 0) * marks, 0.05) * colour()
        canvas[box][inside] = paint * shade
        if radius > 100 and random.random() < 0.08:
            canvas = gaussian_filter(canvas, (*[random.uniform(2, 8)] * 2, 0))
    image = np.moveaxis(bin_pixels(np.moveaxis(canvas, 2, 0), 2), 0, 2)
    softness = random.choice([0.0, 0.0, 0.0, 0.4, 0.5, 0.7, 1.2])
    softened: Image = gaussian_filter(np.minimum(image, 1.3), (softness, softness, 0))
    return softened
