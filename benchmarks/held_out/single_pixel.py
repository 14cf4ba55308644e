"""Held-out single-pixel quality: python single_pixel.py [SEED]

The photographs are random square crops of the four Middlebury views and of scikit-image's page, text, coins,
moon, cell and clock. The charts are points, codes and gratings on a dim ground. Readings come from 0/1 masks,
with white noise that is a stated share of their spread.
"""

import os
import sys
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage
from skimage import data, transform

from scotopic.config.single_pixel.patterns import PatternSet
from scotopic.pipelines.single_pixel.methods import Reconstructor

# Patterns, pixels a side, exposures and the readings' signal-to-noise ratio in dB.
BENCHES = [
    ("hadamard-radial", 32, 150, 30),
    ("hadamard-radial", 32, 512, 20),
    ("hadamard-radial", 32, 1024, 25),
    ("hadamard-cake-cutting", 64, 1024, 30),
    ("random", 32, 400, 30),
]
CHART_PX = 32
rng = np.random.default_rng(int(sys.argv[1]) if len(sys.argv) > 1 else 0)


def photographs(side_px):
    views = sorted((Path(os.environ["SCOTOPIC_DATA"]) / "lidar" / "middlebury").glob("*/view1.png"))
    if not views:
        sys.exit("SCOTOPIC_DATA has no lidar/middlebury views")
    pictures = [np.asarray(Image.open(view).convert("L")) for view in views]
    for picture in [
        *pictures,
        data.page(),
        data.text(),
        data.coins(),
        data.moon(),
        data.cell(),
        data.clock(),
    ]:
        crop_px = int(min(picture.shape) * rng.uniform(0.5, 1))
        top, left = rng.integers(np.array(picture.shape) - crop_px + 1)
        crop = picture[top : top + crop_px, left : left + crop_px].astype(float)
        scene = transform.resize_local_mean(crop, (side_px, side_px))
        yield scene / scene.max()


def charts():
    """Each chart's kind, its bright pixels, and the dark pixels that they are compared with."""
    y, x = np.mgrid[:CHART_PX, :CHART_PX]
    for count in (1, 5, 25):
        points = np.isin(y * CHART_PX + x, rng.choice(CHART_PX**2, count, replace=False))
        yield "points", points, ndimage.maximum_filter(points, 3) & ~points
    inside = (np.minimum(y, x) >= 3) & (np.maximum(y, x) < CHART_PX - 3)
    cells = rng.random(y.shape) < 0.5
    for code in (cells, cells[(y + 1) // 2, (x + 1) // 2], cells[0][x]):
        yield "codes", code & inside, ~code & inside
    for bars in (x % 2 == 0, y % 3 == 0, (x + y) % 2 == 0, (x * 0.9 + y * 0.4) % 4.5 < 2.25):
        yield "gratings", bars & inside, ~bars & inside


def read(masks, scene, snr_db):
    readings = masks.reshape(len(masks), -1) @ scene.ravel()
    # The first Hadamard mask is all on, and would swamp the spread of the others.
    return readings + rng.normal(0, readings[1:].std() * 10 ** (-snr_db / 20), len(readings))


def on_grid(outputs, side_px):
    image = outputs["image"].data
    return image.reshape(side_px, len(image) // side_px, side_px, -1).mean(axis=(1, 3))


def psnr_db(outputs, scene):
    return -10 * np.log10(np.mean((on_grid(outputs, len(scene)) - scene) ** 2))


def refused(outputs):
    return bool(outputs["image"].meta.get("unexplained"))


def report(label, figure, target, met):
    print(f"{label}: {figure}; target {target}: {'met' if met else 'MISSED'}", flush=True)


def on_photographs():
    gains_db, refusals = {}, {"inverted": [], "one-step-late": [], "sound": []}
    for name, side_px, count, snr_db in BENCHES:
        patterns = PatternSet.named(name, size=side_px, count=count)
        default, tv, masks = Reconstructor(patterns), Reconstructor(patterns, method="tv"), patterns.masks()
        gains = gains_db[f"{count} {name} of {side_px} x {side_px} at {snr_db} dB"] = []
        for scene in photographs(side_px):
            readings = read(masks, scene, snr_db)
            outputs = default(readings)
            gains.append(psnr_db(outputs, scene) - psnr_db(tv(readings), scene))
            refusals["sound"].append(refused(outputs))
            # An inverting amplifier with an offset, and a looping sweep that is read one step late.
            refusals["inverted"].append(refused(default(1.1 * readings.max() - readings)))
            refusals["one-step-late"].append(refused(default(np.roll(readings, 1))))
    mean_db = np.mean(list(gains_db.values()))
    report("Mean gain over tv on photographs", f"{mean_db:+.2f} dB", "at least +0.5 dB", mean_db >= 0.5)
    for bench, gains in gains_db.items():
        print(f"  {bench}: {np.mean(gains):+.2f} dB, worst {min(gains):+.2f}")
    for fault, each in refusals.items():
        percent, target = 100 * np.mean(each), 0 if fault == "sound" else 100
        report(f"Refused of {len(each)} {fault} sweeps", f"{percent:.0f} %", f"{target} %", percent == target)


def on_charts():
    patterns = PatternSet.named("hadamard", size=CHART_PX)
    default, masks, kept_percent = Reconstructor(patterns), patterns.masks(), {}
    for kind, bright, dark in charts():
        for noise, snr_db in (("clean", np.inf), ("at 30 dB", 30)):
            image = on_grid(default(read(masks, 0.1 + 0.8 * bright, snr_db)), CHART_PX)
            contrast = image[bright].mean() - image[dark].mean()
            kept_percent.setdefault(f"{kind}, {noise}", []).append(100 * contrast / 0.8)
    for case, each in kept_percent.items():
        report(f"Least contrast kept of {case}", f"{min(each):.1f} %", "at least 90 %", min(each) >= 90)


if __name__ == "__main__":
    on_photographs()
    on_charts()
