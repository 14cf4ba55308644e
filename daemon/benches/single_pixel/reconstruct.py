"""`scotopic reconstruct single-pixel`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def reconstruct(
    readings: Annotated[
        Path,
        Argument(
            metavar="READINGS",
            help="M readings, M x 2 for pattern and complement, M x channels, a raw trace with its marker, "
            "or a .mcap recording.",
        ),
    ],
    output: Annotated[Path, Option("--output", "-o", help="A .npz, .h5, .mat, .tiff or .png file.")],
    patterns: Annotated[
        str | None,
        Option(
            metavar="FILE|NAME",
            help="A file of (M, H, W), a folder of pictures, or hadamard, hadamard-sequency, "
            "hadamard-walsh-2d, hadamard-radial, hadamard-zigzag, hadamard-cake-cutting, fourier, "
            "fourier-centred, fourier-radial, fourier-dithered or random.",
        ),
    ] = None,
    method: Annotated[
        str | None, Option(help="unrolled (the default), tv, srcnn, cs-srcnn, or your FILE.py:FUNCTION.")
    ] = None,
    size: Annotated[int | None, Option(min=2, help="Pixels across a pattern, for a partial set.")] = None,
    seed: Annotated[int | None, Option(min=0, help="Of the random patterns. Default: 0.")] = None,
    on_off: Annotated[
        bool,
        Option("--on-off", help="Named Hadamard patterns were shown as 0/1, not +-1. Only scales the image."),
    ] = False,
    negate: Annotated[
        bool, Option("--negate", help="The readings fall as the light rises, or complements come first.")
    ] = False,
    lag: Annotated[int, Option(help="Each reading comes this many steps after its pattern.")] = 0,
    pairs: Annotated[
        str | None,
        Option(help="Where the complements are: columns, alternate, halves or none. Default: from the data."),
    ] = None,
    phase_steps: Annotated[
        int | None, Option(help="Phases of each Fourier frequency, or of an interferometer's reference.")
    ] = None,
    marker: Annotated[str | None, Option(help="The column of a raw trace that marks each pattern.")] = None,
    force: Annotated[
        bool, Option("--force", help="Reconstruct even readings that the patterns do not explain.")
    ] = False,
    keep: Annotated[
        float | None, Option(metavar="SHARE", help="Use only this share of the patterns, the coarsest first.")
    ] = None,
    variable: Annotated[
        str | None, Option(help="The variable, sheet or columns that hold the readings.")
    ] = None,
    patterns_variable: Annotated[
        str | None, Option(help="The variable that holds the patterns: in READINGS, without --patterns.")
    ] = None,
    dark: Annotated[float | None, Option(help="The reading with no light.")] = None,
    photon_counts: Annotated[
        bool, Option("--photon-counts", help="The readings are photons as counted, with Poisson noise.")
    ] = False,
    tv_norm: Annotated[str | None, Option(help="isotropic (the default) or anisotropic.")] = None,
    tv_strength: Annotated[float | None, Option(help="Multiplies the weight that TV sets itself.")] = None,
    keep_blur: Annotated[
        bool,
        Option(
            "--keep-blur",
            help="Leave soft outlines as measured. By default, what looks like a cut-out in turbid water is "
            "sharpened.",
        ),
    ] = False,
    weights: Annotated[Path | None, Option(help="A file from `scotopic train`.")] = None,
    device: Annotated[str | None, Option(help="For networks: auto (the default), cpu, cuda or mps.")] = None,
    figure: Annotated[Path | None, Option(help="Also draw a labelled figure.")] = None,
) -> None:
    """Reconstruct an image from single-pixel readings."""
    from scotopic.daemon.benches.single_pixel.reconstruct_job import run_job

    settings = {
        "method": method,
        "tv_norm": tv_norm,
        "tv_strength": tv_strength,
        "device": device,
        "weights": weights,
        "undo_blur": False if keep_blur else None,
    }
    file_options = {
        "patterns": patterns,
        "patterns_variable": patterns_variable,
        "variable": variable,
        "marker": marker,
        "size": size,
        "seed": seed,
        "on_off": on_off,
        "negate": negate,
        "lag": lag,
        "pairs": pairs,
        "phase_steps": phase_steps,
        "keep": keep,
        "dark": dark,
        "photon_counts": photon_counts,
        "force": force,
    }
    run_job(readings, output, figure, settings, file_options)
