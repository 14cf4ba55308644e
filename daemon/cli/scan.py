"""`scotopic scan`."""

import json
import math
import sys
import threading
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from scotopic.config.errors import InputError, ScotopicError
from scotopic.config.overrides import parse_assignments
from scotopic.daemon.cli import options as opt
from scotopic.daemon.processes.spawning import on_end_of_input


def scan(
    axes: Annotated[
        list[str], typer.Argument(metavar="KEY=LIST...", help="A LIST is 1,2,5 or START:STOP:COUNT.")
    ],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="OUT.h5", help="A new file.")],
    rig: opt.OwnRig = None,
    recording: Annotated[
        str | None, typer.Option(metavar="NAME", help="Scan pipelines' settings on this recording instead.")
    ] = None,
    assignments: opt.Assignments = None,
    cycles: Annotated[
        int | None,
        typer.Option(
            "--frames", metavar="N", min=1, help="Windows, sweeps or scans at each point. Default: 1."
        ),
    ] = None,
    duration_s: opt.Duration = None,
    until: opt.Until = None,
    settle_s: Annotated[
        float,
        typer.Option("--settle", metavar="S", min=0, max=86_400, help="Wait so long before each point."),
    ] = 0.0,
    resume: Annotated[bool, typer.Option("--resume", help="Measure the points that OUT.h5 lacks.")] = False,
    arm: opt.Arm = None,
    record: Annotated[
        bool | None, typer.Option("--record/--no-record", help="Record each point, as real hardware does.")
    ] = None,
    notes: opt.Notes = "",
    port: opt.OwnPort = None,
    host: opt.Host = opt.DEFAULT_HOST,
    key: opt.KeyFile = None,
    as_json: opt.AsJson = False,
    tethered: opt.Tethered = False,
    live_only: Annotated[bool, typer.Option("--live-only", hidden=True)] = False,
) -> None:
    """Step settings through a grid, with one session at each point, into one labelled data set."""
    from scotopic.daemon.scans.grid import Grid

    def report(progress: Any) -> None:
        print(json.dumps(progress), flush=True) if as_json else say(progress_text(progress))

    grid, changes = Grid.parse(axes), parse_assignments(assignments or [])
    if rig and recording:
        raise InputError("--rig and --recording contradict each other; give one")
    if changes and not (rig or recording):
        raise InputError("--set goes with --rig or --recording; change a running daemon with `scotopic set`")
    if math.isnan(settle_s):
        raise InputError("--settle needs a number of seconds")
    say, cancel = partial(print, file=sys.stderr, flush=True), threading.Event()
    if tethered:
        on_end_of_input(cancel.set)
    from scotopic.client import Client
    from scotopic.client.library import Library
    from scotopic.daemon.scans.job import Job
    from scotopic.daemon.scans.progress import progress_text
    from scotopic.daemon.scans.scan_file import check_scan_path

    check_scan_path(output, resume=resume)
    job = Job(
        grid, output, cycles, duration_s, until, settle_s, arm, record, notes, resume, report, say, cancel
    )
    if recording:
        with Library().open(recording) as recorded:
            lost = job.on_recording(recorded, changes, live_only=live_only)
    elif rig:
        lost = job.on_own_daemon(rig, changes, port)
    else:
        lost = job.on_daemon(Client(port or opt.DEFAULT_PORT, host, key))
    if not as_json:
        print(output)
    if lost and not recording:
        raise ScotopicError(f"{output} is complete, but {lost:,} frames were lost; see its lost_frames")
