"""The default method against TV on photographs, glyphs and fine detail.

Give a folder as the argument to draw the documentation's two pictures there.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image
from scenes import fine_detail, glyphs, photographs
from trials import Trial, scores

from scotopic.pipelines.metrics import psnr_db
from scotopic.pipelines.single_pixel.preparation.forward import as_patterns_see

SETS = (("hadamard-radial", 150), ("hadamard-zigzag", 307), ("random", 300), ("hadamard", 1024))
SNRS_DB = (15, 25, 40)
WATERS = ((0.0, 15.0), (0.0, 25.0), (1.0, 15.0))
EXPOSURES = (50, 100, 150, 300, 500)


def print_photographs() -> None:
    scenes = [as_patterns_see(scene, (32, 32)) for scene in photographs()]
    print(f"{len(scenes)} photographs at 32x32, at {SNRS_DB} dB")
    print("The mean (median) gain over tv, with a target of 0.5 / the mean gain over tuned TV")
    for name, count in SETS:
        cells = []
        for snr_db in SNRS_DB:
            trial = Trial(name, count, 0.0, snr_db)
            ours, tv, tuned = (
                scores(trial.images(m, scenes), scenes) for m in ("unrolled", "tv", "tuned tv")
            )
            gains = (ours - tv).mean(axis=1)
            cells.append(f"{gains.mean():+.2f} ({np.median(gains):+.2f}) / {(ours - tuned).mean():+.2f}")
        print(f"| {count} {name} | {' | '.join(cells)} |", flush=True)


def print_glyphs() -> None:
    print("\nGlyphs at 96x96: tuned TV from 300 random, and the gains from 300 random and from 150 ordered")
    for blur_px, snr_db in WATERS:
        trial = Trial(blur_px=blur_px, snr_db=snr_db)
        for group, scenes in glyphs().items():
            baseline = scores(trial.images("tuned tv", scenes), scenes).mean()
            gains = (
                f"{scores(each.images('unrolled', scenes), scenes).mean() - baseline:+.1f}"
                for each in (trial, replace(trial, patterns="hadamard-radial", count=150))
            )
            print(f"| {snr_db:g} dB, blur {blur_px:g} | {group} | {baseline:.1f} | {' | '.join(gains)} |")


def contrast(image, scene) -> float:
    """The slope of the image against the scene."""
    return np.polyfit(scene.ravel(), image.ravel(), 1)[0]


def print_fine_detail() -> None:
    print(f"\nThe least contrast kept of any scene at {SNRS_DB} dB (target 90%): unrolled / tv")
    for name, count in (("hadamard", 1024), ("random", 1500)):
        for group, scenes in fine_detail().items():
            cells = []
            for trial in (Trial(name, count, 0.0, snr_db) for snr_db in SNRS_DB):
                ours, tv = (scores(trial.images(m, scenes), scenes, contrast) for m in ("unrolled", "tv"))
                cells.append(f"{ours.min():.0%} / {tv.min():.0%}")
            print(f"| {count} {name} | {group} | {' | '.join(cells)} |", flush=True)


def draw_curve(path: Path) -> None:
    figure = Figure(figsize=(8, 3.2), layout="constrained")
    groups = {"photographs": photographs()[:5], "letters": glyphs()["Cyrillic"]}
    for axes, (group, scenes) in zip(figure.subplots(1, 2), groups.items(), strict=True):
        for method, line in (("unrolled", "o-"), ("tv", ".--")):
            for patterns, colour in (("hadamard-radial", "C0"), ("random", "C1")):
                trials = (Trial(patterns, count, 0.0, 15.0) for count in EXPOSURES)
                means = [scores(each.images(method, scenes), scenes).mean() for each in trials]
                axes.semilogx(EXPOSURES, means, line, color=colour, label=f"{method}, {patterns}")
        axes.set(title=group, xlabel="exposures, at 15 dB each")
        axes.set_xticks(EXPOSURES, map(str, EXPOSURES))
        axes.minorticks_off()
        axes.grid(alpha=0.3)
    figure.axes[0].set_ylabel("PSNR at 96x96 (dB)")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    save_small(figure, path)


def draw_pictures(path: Path) -> None:
    turbid, clear = Trial(), Trial("hadamard-zigzag", 307, 0.0, 25.0)
    full, fine = Trial("hadamard", 1024, 0.0, 25.0), fine_detail()
    cases = [(turbid, glyphs()["Cyrillic"][1]), (clear, glyphs()["Greek"][0]), (clear, photographs()[0])]
    cases += [(full, fine["points"][3]), (full, fine["codes"][0]), (full, fine["gratings"][3])]
    figure = Figure(figsize=(9, 5.2), layout="constrained")
    grid = figure.subplots(3, len(cases), subplot_kw={"xticks": [], "yticks": []})
    for column, (trial, scene) in zip(grid.T, cases, strict=True):
        images = [scene, *(trial.images(method, [scene])[0, 0] for method in ("tv", "unrolled"))]
        titles = [
            f"{trial.count} {trial.patterns.split('-')[-1]}\nblur {trial.blur_px:g}, {trial.snr_db:g} dB"
        ]
        titles += [f"{psnr_db(image, scene):.1f} dB" for image in images[1:]]
        for axes, image, title in zip(column, images, titles, strict=True):
            axes.imshow(image, cmap="gray", vmin=0, vmax=1)
            axes.set_title(title, fontsize=9)
    for axes, label in zip(grid[:, 0], ("truth", "tv", "unrolled"), strict=True):
        axes.set_ylabel(label)
    save_small(figure, path)


def save_small(figure: Figure, path: Path) -> None:
    figure.savefig(path, dpi=85)
    with Image.open(path) as image:
        image.convert("RGB").quantize(64, Image.Quantize.MAXCOVERAGE).save(path, optimize=True)


def main(picture_folder: Path | None = None) -> None:
    print_photographs()
    print_glyphs()
    print_fine_detail()
    if picture_folder:
        draw_curve(picture_folder / "single-pixel-light.png")
        draw_pictures(picture_folder / "single-pixel-methods.png")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:2]))
