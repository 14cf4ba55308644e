"""The commands that run a daemon: `serve`, `run` and `replay`."""

import json
import math
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from scotopic.config.errors import ScotopicError
from scotopic.config.overrides import parse_assignments
from scotopic.daemon.cli import options as opt
from scotopic.daemon.cli.status_text import summary_lines
from scotopic.daemon.supervisor.options import DaemonOptions, Replay, SessionPlan

if TYPE_CHECKING:
    from scotopic.config.rig import Rig

_RecordFile = Annotated[
    Path | None, typer.Option("--record", metavar="FILE", help="Record to this new .mcap file.")
]


def serve(
    rig: opt.RigArgument,
    assignments: opt.Assignments = None,
    port: opt.Port = opt.DEFAULT_PORT,
    listen: opt.Listen = None,
    metrics_port: opt.MetricsPort = None,
    emulators: opt.Emulators = None,
    console: opt.Console = True,
    tethered: opt.Tethered = False,
) -> None:
    """Run the daemon and its web console, idle until started."""
    options = DaemonOptions(
        port, listen, emulators, metrics_port=metrics_port, console=console, tethered=tethered
    )
    _launch(rig, parse_assignments(assignments or []), None, options)


def run(
    rig: opt.RigArgument,
    duration_s: opt.Duration = None,
    cycles: opt.Cycles = None,
    until: opt.Until = None,
    resume: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Complete the integral scan that a recording stopped in."),
    ] = None,
    assignments: opt.Assignments = None,
    record: _RecordFile = None,
    no_record: opt.NoRecord = False,
    arm: opt.Arm = None,
    notes: opt.Notes = "",
    port: opt.Port = opt.DEFAULT_PORT,
    listen: opt.Listen = None,
    metrics_port: opt.MetricsPort = None,
    emulators: opt.Emulators = None,
    console: opt.Console = False,
    as_json: opt.AsJson = False,
) -> None:
    """Run one session in the foreground. The exit status is 0 only if it completed with nothing lost."""
    target = _recording_target(record, no_record)
    plan = SessionPlan(cycles, duration_s, arm, target, notes, until, resume.absolute() if resume else None)
    options = DaemonOptions(port, listen, emulators, metrics_port=metrics_port, console=console)
    run_session(rig, parse_assignments(assignments or []), plan, options, as_json)


def run_session(
    rig: str, changes: dict[str, Any], plan: SessionPlan, options: DaemonOptions, as_json: bool = False
) -> None:
    _conclude(_launch(rig, changes, plan, options), as_json)


def replay(
    recording: Annotated[Path, typer.Argument(metavar="FILE", help="A recording.")],
    speed: Annotated[str, typer.Option(metavar="X|max", help="Times the recorded pace, or flat out.")] = "1",
    pipelines: Annotated[
        str | None, typer.Option(metavar="RIG", help="Run this rig's pipelines instead of the recorded ones.")
    ] = None,
    assignments: opt.Assignments = None,
    record: _RecordFile = None,
    stay: Annotated[bool, typer.Option("--stay", help="Keep serving the results after the end.")] = False,
    port: opt.Port = opt.DEFAULT_PORT,
    listen: opt.Listen = None,
    console: opt.Console = False,
    tethered: opt.Tethered = False,
    as_json: opt.AsJson = False,
) -> None:
    """Feed a recording through the live path."""
    from scotopic.daemon.recording.replay_rig import replay_rig

    pace = _parse_speed(speed)
    plan = SessionPlan(record=_recording_target(record, False), notes=f"replay of {recording.name}")
    with replay_rig(recording, pipelines, parse_assignments(assignments or [])) as (rig, pinned):
        source = Replay(recording.absolute(), pace, pinned, stay)
        options = DaemonOptions(port, listen, replay=source, console=console, tethered=tethered)
        summary = _run_daemon(rig, options, plan)
    _conclude(summary, as_json)


def _launch(
    source: str, changes: dict[str, Any], plan: SessionPlan | None, options: DaemonOptions
) -> dict[str, Any] | None:
    from scotopic.config.rig_file import rig_path
    from scotopic.daemon.calibration.calibrated_rig import calibrated_rig

    rig = calibrated_rig(source, changes, partial(print, file=sys.stderr))
    return _run_daemon(rig, replace(options, rig_file=rig_path(source).absolute()), plan)


def _parse_speed(text: str) -> float | None:
    if text.lower() == "max":
        return None
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise typer.BadParameter("give a number above 0, or max", param_hint="--speed")


def _recording_target(record: Path | None, no_record: bool) -> Path | bool | None:
    opt.refuse_both(record, no_record)
    if record and record.exists():
        raise ScotopicError(f"{record} exists, and a recording never overwrites; choose another name")
    return record.absolute() if record else False if no_record else None


def _run_daemon(rig: "Rig", options: DaemonOptions, plan: SessionPlan | None) -> dict[str, Any] | None:
    from scotopic.daemon.cli.display import StatusDisplay
    from scotopic.daemon.monitoring.logs import daemon_log
    from scotopic.daemon.supervisor.launch import run_daemon

    with StatusDisplay(sys.stderr) as display, daemon_log(options.port, display.say):
        return run_daemon(rig, options, plan, display.show)


def _conclude(summary: dict[str, Any] | None, as_json: bool) -> None:
    if summary is None:
        raise ScotopicError("interrupted before the session began")
    print(json.dumps(summary) if as_json else "\n".join(summary_lines(summary)))
    if not is_flawless(summary):
        raise typer.Exit(1)


def is_flawless(summary: dict[str, Any]) -> bool:
    lost = [counts["lost"] for counts in summary["raw"].values()]
    lost.append((summary["recording"] or {}).get("lost_results", 0))
    return summary["outcome"] == "completed" and not any(lost) and not summary["faults"]
