"""Paints the cut-outs that the scene is built from."""

from collections.abc import Sequence
from colorsys import hsv_to_rgb

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

Colour = tuple[int, int, int]

_WHITE: Colour = (250, 250, 245)
_SLATE: Colour = (70, 70, 80)
_GLASS: Colour = (160, 215, 250)
_YELLOW: Colour = (255, 225, 90)
_GRAIN_SIZES_MM = (12.0, 4.0, 1.6, 0.4)


class Cutout:
    """A transparent sheet. Shapes are placed in hundredths of its width and height, from the top left."""

    def __init__(self, size_mm: tuple[float, float], texel_mm: float, seed: Sequence[int]) -> None:
        self._size_mm = size_mm
        self._texel_mm = texel_mm
        self._image = Image.new("RGBA", (round(size_mm[0] / texel_mm), round(size_mm[1] / texel_mm)))
        self._draw = ImageDraw.Draw(self._image)
        self.random = np.random.default_rng(seed)

    def colour(self, hue: float, value: float = 1.0) -> Colour:
        red, green, blue = hsv_to_rgb(hue % 1, self.random.uniform(0.55, 0.8), value)
        return round(255 * red), round(255 * green), round(255 * blue)

    def box(self, colour: Colour, *corners: float) -> None:
        self._draw.rectangle(self._texels(corners), colour)

    def oval(self, colour: Colour, *corners: float) -> None:
        self._draw.ellipse(self._texels(corners), colour)

    def polygon(self, colour: Colour, *points: float) -> None:
        self._draw.polygon(self._texels(points), colour)

    def texture(self, grain: float = 0.13) -> NDArray[np.float32]:
        """Linear reflectance times cover, and cover: (rows, columns, 4). `grain` mottles the paint."""
        texture = np.array(self._image, np.float32)
        texture /= 255
        shade = np.zeros(texture.shape[:2], np.float32)
        for grain_mm in _GRAIN_SIZES_MM:
            if grain_mm >= self._texel_mm:
                cells = [max(round(length_mm / grain_mm), 2) for length_mm in self._size_mm[::-1]]
                noise = Image.fromarray(self.random.standard_normal(cells, np.float32))
                shade += np.asarray(noise.resize(self._image.size, Image.Resampling.BICUBIC))
        shade = np.clip(0.8 + grain * shade, 0.1, 1) * texture[..., 3]
        texture[..., :3] = texture[..., :3] ** 2.2 * shade[..., None]
        return texture

    def _texels(self, hundredths: Sequence[float]) -> list[float]:
        return [value / 100 * self._image.size[index % 2] for index, value in enumerate(hundredths)]


def paint_car(sheet: Cutout, hue: float) -> None:
    body = sheet.colour(hue)
    sheet.polygon(body, 2, 78, 2, 46, 18, 40, 30, 4, 66, 4, 80, 40, 98, 50, 98, 78)
    sheet.polygon(_GLASS, 24, 40, 33, 11, 46, 11, 46, 40)
    sheet.polygon(_GLASS, 50, 40, 50, 11, 64, 11, 74, 40)
    for square in range(18):
        top = 48 + 6 * (square % 2)
        sheet.box(_WHITE, 6 + 4.5 * square, top, 10.5 + 4.5 * square, top + 6)
    sheet.oval(_YELLOW, 91, 52, 98, 64)
    for left in (13, 65):
        sheet.oval(_SLATE, left, 60, left + 21, 99)
        sheet.oval(_WHITE, left + 5, 69, left + 16, 90)
        sheet.oval(body, left + 8.5, 76, left + 12.5, 83)


def paint_robot(sheet: Cutout, hue: float) -> None:
    body, limbs = sheet.colour(hue), sheet.colour(hue + 0.12, 0.9)
    sheet.box(_WHITE, 48, 4, 52, 36)
    sheet.oval(sheet.colour(hue + 0.5), 44, 0.5, 56, 8)
    sheet.box(body, 28, 11, 72, 31)
    for left in (34, 54):
        sheet.oval(_WHITE, left, 14, left + 12, 22)
        sheet.oval(_SLATE, left + 4, 16.5, left + 9, 20)
        sheet.box(limbs, left - 4, 70, left + 12, 94)
        sheet.box(_WHITE, left - 7, 94, left + 13, 99)
    for tooth in range(5):
        sheet.box(_SLATE, 37 + 5.5 * tooth, 25, 40.5 + 5.5 * tooth, 28.5)
    sheet.polygon(limbs, 22, 36, 22, 46, 13, 66, 1, 63)
    sheet.polygon(limbs, 78, 47, 78, 37, 87, 17, 99, 20)
    sheet.box(body, 21, 34, 79, 71)
    sheet.box(_SLATE, 30, 40, 70, 62)
    for row, column in np.ndindex(3, 4):
        left, top = 33 + 9 * column, 42 + 6.5 * row
        sheet.oval(sheet.colour(sheet.random.random()), left, top, left + 7, top + 4.8)


def paint_house(sheet: Cutout, hue: float) -> None:
    roof = sheet.colour(hue + 0.4, 0.85)
    sheet.box(sheet.colour(hue, 0.8), 68, 6, 79, 30)
    sheet.box(_WHITE, 10, 40, 90, 99)
    for row, column in np.ndindex(12, 9):
        left, top = 6 + 10 * column - 5 * (row % 2), 40 + 4.95 * row
        brick = sheet.colour(hue, sheet.random.uniform(0.75, 1))
        sheet.box(brick, max(left, 10), top, min(max(left + 9, 10), 90), top + 4)
    sheet.polygon(roof, 1, 41, 50, 1, 99, 41)
    sheet.oval(_WHITE, 42, 18, 58, 34)
    sheet.oval(_GLASS, 44, 20, 56, 32)
    for left, top in ((18, 48), (62, 48), (18, 74)):
        sheet.box(_SLATE, left, top, left + 20, top + 17)
        for row, column in np.ndindex(2, 2):
            x, y = left + 1.5 + 9 * column, top + 1.5 + 7.5 * row
            sheet.box(_YELLOW, x, y, x + 8, y + 6.5)
    sheet.box(roof, 62, 72, 80, 99)
    sheet.oval(_YELLOW, 64, 84, 67, 87)


def paint_confetti(sheet: Cutout, value: float) -> None:
    """An opaque sheet of overlapping spots, which looks different everywhere."""
    sheet.box(sheet.colour(sheet.random.random(), 0.7 * value), 0, 0, 100, 100)
    for hue, shade, left, top, size in sheet.random.random((400, 5)):
        corner = 110 * left - 10, 110 * top - 10
        far_corner = (length + 2 + 9 * size for length in corner)
        sheet.oval(sheet.colour(hue, value * (0.4 + 0.6 * shade)), *corner, *far_corner)


def paint_bars(sheet: Cutout) -> None:
    sheet.box((190, 190, 190), 44, 0, 54, 100)
    sheet.box((190, 190, 190), 0, 44, 100, 54)


def paint_card(sheet: Cutout) -> None:
    sheet.box((200, 200, 200), 0, 0, 100, 100)
