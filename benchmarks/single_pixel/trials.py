"""The sweeps and the scoring that the single-pixel benchmarks share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from scotopic.config.single_pixel.patterns import PatternSet
from scotopic.config.single_pixel.pipeline import SinglePixelPipelineSettings
from scotopic.pipelines.metrics import psnr_db
from scotopic.pipelines.single_pixel.methods.reconstructor import Reconstructor
from scotopic.pipelines.single_pixel.methods.tv import solve_tv
from scotopic.pipelines.single_pixel.preparation.forward import as_patterns_see, bicubic, noisy_readings
from scotopic.pipelines.single_pixel.preparation.prior import Floats
from scotopic.pipelines.single_pixel.preparation.sweep import analyse_sweep, factorise
from scotopic.pipelines.single_pixel.training.recipe import Recipe, train

SIZE = 32
SEEDS = range(400, 405)
TV_WEIGHTS = (0.0005, 0.002, 0.005, 0.01, 0.02, 0.04, 0.08, 0.16)
FINE_TUNING_STEPS = 300


@dataclass(frozen=True)
class Trial:
    """Patterns and water. Each pattern is one exposure, and the detector's noise is the same for all sets."""

    patterns: str = "random"
    count: int = 300
    blur_px: float = 1.0
    snr_db: float = 15.0

    def readings(self, scene: Floats) -> list[Floats]:
        _, masks, _ = prepared(self.patterns, self.count)
        seen = as_patterns_see(scene, (SIZE, SIZE), self.blur_px)
        return [noisy_readings(masks, seen, self.snr_db, np.random.default_rng(seed)) for seed in SEEDS]

    def images(self, method: str, scenes: Sequence[Floats]) -> Floats:
        """(scene, seed, ...) on the scenes' own grid, from a method with its defaults or from `tuned tv`."""
        if method == "tuned tv":
            return np.array([self._best_tv(scene) for scene in scenes])
        run = _reconstructor(self if method == "cs-srcnn" else replace(self, blur_px=0, snr_db=0), method)
        return np.array(
            [[_on_grid(run(each)["image"].data, scene) for each in self.readings(scene)] for scene in scenes]
        )

    def _best_tv(self, scene: Floats) -> list[Floats]:
        """The norm and the weight that score best on this very scene, which no user could know."""
        sweeps = [
            analyse_sweep(prepared(self.patterns, self.count)[2], each) for each in self.readings(scene)
        ]
        candidates = (
            [
                _on_grid(
                    s.light(solve_tv(s, isotropic=isotropic, weight=weight, tolerance=5e-4).image), scene
                )
                for s in sweeps
            ]
            for isotropic in (True, False)
            for weight in TV_WEIGHTS
        )
        return max(candidates, key=lambda images: sum(psnr_db(image, scene) for image in images))


def _on_grid(image: Floats, scene: Floats) -> Floats:
    return bicubic(image).clip(0) if len(image) < len(scene) else as_patterns_see(image, scene.shape)


@cache
def prepared(name: str, count: int):
    patterns = PatternSet.named(name, SIZE, count)
    return patterns, patterns.masks().astype(np.float32), factorise(patterns)


@cache
def _reconstructor(trial: Trial, method: str) -> Reconstructor:
    """CS-SRCNN is fine-tuned for any patterns or water other than those of its shipped weights."""
    patterns, _, sensing = prepared(trial.patterns, trial.count)
    weights = None
    if method == "cs-srcnn" and trial != Trial():
        recipe = Recipe(method, patterns, trial.blur_px, trial.snr_db, FINE_TUNING_STEPS, fine_tune=True)
        weights = train(recipe).weights
    return Reconstructor(
        patterns, SinglePixelPipelineSettings(method=method), sensing=sensing, weights=weights
    )


def scores(images: Floats, scenes: Sequence[Floats], metric=psnr_db) -> np.ndarray:
    """(scene, seed). Images are scored as they come, with no gain fitted."""
    return np.array(
        [[metric(image, scene) for image in row] for row, scene in zip(images, scenes, strict=True)]
    )


def mean_and_spread(values: np.ndarray, digits: int = 1) -> str:
    """Over scenes, then the standard deviation of that mean over seeds."""
    return f"{values.mean():.{digits}f} +-{values.mean(axis=0).std(ddof=1):.{digits}f}"
