"""The work of `scotopic reconstruct single-pixel`, kept apart so that `--help` imports none of it."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import typer

from scotopic.config.errors import InputError
from scotopic.config.frames import Output
from scotopic.config.single_pixel.kinds import COUNT_UNIT
from scotopic.config.single_pixel.patterns import PATTERN_NAMES
from scotopic.config.single_pixel.pipeline import SinglePixelPipelineSettings
from scotopic.daemon.cli.checks import check_destinations, parse_options, refuse_options
from scotopic.daemon.cli.progress import progress_bar
from scotopic.daemon.exports import draw_outputs, write_outputs
from scotopic.pipelines.files import check_size
from scotopic.pipelines.method import load_method
from scotopic.pipelines.single_pixel.inputs import FileOptions, Measurement, read_measurement
from scotopic.pipelines.single_pixel.inputs.mistakes import find_mistake
from scotopic.pipelines.single_pixel.inputs.phase_steps import FOURIER_NAMES
from scotopic.pipelines.single_pixel.methods.reconstructor import Reconstructor
from scotopic.pipelines.single_pixel.methods.weights import read_weights

_ORIGIN = ("method", "in_place_of", "weights", "weights_id")


class _Options(FileOptions):
    keep: float | None = None
    dark: float | None = None
    photon_counts: bool = False
    force: bool = False


def run_job(
    source: Path,
    output: Path,
    figure: Path | None,
    settings: Mapping[str, Any],
    file_options: Mapping[str, Any],
) -> None:
    """`settings` are the pipeline's, with None for those that were not given."""
    options = parse_options(_Options, file_options)
    check_destinations(output, figure, source, Path(options.patterns) if options.patterns else None)
    given = {key: value for key, value in settings.items() if value is not None}
    if "weights" in given:
        given |= _weights_settings(given["weights"], given.get("method"))
    checked = parse_options(SinglePixelPipelineSettings, given)
    method = load_method("single-pixel", checked.method)
    unread = ("tv_norm", "tv_strength") if method.name == "unrolled" or not method.takes("settings") else ()
    refuse_options(given, unread, f"is not used by {method.name}; give --method tv")
    if "undo_blur" in given and method.name != "unrolled" and (method.is_built_in or unread):
        raise InputError(f"--keep-blur is not used by {method.name}; leave it out")
    if method.is_built_in and not method.takes("network") and checked.device not in ("auto", "cpu"):
        raise InputError(f"--device is for networks, and {method.name} has none; leave it out")

    if source.suffix.lower() == ".mcap":
        from scotopic.daemon.reprocess import reconstruct_recording

        unused = options.model_dump(exclude_defaults=True)
        refuse_options(
            unused, unused, "does not apply to a recording, which has its own patterns; leave it out"
        )
        outputs = reconstruct_recording(source, "single-pixel", {**given, "method": checked.method})
        if settings["method"] not in (None, "tv") and _method_of(outputs) == "tv":
            raise InputError(
                f"{source}: the {checked.method} weights were trained for other patterns; use another method"
            )
    else:
        outputs = _from_file(source, checked, options, may_fall_back=not settings["method"])
    write_outputs(output, outputs)
    if figure:
        draw_outputs(figure, outputs, f"{source.name}, {_method_of(outputs)}")
    typer.echo(f"{output}: {_summary(outputs)}")


def _from_file(
    source: Path, settings: SinglePixelPipelineSettings, options: _Options, *, may_fall_back: bool
) -> Mapping[str, Output]:
    if not (options.patterns or options.patterns_variable):
        raise InputError("the readings need their patterns; give --patterns FILE, or a name such as hadamard")
    if options.patterns != "random":
        refuse_options(dict(options), ("seed",), "is for --patterns random; leave it out")
    if options.patterns in (*PATTERN_NAMES, *FOURIER_NAMES):
        refuse_options(dict(options), ("patterns_variable",), "is for a file of patterns; leave it out")
    with progress_bar("Reconstructing") as progress:
        whole = read_measurement(source, options)
        if options.photon_counts:
            whole = _as_counts(source, whole)
        if whole.signed:
            refuse_options(dict(options), ("dark",), "does not apply to signed readings; were they --on-off?")
        dark = options.dark and (-options.dark if options.negate else options.dark)
        kept = whole if options.keep is None else whole.lowest(options.keep)
        progress(0.2)
        reconstructor = Reconstructor(kept.patterns, settings)
        if reconstructor.fallback and not may_fall_back:
            raise InputError(reconstructor.fallback)
        notes = list(whole.notes)
        if reconstructor.sensing and (mistake := find_mistake(whole, kept, reconstructor.sensing, options)):
            if not options.force:
                raise InputError(f"{source}: {mistake}, or --force to go on as it is")
            notes.append(f"warning: {mistake}")
        results: list[dict[str, Output]] = []
        for channel in kept.channels:
            progress(0.6 + 0.4 * len(results) / len(kept.channels))
            noise = {"variances": np.abs(channel), "unit": COUNT_UNIT} if options.photon_counts else {}
            results.append(reconstructor(channel, signed=kept.signed, dark=dark, **noise))
            check_size((len(kept.channels), sum(one.data.nbytes for one in results[0].values())), np.uint8)
    if len(results) > 1:
        notes.append(f"taking its {len(results)} columns as channels, with an image for each")
        if dull := [str(at) for at, one in enumerate(results) if _first(one).meta.get("unexplained")]:
            notes.append(f"warning: the patterns do not explain channel {', '.join(dull)}, counted from 0")
    for note in notes:
        typer.echo(f"{source}: {note}", err=True)
    if notice := reconstructor.notice(dark):
        typer.echo(f"scotopic: {notice}", err=True)
    return results[0] if len(results) == 1 else _stacked(results, kept.names)


def _as_counts(source: Path, measurement: Measurement) -> Measurement:
    """A counter sees masks of 0 and 1, whatever the patterns are called."""
    read = measurement.read
    if read is None or (read.values < 0).any() or (read.values % 1).any():
        raise InputError(
            f"{source}: --photon-counts needs the whole counts of each pattern, not rates, differences, "
            "or phase steps that are turned into a picture first; leave it out"
        )
    return replace(measurement, signed=False)


def _stacked(results: list[dict[str, Output]], names: tuple[str, ...]) -> dict[str, Output]:
    """Channels go on a first axis."""
    stacked = {}
    for name, first in results[0].items():
        axes = first.meta.get("axes", {1: ["pattern"], 2: ["row", "column"]}.get(first.data.ndim))
        meta = {key: first.meta[key] for key in _ORIGIN if key in first.meta} | {"channels": list(names)}
        meta |= {"axes": ["channel", *axes]} if axes else {}
        stacked[name] = replace(first, data=np.stack([result[name].data for result in results]), meta=meta)
    return stacked


def _first(outputs: Mapping[str, Output]) -> Output:
    return next(iter(outputs.values()))


def _method_of(outputs: Mapping[str, Output]) -> str:
    return str(_first(outputs).meta["method"])


def _summary(outputs: Mapping[str, Output]) -> str:
    image = outputs.get("image")
    made = "x".join(map(str, image.data.shape)) if image else ", ".join(outputs)
    if not image or "residual_rms" not in image.meta:
        return f"{made} by {_method_of(outputs)}"
    return (
        f"{made} by {_method_of(outputs)}; residual {image.meta['residual_rms']:.3g} rms, "
        f"{image.meta['residual_share']:.1%} of the readings' spread"
    )


def _weights_settings(path: Path, method: str | None) -> dict[str, str]:
    trained_for = read_weights(path).method
    if method not in (None, trained_for):
        raise InputError(f"{path}: these weights are for {trained_for}, not {method}; leave out --method")
    return {"method": trained_for, "weights": str(path.absolute())}
