"""`sweep-denoise` against shift-and-add with twice the light, and against PEII with the same light.

Scores are of the all-in-focus image over the whole frame. The baseline is given the true depths, and the best
of its interpolations and Gaussian blurs. PEII gets our depths and its best gain, both without its draws and,
as in the paper, with them. The collages' photographs were kept apart from training, as were the
simulator's seeds from 100 up. The public light fields need SCOTOPIC_DATA.
"""

import argparse
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from collages import collage, photograph
from scipy.ndimage import distance_transform_edt, gaussian_filter, map_coordinates

from scotopic.config.integral.pipeline import MethodSettings
from scotopic.pipelines.integral.depth.disparity import estimate_disparity
from scotopic.pipelines.integral.inputs.folder import read_folder
from scotopic.pipelines.integral.preparation.views import Views
from scotopic.pipelines.integral.refocusing.gather import gather
from scotopic.pipelines.integral.scan import Scan
from scotopic.pipelines.metrics import best_gain, psnr_db, ssim
from scotopic.simulators.integral.light_field import render_light_field

PEAKS_E = (0.5, 1, 2, 4, 16, 64, 1000)
BLURS_PX = (0, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 1, 1.3, 1.7, 2.2, 3, 4)
SCENES = {
    "toys": {},
    "toys, card": {"textureless_patch": True},
    "toys, board": {"slanted_surface": True},
    "wall": {"lit_background": True},
    "wall, board": {"lit_background": True, "slanted_surface": True},
    "wall, grille": {"lit_background": True, "grille": True},
}
COLLAGES = (
    ("astronaut", "coffee", "brick", "chelsea"),
    ("coffee", "page", "chelsea", "astronaut"),
    ("chelsea", "gravel", "motorcycle"),
    ("motorcycle", "chelsea", "page", "coffee"),
    ("brick", "astronaut", "coffee", "hubble_deep_field"),
    ("gravel", "motorcycle", "astronaut"),
    ("hubble_deep_field", "coffee", "astronaut", "brick"),
)
"""The background first."""
BASELINE, OURS = "shift-and-add, true depths, best blur", "sweep-denoise"
PEII, SAMPLED_PEII = "PEII, noise-free", "PEII, sampled"
METHODS = {
    SAMPLED_PEII: MethodSettings(method="ppci", sampled=True),
    PEII: MethodSettings(method="ppci"),
    OURS: MethodSettings(),
}


@dataclass(frozen=True)
class Scene:
    name: str
    seed: int
    clean: np.ndarray
    """(5, 5, H, W, 3), with white at 1."""
    disparity_px: np.ndarray

    @property
    def truth(self) -> np.ndarray:
        return self.clean[2, 2]

    def photograph(self, peak_e: float) -> Views:
        return photograph(self.clean, peak_e, self.seed)

    def baseline(self, views: Views) -> np.ndarray:
        rounded = np.empty((1, 3, views.height, views.width), np.float32)
        gather(views, [self.disparity_px], rounded)
        best = (-np.inf, self.truth)
        for merged in (rounded[0], self._bilinear(views)):
            last = -np.inf
            for blur in BLURS_PX:
                image = np.moveaxis(gaussian_filter(merged, (0, blur, blur)), 0, 2)
                if (score := psnr_db(image, self.truth)) < last - 0.01:
                    break
                best, last = max(best, (score, image), key=lambda pair: pair[0]), score
        return best[1]

    def _bilinear(self, views: Views) -> np.ndarray:
        total, overlap = np.zeros(views.samples.shape[1:]), np.zeros(views.shape[:2])
        for view, offset in zip(views.samples, views.offsets, strict=True):
            places = np.indices(overlap.shape) - self.disparity_px * offset[:, None, None]
            total += [map_coordinates(channel, places, order=1) for channel in view]
            overlap += ((places >= 0) & (places <= np.subtract(overlap.shape, 1)[:, None, None])).all(axis=0)
        return total / overlap

    def methods(self, views: Views) -> dict[str, np.ndarray]:
        scan = Scan(views)
        images = {
            name: scan.reconstruct(method, [1.0])["all_in_focus"].data for name, method in METHODS.items()
        }
        return images | {
            name: images[name] * best_gain(images[name], self.truth) for name in (SAMPLED_PEII, PEII)
        }


def simulated(seed: int, name: str) -> Scene:
    field = render_light_field(seed=seed, peak_electrons=1.0, **SCENES[name])
    disparity = field.truth["disparity_px"].data
    nearest = distance_transform_edt(np.isnan(disparity), return_distances=False, return_indices=True)
    return Scene(name, seed, field.clean, disparity[tuple(nearest)])


def public(folder: Path) -> Scene:
    """The central 5 x 5 views. Their depths in full light stand in for the true ones."""
    views, layout = read_folder(folder)
    grid = np.lexsort(views.offsets.T[::-1]).reshape(layout.grid)
    margin = (len(grid) - 5) // 2
    clean = np.moveaxis(views.samples[grid[margin : margin + 5, margin : margin + 5]], 2, 4)
    clean = clean / np.quantile(clean[2, 2], 0.999)
    return Scene(folder.name, 100, clean, estimate_disparity(Views.from_array(clean)).disparity_px)


def report_targets(scene: Scene) -> dict[str, np.ndarray]:
    dark = scene.photograph(2)
    images = {BASELINE: scene.baseline(scene.photograph(4)), **scene.methods(dark)}
    bar, ours = (psnr_db(images[name], scene.truth) for name in (BASELINE, OURS))
    *peii_ssims, our_ssim = (ssim(images[name], scene.truth) for name in METHODS)
    ratios = " | ".join(f"{score:.3f} | {our_ssim / score:.2f}" for score in peii_ssims)
    print(f"| {scene.name} | {bar:.2f} | {ours:.2f} | {ours - bar:+.2f} | {our_ssim:.3f} | {ratios} |")
    return {"one view": np.moveaxis(dark.values(12), 0, 2), **images, "truth": scene.truth}


def light_curve(scene: Scene) -> dict[str, list[float]]:
    curves: dict[str, list[float]] = {name: [] for name in (BASELINE, *METHODS)}
    for peak_e in PEAKS_E:
        views = scene.photograph(peak_e)
        for name, image in {BASELINE: scene.baseline(views), **scene.methods(views)}.items():
            curves[name].append(psnr_db(image, scene.truth))
    for name, curve in curves.items():
        print(f"| {scene.name}: {name} | {' | '.join(f'{score:.1f}' for score in curve)} |")
    return curves


def draw(
    folder: Path, pictures: list[dict[str, np.ndarray]], curves: dict[str, dict[str, list[float]]]
) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10.5, 2.3 * len(pictures)), layout="constrained")
    titles = {
        "one view": "one view, 2 e",
        BASELINE: "shift-and-add, 4 e",
        SAMPLED_PEII: "PEII, 2 e",
        OURS: "sweep-denoise, 2 e",
        "truth": "truth",
    }
    for panels, images in zip(figure.subplots(len(pictures), len(titles)), pictures, strict=True):
        for panel, (name, title) in zip(panels, titles.items(), strict=True):
            panel.imshow(np.clip(images[name][90:290, 160:360], 0, 1) ** (1 / 2.2))
            panel.set(title=title, xticks=[], yticks=[])
    figure.savefig(folder / "integral-methods.jpg", dpi=100, pil_kwargs={"quality": 85, "subsampling": 0})
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    for panel, (scene, scores) in zip(figure.subplots(1, 2, sharey=True), curves.items(), strict=True):
        for name in (OURS, BASELINE, SAMPLED_PEII):
            panel.semilogx(PEAKS_E, scores[name], "o-", label=name)
        panel.set(title=scene, xlabel="peak electrons in a view", ylabel="PSNR, dB")
        panel.grid(alpha=0.3)
    figure.legend(handles=figure.axes[0].lines, loc="outside lower center", ncols=3)
    figure.savefig(folder / "integral-light.png", dpi=80)


def main(figures: Path | None = None) -> None:
    print("Targets: a margin of 0 dB or more, and twice the SSIM")
    print(
        "| scene | baseline at 4 e, dB | ours at 2 e, dB | margin | our SSIM "
        "| sampled PEII's | ratio | noise-free PEII's | ratio |"
    )
    scenes = [Scene(names[0], seed, *collage(names, seed)) for seed, names in enumerate(COLLAGES, 110)]
    scenes += [simulated(seed, name) for seed, name in enumerate(SCENES, 100)]
    pictures = {scene.name: report_targets(scene) for scene in scenes}
    if "SCOTOPIC_DATA" in os.environ:
        for name in ("hci-antinous", "inoue-saii", "stanford-cards"):
            report_targets(public(Path(os.environ["SCOTOPIC_DATA"], "light-field", name)))
    print(f"\n| PSNR at equal light, dB | {' | '.join(f'{peak:g} e' for peak in PEAKS_E)} |")
    curves = {scene.name: light_curve(scene) for scene in scenes if scene.name in ("toys", "astronaut")}
    if figures:
        draw(figures, [pictures[name] for name in ("toys", "astronaut", "gravel")], curves)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--figures", type=Path, help="write the manual's two pictures into this folder")
    main(**vars(parser.parse_args()))
