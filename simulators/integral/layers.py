"""The scene as flat cut-outs at several depths. x is to the right and y down, in mm from the optical axis."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from scotopic.config.integral.scene import IntegralSceneSettings
from scotopic.simulators.integral import artwork

OBJECT_DEPTHS_MM = (450.0, 530.0, 610.0)
LABELS = ("nothing", "car", "robot", "house", "wall", "grille", "board", "card", "chart")
"""What each value of the truth's `labels` stands for."""

_MAX_TEXELS = 1400


@dataclass(frozen=True)
class Layer:
    label: int
    texture: NDArray[np.float32]
    """Linear reflectance times cover, and cover, already averaged over the footprint of one pixel."""
    texel_mm: float
    centre_mm: tuple[float, float]
    depth_mm: float
    """At the centre."""
    slope: float
    """Depth gained for each mm to the right."""
    repeats: bool
    """Whether the texture tiles the whole plane."""


@lru_cache(maxsize=2)
def build_layers(scene: IntegralSceneSettings, focal_length_px: float) -> tuple[Layer, ...]:
    """Back to front. A capped lens and a flat field have none."""
    shop = _Workshop(scene.seed, focal_length_px)
    if scene.target == "chart":
        size_mm = 0.5 * scene.chart_depth_mm
        artwork.paint_confetti(shop.cut("chart", (size_mm, size_mm), scene.chart_depth_mm), 1.0)
        shop.place(repeats=True)
    if scene.target == "objects":
        _add_toys(shop, scene.seed)
        _add_extras(shop, scene)
    return tuple(sorted(shop.layers, key=lambda layer: -layer.depth_mm))


class _Workshop:
    """Hands out one sheet at a time, at a resolution that suits its depth, and mounts it once painted."""

    def __init__(self, seed: int, focal_length_px: float) -> None:
        self.layers: list[Layer] = []
        self._seed = seed
        self._focal_length_px = focal_length_px

    def cut(self, name: str, size_mm: tuple[float, float], depth_mm: float) -> artwork.Cutout:
        pixel_mm = depth_mm / self._focal_length_px
        self._supersampling = 3 if 3 * max(size_mm) / pixel_mm <= _MAX_TEXELS else 1
        self._texel_mm = min(
            max(pixel_mm / self._supersampling, max(size_mm) / _MAX_TEXELS), min(size_mm) / 4
        )
        self._label, self._depth_mm = LABELS.index(name), depth_mm
        self._sheet = artwork.Cutout(size_mm, self._texel_mm, (self._seed, self._label))
        return self._sheet

    def place(
        self,
        x_mm: float = 0,
        y_mm: float = 0,
        *,
        slope: float = 0,
        repeats: bool = False,
        grain: float = 0.13,
    ) -> None:
        texture = self._sheet.texture(grain)
        if not repeats:
            texture = np.pad(texture, ((2, 2), (2, 2), (0, 0)))
        if self._supersampling == 3:
            for axis in (0, 1):
                texture += np.roll(texture, -1, axis) + np.roll(texture, 1, axis)
                texture /= 3
        self.layers.append(
            Layer(self._label, texture, self._texel_mm, (x_mm, y_mm), self._depth_mm, slope, repeats)
        )


def _add_toys(shop: _Workshop, seed: int) -> None:
    random = np.random.default_rng(seed)
    first_hue, side = random.random(), random.choice([1, -1])
    toys = (
        ("car", artwork.paint_car, (150, 80), (-62, 48)),
        ("robot", artwork.paint_robot, (115, 170), (-5, -5)),
        ("house", artwork.paint_house, (170, 185), (100, -5)),
    )
    for index, (name, paint, (width_mm, height_mm), (x_mm, y_mm)) in enumerate(toys):
        scale = random.uniform(0.92, 1.08)
        sheet = shop.cut(name, (scale * width_mm, scale * height_mm), OBJECT_DEPTHS_MM[index])
        paint(sheet, first_hue + index / 3)
        shop.place(side * x_mm + random.uniform(-6, 6), y_mm + random.uniform(-8, 8))


def _add_extras(shop: _Workshop, scene: IntegralSceneSettings) -> None:
    # The upper corner on the car's side is the one that the toys leave free.
    side = -np.sign(shop.layers[0].centre_mm[0])
    if scene.lit_background:
        artwork.paint_confetti(shop.cut("wall", (450, 450), 900), 0.65)
        shop.place(repeats=True)
    if scene.grille:
        artwork.paint_bars(shop.cut("grille", (19, 19), 300))
        shop.place(repeats=True)
    if scene.slanted_surface:
        artwork.paint_confetti(shop.cut("board", (110, 55), 600), 1.0)
        shop.place(-side * 115, -80, slope=side * 240 / 110)
    if scene.textureless_patch:
        artwork.paint_card(shop.cut("card", (70, 40), 570))
        shop.place(-side * 130, -15, grain=0)
