"""The commands that keep and find work."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from scotopic.config.errors import InputError
from scotopic.daemon.cli import options as opt

if TYPE_CHECKING:
    from scotopic.client.library import Library, Listing

_Name = Annotated[str, typer.Argument(metavar="RECORDING", help="A file, or a name in the data folder.")]
_Figure = Annotated[
    Path | None, typer.Option(help="Also draw the last pictures into this .png or .pdf file.")
]


def _library(folder: Path | None = None) -> "Library":
    from scotopic.client.library import Library

    return Library(folder)


def recordings(
    terms: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[TERM]...",
            help="A word of the notes, rig=NAME, date=2026-03-14, or a setting such as delay_ps=1000:2000.",
        ),
    ] = None,
    folder: Annotated[Path | None, typer.Option(help="Look here, and not in the data folder.")] = None,
    figure: _Figure = None,
    as_json: opt.AsJson = False,
) -> None:
    """List the recordings that match every term, newest first."""
    library = _library(folder)
    found = library.find(*terms or ())
    if as_json:
        print(json.dumps([vars(one) for one in found]))
    elif found:
        _print_table([["recording", "started", "rig", "seconds", "outcome", "notes"], *map(_row, found)])
    else:
        print(f"{library.folder} has no recording" + " that matches" * bool(terms), file=sys.stderr)
    _draw(figure, [library.folder / one.name for one in found])


def inspect(name: _Name, figure: _Figure = None, as_json: opt.AsJson = False) -> None:
    """Print how a recording was made, what it holds and how it ended."""
    from scotopic.client.library import conditions, describe, setting_changes

    with _library().open(name) as recording:
        facts = {key: value for key, value in vars(describe(recording)).items() if key != "settings"}
        facts |= {"topics": recording.topics, "conditions": conditions(recording)}
        facts |= {"changes": setting_changes(recording), "damage": recording.damage}
    if as_json:
        print(json.dumps(facts))
    else:
        rows = [
            [f"at {time_s:.1f} s", f"{key} = {value}"]
            for time_s, changed in facts.pop("changes")
            for key, value in changed.items()
        ]
        settings = facts.pop("conditions")
        shown = {key: value for key, value in (facts | settings).items() if value not in (None, "", [])}
        _print_table([*([key, value] for key, value in shown.items() if key != "time_s"), *rows])
    _draw(figure, [recording.path])


def compare(
    names: Annotated[list[str], typer.Argument(metavar="RECORDING...", help="Two or more.")],
    figure: _Figure = None,
    as_json: opt.AsJson = False,
) -> None:
    """Print the settings, devices and calibrations in which recordings differ."""
    if len(names) < 2:
        raise InputError("give two recordings or more; `scotopic inspect` shows one")
    library = _library()
    differences, paths = library.compare(*names), [library.open(name).path for name in names]
    if as_json:
        print(json.dumps(differences))
    elif differences:
        _print_table(
            [["", *(path.name for path in paths)], *([key, *row] for key, row in differences.items())]
        )
    else:
        print("they were made with the same settings, devices and calibrations")
    _draw(figure, paths)


def notes(
    name: _Name,
    text: Annotated[str | None, typer.Argument(help="The new notes. Without it, they are printed.")] = None,
) -> None:
    """Read or replace a recording's notes. Its data is not touched."""
    with _library().open(name) as recording:
        if text is None:
            print("\n".join(map(_one_line, recording.notes.splitlines())))
        else:
            recording.notes = text


def again(
    name: _Name,
    rig: Annotated[
        str | None, typer.Option("--rig", metavar="RIG", help="Run this rig, and use no running daemon.")
    ] = None,
    arm: opt.Arm = None,
    no_record: opt.NoRecord = False,
    port: opt.Port = opt.DEFAULT_PORT,
    host: opt.Host = opt.DEFAULT_HOST,
    key: opt.KeyFile = None,
) -> None:
    """Record a new session with the settings and the length of a recording."""
    from scotopic.client import Client
    from scotopic.client.rerun import plan_rerun
    from scotopic.daemon.calibration.calibrated_rig import calibrated_rig
    from scotopic.daemon.cli.run import run_session
    from scotopic.daemon.supervisor.options import DaemonOptions, SessionPlan

    with _library().open(name) as recording:
        if rig is None:
            session = Client(port, host, key).again(recording.path, arm=arm, record=not no_record)
            print(f"session {session} started")
            return
        rerun = plan_rerun(recording, calibrated_rig(rig, {}, lambda _: None).to_document())
    plan = SessionPlan(**rerun.limits, arm=arm, record=not no_record, notes=rerun.notes)
    run_session(rig, rerun.changes, plan, DaemonOptions(port))


def save(
    file: Annotated[
        Path | None, typer.Argument(help="A new rig file to write, in place of changing the daemon's own.")
    ] = None,
    port: opt.Port = opt.DEFAULT_PORT,
) -> None:
    """Write the settings in force into the rig file. Its comments stay."""
    from scotopic.client import Client

    saved = Client(port).save_rig(file)
    for key, (old, new) in saved.items():
        print(f"{key}: {json.dumps(old)} -> {json.dumps(new)}")
    print(f"saved {len(saved)} changed setting" + "s" * (len(saved) != 1))


def keep(
    name: Annotated[str | None, typer.Argument(help="A name for it in the daemon's data folder.")] = None,
    notes: opt.Notes = "",
    port: opt.Port = opt.DEFAULT_PORT,
    host: opt.Host = opt.DEFAULT_HOST,
    key: opt.KeyFile = None,
) -> None:
    """Keep the daemon's present results as a recording, such as those of a change after the session."""
    from scotopic.client import Client

    print(Client(port, host, key).keep(name, notes=notes))


def _row(one: "Listing") -> list[Any]:
    outcome = one.outcome + f", {one.lost_frames:,} lost" * bool(one.lost_frames)
    seconds = "" if one.duration_s is None else f"{one.duration_s:.1f}"
    return [one.name, one.date[:16], one.rig, seconds, outcome, (one.notes or one.problem)[:200]]


def _one_line(value: Any) -> str:
    """Somebody else's notes must not steer the terminal."""
    text = ", ".join(map(str, value)) if isinstance(value, list) else "-" if value is None else str(value)
    return text if text.isprintable() else "".join(each if each.isprintable() else " " for each in text)


def _print_table(rows: list[list[Any]]) -> None:
    texts = [list(map(_one_line, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*texts, strict=True)]
    print("\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in texts))


def _draw(figure: Path | None, paths: list[Path]) -> None:
    if figure:
        from scotopic.daemon.library.thumbnails import MAX_PANELS, draw_last_pictures

        title = f"The first {MAX_PANELS} of {len(paths):,} recordings" if len(paths) > MAX_PANELS else ""
        draw_last_pictures(figure, paths[:MAX_PANELS], title)
