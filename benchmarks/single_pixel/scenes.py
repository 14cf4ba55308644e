"""The scenes that the single-pixel benchmarks score. No network was trained on them, nor on any font."""

import os
from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps
from skimage import data

from scotopic.pipelines.single_pixel.preparation.prior import Floats
from scotopic.simulators.single_pixel.targets import PHOTOGRAPHS, target_image

FINE = 96
CENTRAL_VIEWS = ("hci-antinous/input_Cam040.png", "inoue-saii/2_2.png", "stanford-cards/144.lfi")

Groups = dict[str, list[Floats]]


def targets(*names: str) -> list[Floats]:
    return [target_image(name, FINE) for name in names]


def photographs() -> list[Floats]:
    """Eleven, of which three need SCOTOPIC_DATA."""
    pictures = [Image.fromarray(each) for each in (data.stereo_motorcycle()[0], data.retina(), data.brick())]
    if folder := os.environ.get("SCOTOPIC_DATA"):
        pictures += [Image.open(Path(folder, "light-field", name)) for name in CENTRAL_VIEWS]
    squares = (ImageOps.fit(each.convert("F"), (FINE, FINE), Image.Resampling.BOX) for each in pictures)
    return targets(*PHOTOGRAPHS) + [np.asarray(square) / 255 for square in squares]


def glyphs() -> Groups:
    return {"Greek": _letters("STIXGeneralBol", "ΩΨΣλξ"), "Cyrillic": _letters("DejaVuSans-Bold", "ДЯБЧЦ")}


def fine_detail() -> Groups:
    """On the pattern grid, with detail of a single pixel."""
    rng, (y, x) = np.random.default_rng(400), np.indices((32, 32))

    def points(count, ground=0.0):
        return np.where(rng.permutation(1024).reshape(32, 32) < count, 1, ground)

    groups = {
        "points": [points(1), points(5), points(20), points(12, 0.2)],
        "codes": [points(512), points(300, 0.15), np.tile(rng.integers(2, size=(32, 1)), 32)],
        "gratings": [(x + y) % 2, x % 2, y % 3 == 0, 0.5 + 0.5 * np.sin(2.3 * x - 0.9 * y)],
    }
    return {name: [scene.astype(np.float32) for scene in scenes] for name, scenes in groups.items()}


def _letters(font_name: str, characters: str) -> list[Floats]:
    font = ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts", "ttf", f"{font_name}.ttf"), 78)
    letters = []
    for character in characters:
        image = Image.new("L", (FINE, FINE))
        ImageDraw.Draw(image).text((FINE / 2, FINE / 2), character, 255, font, anchor="mm")
        letters.append(np.asarray(image, np.float32) / 255)
    return letters
