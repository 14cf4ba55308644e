"""`scotopic train`, for the networks of every bench."""

import math
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

_PAPER_COUNT = 300
_PAPER_SIDE = 32
_MAX_SIDE = 128
_AS_IN_RECONSTRUCT = "For --readings, as in `reconstruct single-pixel`."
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
    readings: Annotated[
        Path | None,
        Option(
            help="Learn from measurements: a file or recording with the sweeps of each target in turn, "
            "or a folder with one for each target."
        ),
    ] = None,
    targets: Annotated[
        Path | None, Option(help="What --readings saw: a folder of pictures, or a file of (N, H, W).")
    ] = None,
    patterns: Annotated[
        str | None,
        Option(
            metavar="FILE|NAME",
            help="Those of --readings, or the set that cs-srcnn is trained for and any network is scored on. "
            "Default: random.",
        ),
    ] = None,
    size: Annotated[
        int | None, Option(min=4, max=_MAX_SIDE, help="Pixels across a pattern. Default: 32.")
    ] = None,
    count: Annotated[int | None, Option(min=2, help="Patterns: 300 of a named set, or a whole file.")] = None,
    pattern_seed: Annotated[int, Option(min=0, help="Of the random patterns.")] = 0,
    blur_px: Annotated[
        float | None, Option(min=0, max=8, help="The water's Gaussian blur, in pattern pixels. Default: 1.")
    ] = None,
    snr_db: Annotated[
        float | None,
        Option(min=0, max=200, help="Spread of random-pattern readings over noise. Default: 15."),
    ] = None,
    variable: Annotated[str | None, Option(help=_AS_IN_RECONSTRUCT)] = None,
    pairs: Annotated[str | None, Option(help=_AS_IN_RECONSTRUCT)] = None,
    negate: Annotated[bool, Option("--negate", help=_AS_IN_RECONSTRUCT)] = False,
    lag: Annotated[int, Option(help=_AS_IN_RECONSTRUCT)] = 0,
    steps: Annotated[
        int | None,
        Option(min=1, help="Default: those of the shipped weights, or 300 for --readings."),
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
    from scotopic.daemon.cli.checks import parse_options, refuse_options
    from scotopic.daemon.cli.progress import progress_bar
    from scotopic.daemon.exports.atomic import check_destination, replacing
    from scotopic.pipelines.single_pixel.inputs import FileOptions, find_patterns

    check_destination(output, [".safetensors"])
    if method in ("integral-denoiser", "lidar-pooling"):
        if images or fine_tune or readings or targets:
            raise InputError(
                f"{method} trains afresh on its own scenes; "
                "leave out --images, --fine-tune, --readings and --targets"
            )
        training = import_module(f"scotopic.pipelines.{_OWN_SCENES[method]}")
        with replacing(output) as unfinished, progress_bar(f"Training {method}") as progress:
            training.train(unfinished, steps or training.STEPS, progress, device)
        return
    from scotopic.daemon.benches.single_pixel.known_targets import read_known_targets
    from scotopic.pipelines.single_pixel.training import measured, recipe

    layout = {"variable": variable, "pairs": pairs, "negate": negate or None, "lag": lag or None}
    if readings and targets:
        unused = {"images": images, "count": count, "blur_px": blur_px, "snr_db": snr_db}
        refuse_options(unused, unused, "is for simulated readings; leave it out")
        given = {"patterns": patterns, "size": size, "seed": pattern_seed or None, **layout}
        options = parse_options(FileOptions, {key: one for key, one in given.items() if one is not None})
        known = read_known_targets(readings, targets, options)
        work = partial(measured.train_on_measurements, method, *known, steps or measured.STEPS, seed)
    elif readings or targets:
        raise InputError("measured pairs need both --readings and --targets; for scenes alone give --images")
    else:
        refuse_options(layout, layout, "is for --readings; leave it out")
        blur_px, snr_db = 1.0 if blur_px is None else blur_px, 15.0 if snr_db is None else snr_db
        if math.isnan(blur_px + snr_db):
            raise InputError("--blur-px and --snr-db cannot be NaN; give numbers")
        patterns, size = patterns or "random", size or _PAPER_SIDE
        if patterns in PATTERN_NAMES:
            count = count or min(_PAPER_COUNT, size * size)
        masks = find_patterns(patterns, count, size, seed=pattern_seed).masks
        steps = steps or recipe.SHIPPED_STEPS[method]
        work = partial(
            recipe.train, recipe.Recipe(method, masks, blur_px, snr_db, steps, seed, images, fine_tune)
        )
    with progress_bar(f"Training {method}") as progress:
        trained = work(device, progress)
    with replacing(output) as unfinished:
        unfinished.write_bytes(trained.weights.to_bytes())
    before = trained.shipped_psnr_db
    typer.echo(
        f"{output}: {method} scores {trained.psnr_db:.2f} dB on {trained.held_out_count} held-out scenes, "
        f"against {trained.tv_psnr_db:.2f} dB for tv"
        + ("" if before is None else f" and {before:.2f} dB for the shipped weights")
    )
