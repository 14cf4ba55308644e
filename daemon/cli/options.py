"""Arguments and options that several commands share."""

import math
from pathlib import Path
from typing import Annotated

import typer

from scotopic.config.errors import ScotopicError

DEFAULT_HOST = "127.0.0.1"
DEFAULT_PORT = 5550


def refuse_both(record: object, no_record: bool) -> None:
    if record and no_record:
        raise ScotopicError("--record and --no-record contradict each other; give one")


def _positive(value: float | None) -> float | None:
    if value is not None and not 0 < value < math.inf:
        raise typer.BadParameter("it must be more than 0")
    return value


RigArgument = Annotated[
    str, typer.Argument(metavar="RIG", help="A rig file, or a shipped name such as sim-lidar.")
]
Port = Annotated[
    int, typer.Option(min=1, max=65529, help="Control port N. Results use N+1 and raw frames N+2.")
]
OwnRig = Annotated[
    str | None, typer.Option("--rig", metavar="RIG", help="Run this rig, instead of using a running daemon.")
]
OwnPort = Annotated[
    int | None,
    typer.Option(
        min=1, max=65529, help="Control port. By default 5550, or a free one for a simulated --rig."
    ),
]
Host = Annotated[str, typer.Option(help="The daemon's machine.")]
KeyFile = Annotated[
    Path | None, typer.Option("--key", help="A key file from `scotopic keys`, for another machine.")
]
Listen = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Also serve holders of keys on this address.")
]
Assignments = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a setting.")
]
Duration = Annotated[
    float | None, typer.Option("--duration", metavar="S", callback=_positive, help="Stop after S seconds.")
]
Cycles = Annotated[
    int | None, typer.Option("--frames", metavar="N", min=1, help="Stop after N windows, sweeps or scans.")
]
Until = Annotated[
    str | None,
    typer.Option(metavar="GOAL", help='Stop at a goal: "1e7 photons", "95% within 3 mm" or "90% right".'),
]
Arm = Annotated[
    bool | None,
    typer.Option(
        "--arm/--no-arm", help="Let the laser emit in this session. Only a simulated one does by default."
    ),
]
NoRecord = Annotated[
    bool, typer.Option("--no-record", help="Do not record, as real hardware does by default.")
]
Notes = Annotated[str, typer.Option(help="Text to keep with the session.")]
Console = Annotated[bool, typer.Option("--console/--no-console", help="Serve the web console on port N+3.")]
Tethered = Annotated[bool, typer.Option("--tethered", help="Shut down when standard input closes.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else, on standard output.")]
MetricsPort = Annotated[
    int | None, typer.Option(min=1, max=65535, help="Serve Prometheus metrics on this port.")
]
Emulators = Annotated[
    Path | None,
    typer.Option(
        exists=True, file_okay=False, help="Use emulators that a test keeps powered in this folder."
    ),
]
