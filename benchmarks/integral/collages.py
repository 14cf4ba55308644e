"""Light fields of slanted, overlapping cut-outs from scikit-image's photographs."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import affine_transform, uniform_filter
from skimage import color, data, transform

SHAPE = (344, 516)
_MARGIN_PX = 24
_FINE = 3
"""Texels along the side of a pixel."""
_CENTRE = (np.array(SHAPE) - 1) / 2


def collage(photographs: Sequence[str], seed: int) -> tuple[np.ndarray, np.ndarray]:
    """5 x 5 noise-free views with white at 1, and the central one's disparities.

    The first photograph fills the background. Each of the others is an oval, a box or a fence in front of it.
    """
    random = np.random.default_rng(seed)
    views, disparity = np.zeros((5, 5, *SHAPE, 3), np.float32), np.zeros(SHAPE)
    places = np.moveaxis(np.indices(SHAPE), 0, 2)
    level_px = random.uniform(-1, 2)
    for index, name in enumerate(photographs):
        size = np.add(SHAPE, 2 * _MARGIN_PX) if index == 0 else random.integers(130, 240, 2)
        centre = _CENTRE * (1 + (index > 0) * random.uniform(-0.7, 0.7, 2))
        texture = _cut_out(
            name, size, random.choice(["oval", "oval", "box", "fence"]) if index else "box", random
        )
        slope = random.uniform(-0.5, 0.5, 2) / size
        for row, column in np.ndindex(5, 5):
            step = np.array([row - 2, column - 2])
            # A point p from the cut-out's centre is seen at centre + p - (level + slope . p) step.
            back = _FINE * np.linalg.inv(np.eye(2) - np.outer(step, slope))
            offset = back @ (level_px * step - centre) + (_FINE * size - 1) / 2
            *paint, cover = (affine_transform(part, back, offset, SHAPE, order=1) for part in texture)
            views[row, column] = views[row, column] * (1 - cover[..., None]) + np.dstack(paint)
            if not step.any():
                disparity = np.where(cover > 0.5, level_px + (places - centre) @ slope, disparity)
        level_px += random.uniform(1, 1.6)
    return views.clip(0) / np.quantile(views[2, 2], 0.999), disparity


def _cut_out(name: str, size: np.ndarray, outline: str, random: np.random.Generator) -> np.ndarray:
    """Linear colours times cover, and cover, averaged over a pixel's footprint: (4, rows, columns)."""
    picture = data.stereo_motorcycle()[0] if name == "motorcycle" else getattr(data, name)()
    if picture.ndim == 2:
        picture = color.gray2rgb(picture) * random.uniform(0.7, 1, 3)
    rows, columns = (size * np.min(picture.shape[:2] / size)).astype(int)
    light = (picture[:rows, :columns] / 255).astype(np.float32) ** 2.2
    light = transform.resize(light, _FINE * size, order=3)
    y, x = np.meshgrid(*(np.linspace(-1.03, 1.03, _FINE * length) for length in size), indexing="ij")
    cover = np.hypot(y, x) < 1 if outline == "oval" else np.maximum(abs(y), abs(x)) < 1
    if outline == "fence":
        cover &= (3 * x + 0.4 * y) % 1 < 0.4
    texture = np.stack([*np.moveaxis(light, 2, 0) * cover, cover], dtype=np.float32)
    return uniform_filter(texture, (1, _FINE, _FINE))
