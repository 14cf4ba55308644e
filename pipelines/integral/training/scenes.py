"""What the denoiser learns from: heaps of procedural shapes, and a few freely licensed photographs."""

import numpy as np

from scotopic.pipelines.integral.bands import Image, bin_pixels

SIDE_PX = 160
_CANVAS_PX = 2 * SIDE_PX


def training_images(count: int, random: np.random.Generator) -> Image:
    """(count, H, W, 3) from 0 to 1. None comes from the simulator or from a scene that scores the method."""
    photographs = _photographs()
    images = [
        _crop(photographs, SIDE_PX, random) if index % 4 == 0 else _heap(photographs, random)
        for index in range(count)
    ]
    return np.clip(np.stack(images), 0, 1).astype(np.float32)


def _photographs() -> list[Image]:
    from imageio.v3 import imread
    from matplotlib.cbook import get_sample_data
    from skimage import data, transform
    from sklearn.datasets import load_sample_image

    # The two most varied come twice.
    portrait = imread(get_sample_data("grace_hopper.jpg", asfileobj=False))
    pictures = [load_sample_image("china.jpg"), portrait] * 2
    pictures += [load_sample_image("flower.jpg"), data.rocket(), data.immunohistochemistry()]
    return [
        transform.rescale(picture, scale, channel_axis=2).astype(np.float32)
        for picture in pictures
        for scale in (0.45, 0.8)
    ]


def _crop(photographs: list[Image], side: int, random: np.random.Generator) -> Image:
    photograph = photographs[random.integers(len(photographs))]
    top, left = (random.integers(length - side + 1) for length in photograph.shape[:2])
    return photograph[top : top + side, left : left + side]


def _grain(random: np.random.Generator) -> Image:
    """Gaussian texture of unit variance, with a random spectral slope, stretch and direction."""
    down, across = np.fft.fftfreq(_CANVAS_PX)[:, None], np.fft.rfftfreq(_CANVAS_PX)
    turned = (across + 1j * down) * np.exp(1j * random.uniform(0, np.pi))
    frequency = np.hypot(turned.real * random.choice([1, 1, 2, 6]), turned.imag)
    spectrum = np.fft.rfft2(random.standard_normal((_CANVAS_PX, _CANVAS_PX)))
    grain = np.fft.irfft2(spectrum / (frequency + random.uniform(0.01, 0.1)) ** random.uniform(0.8, 2.5))
    unit: Image = (grain / grain.std()).astype(np.float32)
    return unit


def _heap(photographs: list[Image], random: np.random.Generator) -> Image:
    """Overlapping ellipses and boxes of every size, drawn at twice the size for soft edges."""
    from scipy.ndimage import gaussian_filter

    grains = [
        _grain(random),
        _grain(random),
        _crop(photographs, SIDE_PX, random).repeat(2, 0).repeat(2, 1)[..., 1],
    ]
    grains[2] = (grains[2] - grains[2].mean()) / (grains[2].std() + 0.02)
    saturation, roughness = random.uniform(0.1, 1), random.uniform(0, 0.4)
    canvas = np.zeros((_CANVAS_PX, _CANVAS_PX, 3), np.float32)
    sizes = np.minimum(
        random.uniform(5, 25) * (1 + random.pareto(1.5, random.choice([8, 30, 100, 250]))), 150
    )
    for radius in [400.0] * (random.random() < 0.7) + [random.uniform(60, 150), *sorted(sizes, reverse=True)]:
        centre = random.uniform(0, _CANVAS_PX, 2)
        box = tuple(
            slice(max(int(c - 1.5 * radius), 0), min(int(c + 1.5 * radius) + 1, _CANVAS_PX)) for c in centre
        )
        y, x = (np.arange(span.start, span.stop) - c for span, c in zip(box, centre, strict=True))
        angle = random.uniform(0, np.pi) if random.random() < 0.6 else random.integers(2) * np.pi / 2
        place = ((x + 1j * y[:, None]) * np.exp(1j * angle)).astype(np.complex64)
        along, across = np.abs(place.real), np.abs(place.imag) * random.choice([1, 1, 1.5, 3, 12])
        inside = (np.hypot(along, across) if random.random() < 0.5 else np.maximum(along, across)) < radius
        shade = 1 + roughness * random.random() * 2 * grains[random.integers(3)][box]
        shade += place.real / radius * random.uniform(-0.2, 0.2)
        if random.random() < 0.2:
            periods, duty = random.uniform(6, 40, 2), random.uniform(0.15, 0.5)
            stripes = place.real / periods[0] % 1 < duty
            crossing = place.imag / periods[1] % 1 < duty
            pattern = (stripes, stripes | crossing, stripes ^ crossing)[random.integers(3)]
            shade *= np.where(pattern, random.uniform(0.1, 1.8), 1)
        colour = random.uniform(0.1, 1.1) * (1 - saturation * random.random(3)) ** 1.5
        canvas[box][inside] = shade[inside, None] * colour
    image = np.moveaxis(bin_pixels(np.moveaxis(canvas, 2, 0), 2), 0, 2)
    softness = random.choice([0.0, 0.0, 0.4, 0.5, 0.8, 1.5, 3.0])
    softened: Image = gaussian_filter(image, (softness, softness, 0))
    return softened
