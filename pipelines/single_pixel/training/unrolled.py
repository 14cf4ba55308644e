"""Trains the default method on varied scenes, pattern sets, noise, drift and blur."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional

from scotopic.config.errors import InputError
from scotopic.config.single_pixel.patterns import PatternSet
from scotopic.pipelines.networks.device import mixed_precision
from scotopic.pipelines.single_pixel.methods.unrolled import data_steps
from scotopic.pipelines.single_pixel.preparation.forward import (
    UPSCALE,
    as_patterns_see,
    noise_deviation,
    noisy_readings,
)
from scotopic.pipelines.single_pixel.preparation.prior import Floats
from scotopic.pipelines.single_pixel.preparation.sweep import Sweep, analyse_sweep, factorise
from scotopic.pipelines.single_pixel.training.fitting import Progress, clipped_error, fit
from scotopic.pipelines.single_pixel.training.scenes import SceneSource

SIZE = 32
SNR_RANGE_DB = (8.0, 32.0)
BLURS_PX = (0.0,) * 8 + (0.3, 0.5, 0.7, 0.85, 1.0, 1.0, 1.2)
# Name, count, and how often it is drawn.
PATTERN_MIX = (
    ("hadamard-radial", 64, 0.7),
    ("hadamard-radial", 150, 9),
    ("hadamard-radial", 220, 1),
    ("hadamard-radial", 300, 2),
    ("hadamard-radial", 512, 1),
    ("hadamard-zigzag", 100, 0.7),
    ("hadamard-zigzag", 150, 1.5),
    ("hadamard-zigzag", 300, 2),
    ("hadamard-cake-cutting", 120, 0.7),
    ("hadamard-cake-cutting", 350, 0.7),
    ("hadamard-sequency", 300, 0.3),
    ("hadamard", 400, 0.3),
    ("hadamard", 1024, 2),
    ("random", 130, 0.7),
    ("random", 300, 2.5),
    ("random", 600, 1),
)
_SETS_PER_BATCH = 8
_EXAMPLES_PER_SET = 4
RATE, FINE_TUNING_RATE = 0.006, 0.002

Example = tuple[Sweep, Floats, Floats]
"""A sweep and, in its working units, the scene and what the patterns saw of it."""
Batches = Callable[[], list[Example]]


class _Bench:
    def __init__(self, patterns: PatternSet) -> None:
        self.masks = patterns.masks().astype(np.float32)
        self.sensing = factorise(patterns)


class _DataStep(torch.autograd.Function):
    """The same code as in use. The step is linear and symmetric, so it also gives its own gradient."""

    @staticmethod
    def forward(ctx: Any, sweeps: list[Sweep], images: Tensor) -> Tensor:
        ctx.sweeps = sweeps
        return data_steps(sweeps, images)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, Tensor]:
        return None, data_steps([replace(s, coefficients=0 * s.coefficients) for s in ctx.sweeps], gradient)


def simulated(draw: SceneSource, rng: Generator) -> Batches:
    """`draw` gives scenes for patterns of `SIZE`, whatever size the network is used at."""
    benches = [_Bench(PatternSet.named(name, SIZE, count, seed=1)) for name, count, _ in PATTERN_MIX]
    odds = np.array([often for _, _, often in PATTERN_MIX])

    def batch() -> list[Example]:
        chosen = rng.choice(len(benches), _SETS_PER_BATCH, p=odds / odds.sum()).repeat(_EXAMPLES_PER_SET)
        return [_simulated_example(draw, benches[i], rng) for i in chosen]

    return batch


def example(sweep: Sweep, scene: Floats, seen: Floats) -> Example:
    """From the enlarged scene and what the patterns saw of it, both as light."""
    return sweep, (scene - sweep.pedestal) / sweep.scale, (seen - sweep.pedestal) / sweep.scale


def train_unrolled(network: nn.Module, batch: Batches, steps: int, rate: float, progress: Progress) -> None:
    device = next(network.parameters()).device

    def batch_loss() -> Tensor:
        sweeps, *images = zip(*batch(), strict=True)
        scenes, true_seen = (torch.from_numpy(np.stack(each))[:, None].to(device) for each in images)
        truth = functional.pixel_unshuffle(scenes, UPSCALE)
        with mixed_precision(device):
            image, log_doubt, seen = network(sweeps, partial(_DataStep.apply, sweeps))
        error = (image.detach().relu() - truth).abs().mean(1, keepdim=True) + 1e-3
        doubt_loss: Tensor = (log_doubt + error * (-log_doubt).exp()).mean()
        return (
            _log_mean_square(clipped_error(image, truth))
            + 0.15 * _log_mean_square(seen - true_seen)
            + 0.2 * doubt_loss
        )

    fit(network, batch_loss, steps, rate, progress)


def _log_mean_square(errors: Tensor) -> Tensor:
    """Falls as the mean PSNR rises, up to about 37 dB, so that easy and hard examples count alike."""
    return (errors.square().mean((1, 2, 3)) + 2e-4).log().mean()


def _simulated_example(draw: SceneSource, bench: _Bench, rng: Generator) -> Example:
    for _ in range(1000):
        scene = draw(rng)
        seen = as_patterns_see(scene, bench.sensing.shape, BLURS_PX[rng.integers(len(BLURS_PX))])
        snr_db = rng.uniform(*SNR_RANGE_DB) if rng.random() < 0.87 else rng.uniform(0, 70)
        readings = noisy_readings(bench.masks, seen, snr_db, rng)
        if rng.random() < 0.2:
            drift = rng.standard_normal(len(readings)).cumsum() / len(readings) ** 0.5
            readings += drift * rng.uniform(0, 2) * noise_deviation(seen, snr_db)
        sweep = analyse_sweep(bench.sensing, readings)
        # Otherwise the noise has swallowed the scene, and there is nothing to learn.
        if sweep.scale > 0.2 * np.ptp(seen) > 1e-3:
            return example(sweep, scene, seen)
    raise InputError("the scenes have too little contrast to learn from; give other images")
