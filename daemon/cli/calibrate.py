"""`scotopic calibrate`."""

from pathlib import Path
from typing import Annotated

import typer

from scotopic.config.overrides import parse_assignments
from scotopic.daemon.cli import options as opt


def calibrate(
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[NAME]...", help="Calibrations to run, or `all`. With none, list them."),
    ] = None,
    rig: opt.OwnRig = None,
    assignments: opt.Assignments = None,
    parameters: Annotated[
        list[str] | None,
        typer.Option("--param", "-p", metavar="[NAME.]KEY=VALUE", help="A parameter, such as range_m=1.5."),
    ] = None,
    labels: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Painted labels, in place of the proposed ones.")
    ] = None,
    arm: Annotated[
        bool, typer.Option("--arm", help="Let a real laser emit where a calibration needs it.")
    ] = False,
    yes: Annotated[
        bool, typer.Option("--yes", "-y", help="The bench is set up: do not wait for Enter.")
    ] = False,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Also write the measured maps and curves here.")
    ] = None,
    port: opt.OwnPort = None,
) -> None:
    """Measure the bench's calibrations, which pipelines then use."""
    from scotopic.daemon.calibration.terminal import Job

    job = Job(names or [], parse_assignments(parameters or []), labels, arm, yes, output)
    job.run(rig, parse_assignments(assignments or []), port)
