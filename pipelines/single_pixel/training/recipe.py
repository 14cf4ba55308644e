"""A whole training run: scenes in, weights and a held-out score out."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.random import Generator

from scotopic.config.errors import InputError
from scotopic.config.single_pixel.patterns import PatternSet
from scotopic.config.single_pixel.pipeline import MAX_ENTRIES, SinglePixelPipelineSettings
from scotopic.pipelines.metrics import psnr_db
from scotopic.pipelines.networks.device import pick_device
from scotopic.pipelines.single_pixel.methods.networks import load_network, stored_tensors, untrained_network
from scotopic.pipelines.single_pixel.methods.reconstructor import Reconstructor
from scotopic.pipelines.single_pixel.methods.tv import solve_tv
from scotopic.pipelines.single_pixel.methods.weights import (
    ANY_PATTERNS,
    NetworkMethod,
    Weights,
    read_weights,
    shipped_weights_path,
)
from scotopic.pipelines.single_pixel.preparation.forward import (
    UPSCALE,
    as_patterns_see,
    bicubic,
    noisy_readings,
)
from scotopic.pipelines.single_pixel.preparation.prior import Floats
from scotopic.pipelines.single_pixel.preparation.sweep import analyse_sweep, factorise
from scotopic.pipelines.single_pixel.training import unrolled
from scotopic.pipelines.single_pixel.training.fitting import Progress
from scotopic.pipelines.single_pixel.training.scenes import (
    Scenes,
    digit_scenes,
    folder_scenes,
    generated_scenes,
)
from scotopic.pipelines.single_pixel.training.srcnn import train_srcnn

SHIPPED_STEPS: dict[NetworkMethod, int] = {"unrolled": 76_000, "srcnn": 2000, "cs-srcnn": 6000}
_TV_WEIGHT_PER_NOISE = 0.06
_MAX_GENERATED_SCENES = 30_000


@dataclass(frozen=True)
class Recipe:
    method: NetworkMethod
    patterns: PatternSet
    """The set and the water that `cs-srcnn` is trained for, and that every method is scored with."""
    blur_px: float
    snr_db: float
    steps: int
    seed: int = 0
    images: Path | None = None
    fine_tune: bool = False
    """Start from the shipped weights."""


@dataclass(frozen=True)
class Trained:
    weights: Weights
    psnr_db: float
    tv_psnr_db: float
    """Scores are means over the held-out scenes, on the enlarged grid."""
    held_out_count: int
    shipped_psnr_db: float | None = None


def train(recipe: Recipe, device: str = "auto", progress: Progress = lambda _: None) -> Trained:
    rng = np.random.default_rng(recipe.seed)
    torch.manual_seed(recipe.seed)
    network = untrained_network(recipe.method)
    if recipe.fine_tune:
        network = load_network(read_weights(shipped_weights_path(recipe.method)), device)
    network.to(pick_device(device))
    patterns = recipe.patterns
    if recipe.method == "unrolled" and patterns.shape != (unrolled.SIZE,) * 2:
        raise InputError(
            f"unrolled is trained at {unrolled.SIZE}x{unrolled.SIZE} and then serves any patterns; "
            "leave out --size and --patterns"
        )
    if patterns.count * patterns.shape[0] * patterns.shape[1] > MAX_ENTRIES:
        raise InputError(f"training takes patterns of up to {MAX_ENTRIES:,} pixels in all; use fewer")
    sensing, masks = factorise(patterns), patterns.masks().astype(np.float32)
    scenes = _scenes(recipe, rng)

    def measure(scene: Floats) -> Floats:
        return noisy_readings(
            masks, as_patterns_see(scene, patterns.shape, recipe.blur_px), recipe.snr_db, rng
        )

    def through_tv(scene: Floats, weight: float | None = None) -> Floats:
        sweep = analyse_sweep(sensing, measure(scene))
        return sweep.light(solve_tv(sweep, weight=weight).image)

    tv_weight = None
    if recipe.method == "unrolled":
        rate = unrolled.FINE_TUNING_RATE if recipe.fine_tune else unrolled.RATE
        unrolled.train_unrolled(network, unrolled.simulated(scenes.draw, rng), recipe.steps, rate, progress)
    else:
        shrink: Callable[[Floats], Floats] = partial(as_patterns_see, shape=patterns.shape)
        if recipe.method == "cs-srcnn":
            tv_weight = _TV_WEIGHT_PER_NOISE * 10 ** (-recipe.snr_db / 20)
            shrink = partial(through_tv, weight=tv_weight)

        def draw(rng: Generator) -> tuple[Floats, Floats]:
            scene = scenes.draw(rng)
            return shrink(scene), scene

        train_srcnn(network, draw, recipe.steps, rng, progress)

    weights = Weights(
        recipe.method,
        patterns.masks_id if recipe.method == "cs-srcnn" else ANY_PATTERNS,
        _description(recipe, scenes),
        stored_tensors(network),
        tv_weight,
    )
    settings = SinglePixelPipelineSettings(method=recipe.method, device=device)
    trained = Reconstructor(patterns, settings, sensing=sensing, weights=weights)
    scores = [
        (psnr_db(trained(measure(scene))["image"].data, scene), psnr_db(bicubic(through_tv(scene)), scene))
        for scene in scenes.held_out
    ]
    score, tv_score = np.mean(scores, axis=0).tolist()
    return Trained(weights, score, tv_score, len(scores))


def _scenes(recipe: Recipe, rng: Generator) -> Scenes:
    shape = recipe.patterns.shape[0] * UPSCALE, recipe.patterns.shape[1] * UPSCALE
    if recipe.images is not None:
        return folder_scenes(recipe.images, shape, rng)
    if recipe.method == "unrolled":
        return generated_scenes(min(recipe.steps, _MAX_GENERATED_SCENES), shape, rng)
    return digit_scenes(shape, rng)


def _description(recipe: Recipe, scenes: Scenes) -> dict[str, Any]:
    description: dict[str, Any] = {
        "scenes": scenes.description,
        "steps": recipe.steps,
        "seed": recipe.seed,
        "fine_tuned": recipe.fine_tune,
    }
    if recipe.method == "cs-srcnn":
        patterns = recipe.patterns
        description["patterns"] = (
            f"{patterns.count} {patterns.name} of {patterns.shape[0]}x{patterns.shape[1]}"
        )
        description["water"] = {"blur_px": recipe.blur_px, "snr_db": recipe.snr_db}
    elif recipe.method == "unrolled":
        description["patterns"] = [f"{count} {name}" for name, count, _ in unrolled.PATTERN_MIX]
        description["water"] = {"blur_px": [0, max(unrolled.BLURS_PX)], "snr_db": unrolled.SNR_RANGE_DB}
    return description
