"""Adapts shipped weights to a bench, from the readings that it gave of known targets."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image

from scotopic.config.errors import InputError
from scotopic.config.single_pixel.patterns import PatternSet
from scotopic.config.single_pixel.pipeline import SinglePixelPipelineSettings
from scotopic.pipelines.metrics import best_gain, ncc, psnr_db
from scotopic.pipelines.single_pixel.methods.networks import load_network, stored_tensors
from scotopic.pipelines.single_pixel.methods.reconstructor import Reconstructor
from scotopic.pipelines.single_pixel.methods.tv import solve_tv
from scotopic.pipelines.single_pixel.methods.weights import (
    NetworkMethod,
    Weights,
    read_weights,
    shipped_weights_path,
)
from scotopic.pipelines.single_pixel.preparation.blocks import in_blocks
from scotopic.pipelines.single_pixel.preparation.forward import UPSCALE, as_patterns_see
from scotopic.pipelines.single_pixel.preparation.prior import Floats
from scotopic.pipelines.single_pixel.preparation.sensing import Sensing
from scotopic.pipelines.single_pixel.preparation.sweep import Sweep, analyse_sweep, factorise
from scotopic.pipelines.single_pixel.training.fitting import Progress
from scotopic.pipelines.single_pixel.training.recipe import Trained
from scotopic.pipelines.single_pixel.training.scenes import held_out_count
from scotopic.pipelines.single_pixel.training.srcnn import train_srcnn
from scotopic.pipelines.single_pixel.training.unrolled import (
    FINE_TUNING_RATE,
    Example,
    example,
    train_unrolled,
)

STEPS = 300
MAX_SWEEPS = 5000
_FEWEST_TARGETS = 5
_BATCH = 16
_LEAST_LIKENESS = 0.25


class KnownTarget(NamedTuple):
    picture: Floats
    """Linear in light, at any size and scale, over the field of the patterns."""
    sweeps: Sequence[NDArray[np.float64]]


class _Pair(NamedTuple):
    sweep: Sweep
    scene: Floats
    tv: Floats
    """Both as light."""


def train_on_measurements(
    method: NetworkMethod,
    patterns: PatternSet,
    targets: Sequence[KnownTarget],
    steps: int = STEPS,
    seed: int = 0,
    device: str = "auto",
    progress: Progress = lambda _: None,
) -> Trained:
    """A fifth of the targets is held out with all their sweeps, and scored with the best gain."""
    grid = in_blocks(patterns) if method == "unrolled" else patterns
    _check_sizes(method, grid, targets)
    rng, sensing = np.random.default_rng(seed), factorise(grid)
    pairs = [[_paired(sensing, each, target.picture) for each in target.sweeps] for target in targets]
    _check_likeness([each[0] for each in pairs])
    held, learnt = np.split(rng.permutation(len(targets)), [held_out_count(len(targets))])
    training = [pair for at in learnt for pair in pairs[at]]

    shipped = read_weights(shipped_weights_path(method))
    network = load_network(shipped, device)
    if method == "unrolled":
        # The bench's flaws are in what the patterns saw, so that has to follow the readings, as TV does.
        examples = [example(*pair) for pair in training]

        def batch() -> list[Example]:
            return [examples[at] for at in rng.choice(len(examples), _BATCH)]

        train_unrolled(network, batch, steps, FINE_TUNING_RATE, progress)
    else:

        def draw(rng: Generator) -> tuple[Floats, Floats]:
            _, scene, tv = training[rng.integers(len(training))]
            return tv / tv.max(), scene / tv.max()

        train_srcnn(network, draw, steps, rng, progress)
    recipe = {
        "scenes": f"{len(training)} measured sweeps of {len(learnt)} targets",
        "patterns": f"{patterns.count} {patterns.name} of {patterns.shape[0]}x{patterns.shape[1]}",
        "steps": steps,
        "seed": seed,
        "fine_tuned": True,
    }
    weights = Weights(method, patterns.masks_id, recipe, stored_tensors(network))

    def score_db(name: str, weights: Weights | None) -> float:
        settings = SinglePixelPipelineSettings(method=name, device=device)
        run = Reconstructor(patterns, settings, sensing=sensing, weights=weights)
        scores = []
        for target in (targets[at] for at in held):
            truth = _enlarged(target.picture / target.picture.max(), patterns.shape)
            images = (_enlarged(run(each)["image"].data, patterns.shape) for each in target.sweeps)
            scores += [psnr_db(image * best_gain(image, truth), truth) for image in images]
        return float(np.mean(scores))

    before_db = score_db(method, replace(shipped, patterns_id=patterns.masks_id))
    return Trained(weights, score_db(method, weights), score_db("tv", None), len(held), before_db)


def _check_sizes(method: NetworkMethod, grid: PatternSet, targets: Sequence[KnownTarget]) -> None:
    (height, width), sweeps = grid.shape, sum(len(target.sweeps) for target in targets)
    if method == "srcnn":
        raise InputError("srcnn never sees readings in training; train cs-srcnn or unrolled on them")
    if len(targets) < _FEWEST_TARGETS or sweeps > MAX_SWEEPS:
        raise InputError(
            f"there are {sweeps} sweeps of {len(targets)} targets; "
            f"give at least {_FEWEST_TARGETS} targets, and at most {MAX_SWEEPS} sweeps"
        )
    for at, (picture, _) in enumerate(targets):
        if not np.isfinite(picture).all() or not np.ptp(picture) > 0.01 * picture.max() > 0:
            raise InputError(
                f"target {at}, counted from 0, is blank or holds NaN; remove it with its readings"
            )
        if not 0.95 < picture.shape[0] * width / (picture.shape[1] * height) < 1.05:
            raise InputError(
                f"target {at}, counted from 0, is {picture.shape[0]}x{picture.shape[1]}; "
                f"crop it to the field of the patterns, which are {height}x{width}"
            )


def _enlarged(picture: Floats, shape: tuple[int, int]) -> Floats:
    size = shape[1] * UPSCALE, shape[0] * UPSCALE
    return np.asarray(Image.fromarray(picture).resize(size, Image.Resampling.BICUBIC)).clip(0)


def _paired(sensing: Sensing, readings: NDArray[np.float64], picture: Floats) -> _Pair:
    """The target gets the contrast that the readings show, and none of any uniform veil."""
    sweep, scene = analyse_sweep(sensing, readings), _enlarged(picture, sensing.shape)
    if not sweep.scale:
        raise InputError("the readings of one target are all the same; remove them with it")
    shown = sensing.coefficients(as_patterns_see(scene, sensing.shape))
    terms = np.c_[shown, sensing.level_coefficients] * np.sqrt(sensing.precisions)[:, None]
    gain = float(np.linalg.lstsq(terms, sweep.coefficients * np.sqrt(sensing.precisions))[0][0])
    tv = sweep.light(solve_tv(sweep).image) + 1e-6 * sweep.scale
    return _Pair(sweep, scene * abs(gain) * sweep.scale, tv)


def _check_likeness(pairs: Sequence[_Pair]) -> None:
    """Targets often have much in common, so only what sets each apart shows that they are in order."""
    measured = np.array([pair.sweep.wiener for pair in pairs])
    known = as_patterns_see(np.array([pair.scene for pair in pairs]), measured[0].shape)
    measured, known = (each - each.mean((1, 2), keepdims=True) for each in (measured, known))
    measured, known = (each / (each.std((1, 2), keepdims=True) + 1e-30) for each in (measured, known))
    if not (likeness := ncc(measured - measured.mean(0), known - known.mean(0))) > _LEAST_LIKENESS:
        raise InputError(
            f"the readings do not show these targets (correlation {likeness:.2f}); check that both are in "
            "the same order and the same way up, and check --patterns, --negate and --lag"
        )
