"""Errors of `disparity_px`, how far depths spread past outlines, and whether `confidence` is right.

The constants were fitted on other seeds, but these scenes were scored during the design. The
public light fields need SCOTOPIC_DATA.
"""

import argparse
import os
from collections.abc import Iterator
from pathlib import Path

import imageio.v3 as iio
import numpy as np
from collages import collage, photograph
from scipy.ndimage import distance_transform_edt

from scotopic.pipelines.integral.depth.disparity import estimate_disparity
from scotopic.pipelines.integral.inputs.folder import read_folder
from scotopic.pipelines.integral.preparation.views import Views
from scotopic.simulators.integral.light_field import render_light_field

LAYERS = (
    ("astronaut", "coffee", "chelsea"),
    ("coffee", "brick", "astronaut"),
    ("chelsea", "gravel", "motorcycle"),
    ("motorcycle", "chelsea", "coffee"),
    ("brick", "astronaut", "page"),
    ("gravel", "motorcycle", "astronaut"),
)
"""The background first."""
WRONG_PX = 0.3
Case = tuple[str, Views, np.ndarray]
"""The kind of scene, its views and its true disparities, which are NaN where there is nothing to measure."""


def cases() -> Iterator[Case]:
    for seed, names in enumerate(LAYERS, 300):
        clean, truth = collage(names, seed)
        for peak_e in (2, 20, 500):
            yield f"three layers, {peak_e} e", photograph(clean, peak_e, seed), truth
    for seed, names in enumerate(LAYERS[:3], 310):
        clean, truth = collage(names, seed, gloss=0.6)
        yield "glossy layers, 500 e", photograph(clean, 500, seed), truth
    for seed in (320, 321):
        field = render_light_field(seed=seed, peak_electrons=1.0)
        for peak_e in (2, 20, 500):
            yield (
                f"toys in the dark, {peak_e} e",
                photograph(field.clean, peak_e, seed),
                field.truth["disparity_px"].data,
            )


def spread_px(found: np.ndarray, truth: np.ndarray) -> float:
    """The width of the band past the outlines that has the nearer surface's disparity.

    It is the band's area within 16 pixels over the outlines' length.
    """
    truth = np.nan_to_num(truth, nan=-99)
    area = length = 0
    levels = np.unique(truth.round(1))
    for level in levels[1:][np.diff(levels) > 0.5]:
        distance, nearest = distance_transform_edt(truth < level - 0.25, return_indices=True)
        area += np.sum((distance > 0) & (distance <= 16) & (np.abs(found - truth[tuple(nearest)]) < WRONG_PX))
        length += np.sum(distance == 1)
    return area / max(length, 1)


def report_public(folder: Path) -> None:
    in_view_2 = iio.imread(folder / "cones/disp2.pgm") / 16
    truth = np.zeros_like(in_view_2)
    rows, columns = np.nonzero(in_view_2)
    moved = np.rint(columns - 2 * in_view_2[rows, columns]).astype(int)
    np.maximum.at(truth, (rows[moved >= 0], moved[moved >= 0]), in_view_2[rows, columns][moved >= 0])
    views = Views.from_array(
        np.stack([iio.imread(folder / f"cones/im{view}.ppm") for view in range(9)])[None]
    )
    errors = np.abs(estimate_disparity(views).disparity_px - truth)[truth > 0]
    print(f"cones: {np.mean(errors > 0.5):.2%} over 0.5 px off, RMSE {np.sqrt(np.mean(errors**2)):.2f} px")
    floats = np.frombuffer((folder / "hci-antinous/gt_disp_lowres.pfm").read_bytes()[-4 * 512**2 :], "<f4")
    found = estimate_disparity(read_folder(folder / "hci-antinous")[0]).disparity_px
    errors = np.abs(found - floats.reshape(512, 512)[::-1])[15:-15, 15:-15]
    print(f"antinous: {np.mean(errors > 0.3):.2%} over 0.3 px off, RMSE {np.sqrt(np.mean(errors**2)):.2f} px")


def draw(path: Path, shown: dict[str, tuple[np.ndarray, ...]]) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10.5, 1.95 * len(shown)), layout="constrained")
    for panels, (kind, (view, truth, *maps)) in zip(
        figure.subplots(len(shown), 4), shown.items(), strict=True
    ):
        span = {"cmap": "turbo", "vmin": np.nanmin(truth) - 0.5, "vmax": np.nanmax(truth) + 0.5}
        pictures = (np.moveaxis(view, 0, 2).clip(0, 1) ** (1 / 2.2), truth, *maps)
        styles = {
            kind: {},
            "truth": span,
            "disparity_px": span,
            "confidence": {"cmap": "gray", "vmin": 0, "vmax": 1},
        }
        for panel, picture, (title, style) in zip(panels, pictures, styles.items(), strict=True):
            panel.imshow(picture, **style)
            panel.set(title=title, xticks=[], yticks=[])
    figure.savefig(path, dpi=100, pil_kwargs={"quality": 85})


def main(figures: Path | None = None) -> None:
    scores: dict[str, list[tuple[float, ...]]] = {}
    shown, stated, right = {}, [], []
    for kind, views, truth in cases():
        found = estimate_disparity(views)
        good, known, sure = (
            np.abs(found.disparity_px - truth) <= WRONG_PX,
            np.isfinite(truth),
            found.confidence > 0.5,
        )
        spread = spread_px(np.where(sure, found.disparity_px, np.nan), truth)
        scores.setdefault(kind, []).append(
            (1 - good[known].mean(), sure[known].mean(), 1 - good[sure].mean(), spread)
        )
        shown.setdefault(
            kind, (views.values(views.central).copy(), truth, found.disparity_px, found.confidence)
        )
        stated.append(found.confidence.ravel())
        right.append(good.ravel())
    print("| scenes | wrong | each scene | sure | wrong among the sure | spread, px | worst scene's |")
    for kind, rows in scores.items():
        wrong, sure, misled, spread = np.transpose(rows)
        print(
            f"| {kind} | {wrong.mean():.1%} | {' '.join(f'{100 * one:.1f}' for one in wrong)} "
            f"| {sure.mean():.0%} | {misled.mean():.1%} | {spread.mean():.1f} | {spread.max():.1f} |"
        )
    confidence, good = np.concatenate(stated), np.concatenate(right)
    for low, high in ((0, 0.5), (0.5, 0.8), (0.8, 0.95), (0.95, 1)):
        among = (confidence > low) & (confidence <= high)
        print(f"{low} to {high}: {confidence[among].mean():.1%} confidence, {good[among].mean():.1%} right")
    if "SCOTOPIC_DATA" in os.environ:
        report_public(Path(os.environ["SCOTOPIC_DATA"], "light-field"))
    if figures:
        kinds = ("three layers, 2 e", "glossy layers, 500 e", "toys in the dark, 20 e")
        draw(figures / "integral-depth.jpg", {kind: shown[kind] for kind in kinds})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--figures", type=Path, help="write the manual's picture into this folder")
    main(**vars(parser.parse_args()))
