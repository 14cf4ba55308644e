"""`scotopic export`."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from scotopic.config.errors import InputError

if TYPE_CHECKING:
    from scotopic.client.recording import Recording


def export(
    file: Annotated[Path, typer.Argument(help="A recording. Files that it rolled over into are followed.")],
    output: Annotated[
        Path,
        typer.Option(
            "--output", "-o", help=".h5 (NeXus), .tiff, .npz, .mat, .csv, .mp4, .gif, .ply, .png or .ptu"
        ),
    ],
    topic: Annotated[
        list[str] | None,
        typer.Option(help="A topic or the start of one; may be repeated. Default: result/, raw/ and asset/."),
    ] = None,
    cycles: Annotated[
        str, typer.Option(metavar="A:B", help="Only windows, sweeps or scans A to B - 1.")
    ] = ":",
    seconds: Annotated[str, typer.Option(metavar="A:B", help="Only this stretch of the recording.")] = ":",
    field_of_view_deg: Annotated[
        float | None, typer.Option(help="Angle across a LiDAR's map, which gives a PLY file its true shape.")
    ] = None,
    calibrated: Annotated[
        bool,
        typer.Option("--calibrated", help="Write the histograms, readings or views as methods get them."),
    ] = False,
) -> None:
    """Write a recording's frames and results in another format. PLY and PNG take the last result."""
    from scotopic.client.recording import Recording
    from scotopic.daemon.cli.progress import progress_bar
    from scotopic.daemon.exports.from_recording import DEFAULT_TOPICS, Selection, export_recording
    from scotopic.daemon.recording import recording_warnings

    if field_of_view_deg is not None and not (
        0 < field_of_view_deg < 180 and output.suffix.lower() == ".ply"
    ):
        raise InputError("--field-of-view-deg is for a .ply file; give an angle above 0 and below 180")
    selection = Selection(topic or DEFAULT_TOPICS, _range("--cycles", cycles), _range("--seconds", seconds))
    with Recording(file) as recording:
        if calibrated:
            if topic or cycles != ":":
                raise InputError("--calibrated takes --seconds, and neither --topic nor --cycles")
            _export_calibrated(recording, output, selection.seconds)
            return
        with progress_bar("Exporting") as progress:
            written = export_recording(recording, output, selection, progress, field_of_view_deg)
        for path in written:
            typer.echo(path)
        for warning in recording_warnings(recording):
            typer.echo(f"warning: {warning}", err=True)


def _export_calibrated(recording: "Recording", output: Path, seconds: tuple[float, float]) -> None:
    from scotopic.config.frames import Output
    from scotopic.daemon.exports import check_output_path, write_outputs

    check_output_path(output, *recording.paths)
    arrays = recording.calibrated(max(seconds[0], 0.0), seconds[1])
    for path in write_outputs(output, {name: Output(array) for name, array in arrays.items()}):
        typer.echo(path)


def _range(option: str, text: str) -> tuple[float, float]:
    try:
        first, last = text.split(":")
        start, stop = float(first or -math.inf), float(last or math.inf)
    except ValueError:
        start = stop = 0.0
    if not start < stop or "-" in text:
        raise InputError(f"{option} {text!r} is not a range; write it like 10:20, 10: or :20")
    return start, stop
