"""Held-out integral-imaging quality: python integral.py [SEED]

Each scene is 5 x 5 colour views of three flat layers with photographs on them: a backdrop, a signboard on a
post, and a cut-out horse or a mug in front. One backdrop is nearly plain. Views are drawn five times finer
than the pixels, so disparities are exact fifths of a pixel and outlines cover pixels in part.

The script runs the `scotopic` command on the PATH. Two targets are relative to the first release, so run it
on both with the same seed.
"""

import os
import subprocess
import sys
import tempfile
from itertools import product
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage
from skimage import data

SIDE_PX, FINE, MARGIN_PX = 160, 5, 10
CANVAS = (SIDE_PX + 2 * MARGIN_PX) * FINE
PEAKS_E, READ_NOISE_E = (2, 1000), 1.5
SCORED = np.s_[MARGIN_PX:-MARGIN_PX, MARGIN_PX:-MARGIN_PX]  # Not every view sees the border.
rng = np.random.default_rng(int(sys.argv[1]) if len(sys.argv) > 1 else 0)


def texture(picture):
    """A random square crop, in linear light."""
    crop_px = int(min(picture.shape[:2]) * rng.uniform(0.7, 1))
    top, left = rng.integers(np.array(picture.shape[:2]) - crop_px + 1)
    crop = Image.fromarray(picture[top : top + crop_px, left : left + crop_px]).convert("RGB")
    return (np.asarray(crop.resize((CANVAS, CANVAS), Image.Resampling.BICUBIC), np.float32) / 255) ** 2.2


def scenes():
    """Each scene's layers, far to near, as (disparity in fine pixels, outline, texture)."""
    folder = Path(os.environ["SCOTOPIC_DATA"]) / "lidar" / "middlebury"
    names = ("Art", "Books", "Dolls", "Reindeer")
    art, books, dolls, deer = (np.asarray(Image.open(folder / name / "view1.png")) for name in names)
    pictures = [
        (books, deer, dolls),
        (data.moon(), dolls, art),
        (art, data.coins(), books),
        (dolls, books, deer),
    ]
    horse = ~data.horse()
    for index, three in enumerate(pictures):
        y, x = np.mgrid[:CANVAS, :CANVAS] / CANVAS + rng.uniform(-0.04, 0.04, (2, 1, 1))
        x = x + rng.uniform(-0.15, 0.15) * (y - 0.5)  # Nothing stands quite upright.
        sign = (abs(y - 0.36) < 0.19) & (abs(x - 0.4) < 0.24) | (y > 0.4) & (abs(x - 0.28) < 0.04)
        if index % 2:
            front = ndimage.map_coordinates(horse, [(y - 0.38) * 640, (x - 0.28) * 640], order=0)
        else:
            handle = abs(np.hypot(y - 0.65, x - 0.72) - 0.11) < 0.03
            front = handle | (abs(y - 0.65) < 0.2) & (abs(x - 0.57) < 0.15)
        steps = rng.integers([-6, 6, 6], [2, 11, 11]).cumsum()
        steps += steps % FINE == 0  # Whole disparities need no interpolation, and would flatter.
        yield list(zip(steps, [np.ones_like(sign), sign, front], map(texture, three), strict=True))


def render(layers, row, column):
    """The view `row` and `column` steps from the centre, and the layer at the middle of each pixel."""
    picture, owner = np.zeros((SIDE_PX * FINE, SIDE_PX * FINE, 3), np.float32), 0
    for index, (step, outline, colours) in enumerate(layers):
        top, left = MARGIN_PX * FINE + step * row, MARGIN_PX * FINE + step * column
        window = np.s_[top : top + SIDE_PX * FINE, left : left + SIDE_PX * FINE]
        np.copyto(picture, colours[window], where=outline[window][..., None])
        owner = np.where(outline[window][FINE // 2 :: FINE, FINE // 2 :: FINE], index, owner)
    return picture.reshape(SIDE_PX, FINE, SIDE_PX, FINE, 3).mean(axis=1).mean(axis=2), owner


def reconstruct(views_e):
    with tempfile.TemporaryDirectory() as folder:
        source, result = Path(folder) / "views.npy", Path(folder) / "result.npz"
        np.save(source, views_e.astype(np.float32))
        command = ["scotopic", "reconstruct", "integral", source, "-o", result]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        with np.load(result) as outputs:
            return [outputs[name][SCORED] for name in ("disparity_px", "confidence", "all_in_focus")]


def spread_px(disparity_px, confidence, owner, layers_px):
    """How far out from an outline its layer still claims a twentieth of what lies behind, with confidence."""
    furthest_px = 0
    for layer in (1, 2):
        distance_px = np.ceil(ndimage.distance_transform_edt(owner != layer))
        claimed = (confidence >= 0.5) & (abs(disparity_px - layers_px[layer]) <= 0.3)
        reach_px = 0
        while (ring := (distance_px == reach_px + 1) & (owner < layer)).any() and claimed[ring].mean() > 0.05:
            reach_px += 1
        furthest_px = max(furthest_px, reach_px)
    return furthest_px


def score(layers):
    """For each light level: the % of wrong disparities, the spread in px and the PSNR in dB."""
    views = np.array([render(layers, row, column)[0] for row, column in product(range(-2, 3), repeat=2)])
    views = views.reshape(5, 5, SIDE_PX, SIDE_PX, 3) / views.max()
    owner, layers_px = render(layers, 0, 0)[1][SCORED], np.array([layer[0] / FINE for layer in layers])
    for peak_e in PEAKS_E:
        views_e = rng.poisson(peak_e * views) + rng.normal(0, READ_NOISE_E, views.shape)
        disparity_px, confidence, image_e = reconstruct(views_e)
        wrong_percent = 100 * np.mean(~(abs(disparity_px - layers_px[owner]) <= 0.3))
        psnr_db = -10 * np.log10(np.mean((image_e / peak_e - views[2, 2][SCORED]) ** 2))
        yield wrong_percent, spread_px(disparity_px, confidence, owner, layers_px), psnr_db


if __name__ == "__main__":
    figures = np.array([list(score(layers)) for layers in scenes()])
    for peak_e, (wrong_percent, spreads_px, psnrs_db) in zip(
        PEAKS_E, figures.transpose(1, 2, 0), strict=True
    ):
        target = "half of the first release's" if peak_e == 2 else "none"
        print(f"{peak_e} e, disparities over 0.3 px off: {wrong_percent.mean():.2f} %; target {target}")
        verdict = "met" if spreads_px.max() <= 3 else "MISSED"
        print(f"{peak_e} e, widest spread past an outline: {spreads_px.max():.0f} px; target 3 px: {verdict}")
        print(f"{peak_e} e, all-in-focus PSNR: {psnrs_db.mean():.2f} dB; target at least the first release's")
        print(f"  by scene: {wrong_percent.round(1)} %, {spreads_px} px, {psnrs_db.round(2)} dB")
