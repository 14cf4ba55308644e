"""`scotopic train`, for the networks of every bench."""

import math
from importlib import import_module
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

_PAPER_COUNT = 300
_MAX_SIDE = 128
_OWN_SCENES = {"integral-denoiser": "integral.training.denoiser", "lidar-pooling": "lidar.training.recipe"}


def train(
    output: Annotated[Path, Option("--output", "-o", help="The .safetensors file to write.")],
    method: Annotated[
        Literal["cs-srcnn", "srcnn", "unrolled", "integral-denoiser", "lidar-pooling"],
        Argument(help="The network. Those of the integral and LiDAR benches take --steps and --device."),
    ] = "cs-srcnn",
    images: Annotated[
        Path | None, Option(help="A folder of your own scenes, in place of MNIST digits or generated ones.")
    ] = None,
    patterns: Annotated[
        str,
        Option(
            metavar="FILE|NAME", help="The set that cs-srcnn is trained for, and any network is scored on."
        ),
    ] = "random",
    size: Annotated[int, Option(min=4, max=_MAX_SIDE, help="Pixels across a pattern.")] = 32,
    count: Annotated[int | None, Option(min=2, help="Patterns: 300 of a named set, or a whole file.")] = None,
    pattern_seed: Annotated[int, Option(min=0, help="Of the random patterns.")] = 0,
    blur_px: Annotated[
        float, Option(min=0, max=8, help="The water's Gaussian blur, in pattern pixels.")
    ] = 1.0,
    snr_db: Annotated[
        float, Option(min=0, max=200, help="Spread of random-pattern readings over noise.")
    ] = 15.0,
    steps: Annotated[
        int | None, Option(min=1, help="By default, as many as the shipped weights had.")
    ] = None,
    fine_tune: Annotated[bool, Option("--fine-tune", help="Start from the shipped weights.")] = False,
    seed: Annotated[int, Option(min=0, max=2**32 - 1, help="Of the training.")] = 0,
    device: Annotated[
        Literal["auto", "cpu", "cuda", "mps"], Option(help="auto takes a GPU if any.")
    ] = "auto",
) -> None:
    """Train a network. The defaults reproduce the shipped weights."""
    from scotopic.config.errors import InputError
    from scotopic.config.single_pixel.patterns import PATTERN_NAMES
    from scotopic.daemon.cli.progress import progress_bar
    from scotopic.daemon.exports.atomic import check_destination, replacing
    from scotopic.pipelines.single_pixel.inputs import find_patterns

    check_destination(output, [".safetensors"])
    if method in ("integral-denoiser", "lidar-pooling"):
        if images or fine_tune:
            raise InputError(f"{method} trains afresh on its own scenes; leave out --images and --fine-tune")
        training = import_module(f"scotopic.pipelines.{_OWN_SCENES[method]}")
        with replacing(output) as partial, progress_bar(f"Training {method}") as progress:
            training.train(partial, steps or training.STEPS, progress, device)
        return
    if math.isnan(blur_px + snr_db):
        raise InputError("--blur-px and --snr-db cannot be NaN; give numbers")
    if patterns in PATTERN_NAMES:
        count = count or min(_PAPER_COUNT, size * size)
    masks = find_patterns(patterns, count, size, seed=pattern_seed).masks

    from scotopic.pipelines.single_pixel.training import recipe

    steps = steps or recipe.SHIPPED_STEPS[method]
    with progress_bar(f"Training {method}") as progress:
        trained = recipe.train(
            recipe.Recipe(method, masks, blur_px, snr_db, steps, seed, images, fine_tune), device, progress
        )
    with replacing(output) as partial:
        partial.write_bytes(trained.weights.to_bytes())
    typer.echo(
        f"{output}: {method} scores {trained.psnr_db:.2f} dB on {trained.held_out_count} held-out scenes, "
        f"against {trained.tv_psnr_db:.2f} dB for tv"
    )
