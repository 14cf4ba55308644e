"""The commands that talk to a running daemon."""

import json
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from scotopic.config.overrides import parse_assignments
from scotopic.daemon.cli import options as opt
from scotopic.daemon.cli.status_text import status_lines, summary_lines

if TYPE_CHECKING:
    from scotopic.client import Client


def _client(port: int, host: str, key: Path | None) -> "Client":
    from scotopic.client import Client

    return Client(port, host, key, timeout_s=3.0)


def start(
    duration_s: opt.Duration = None,
    cycles: opt.Cycles = None,
    until: opt.Until = None,
    resume: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Complete the integral scan that a recording stopped in."),
    ] = None,
    arm: opt.Arm = None,
    record: Annotated[
        str | None, typer.Option(metavar="NAME", help="Record under this name in the daemon's data folder.")
    ] = None,
    no_record: opt.NoRecord = False,
    notes: opt.Notes = "",
    port: opt.Port = opt.DEFAULT_PORT,
    host: opt.Host = opt.DEFAULT_HOST,
    key: opt.KeyFile = None,
) -> None:
    """Start a session."""
    opt.refuse_both(record, no_record)
    target = record or (False if no_record else None)
    session = _client(port, host, key).start(
        cycles=cycles, duration_s=duration_s, until=until, arm=arm, record=target, resume=resume, notes=notes
    )
    print(f"session {session} started")


def stop(
    port: opt.Port = opt.DEFAULT_PORT,
    host: opt.Host = opt.DEFAULT_HOST,
    key: opt.KeyFile = None,
    as_json: opt.AsJson = False,
) -> None:
    """End the session and print its summary."""
    summary = _client(port, host, key).stop()
    print(
        json.dumps(summary)
        if as_json
        else "\n".join(summary_lines(summary))
        if summary
        else "no session has run"
    )


def status(
    port: opt.Port = opt.DEFAULT_PORT,
    host: opt.Host = opt.DEFAULT_HOST,
    key: opt.KeyFile = None,
    as_json: opt.AsJson = False,
) -> None:
    """Print the daemon's state, rates, loss and device health."""
    state = _client(port, host, key).status()
    print(json.dumps(state) if as_json else "\n".join(status_lines(state)))


def set_settings(
    assignments: Annotated[
        list[str], typer.Argument(metavar="KEY=VALUE...", help="Such as delayer.delay_ps=1000.")
    ],
    port: opt.Port = opt.DEFAULT_PORT,
    host: opt.Host = opt.DEFAULT_HOST,
    key: opt.KeyFile = None,
) -> None:
    """Change device or pipeline settings, also during a session."""
    reply = _client(port, host, key).set(parse_assignments(assignments))
    for dotted_key, value in reply["changes"].items():
        section, _, rest = dotted_key.partition(".")
        device, _, field = rest.partition(".")
        applied = (
            reply.get("settings", {}).get(device, {}).get(field, value) if section == "devices" else value
        )
        note = "" if applied == value else f" (the device applied {applied})"
        print(
            f"{dotted_key} = {value}{note}" + ("" if reply["applied"] else " (once this sweep or scan ends)")
        )


def arm(
    port: opt.Port = opt.DEFAULT_PORT, host: opt.Host = opt.DEFAULT_HOST, key: opt.KeyFile = None
) -> None:
    """Let the laser emit for the rest of the running session."""
    _client(port, host, key).arm()
    print("armed")


def disarm(
    latch: Annotated[
        bool, typer.Option("--latch/--no-latch", help="Keep it locked until `scotopic release`.")
    ] = True,
    port: opt.Port = opt.DEFAULT_PORT,
    host: opt.Host = opt.DEFAULT_HOST,
    key: opt.KeyFile = None,
) -> None:
    """LASER OFF: lock the laser and cancel any calibration or scan. A session goes on."""
    if _client(port, host, key).disarm(latch=latch):
        print("lasers are locked" + ", and stay so until `scotopic release`" * latch)
    else:
        print("this rig controls no laser; if one is on, switch it off by hand")


def release(
    rig: Annotated[
        str | None, typer.Option("--rig", metavar="RIG", help="Release this rig's, with no daemon running.")
    ] = None,
    port: opt.Port = opt.DEFAULT_PORT,
    host: opt.Host = opt.DEFAULT_HOST,
    key: opt.KeyFile = None,
) -> None:
    """End LASER OFF, so that the laser can be armed again. Nothing emits yet."""
    if rig is None:
        _client(port, host, key).release()
    else:
        from scotopic.config.rig_file import load_rig
        from scotopic.daemon.storage.laser_latch import LaserLatch

        checked = load_rig(rig)
        LaserLatch(checked, checked.devices).release()
    print("LASER OFF is released; the laser stays locked until it is armed")


def watch(
    topics: Annotated[
        list[str] | None,
        typer.Argument(metavar="[TOPIC]...", help="Print a line for each message on these topics."),
    ] = None,
    duration_s: opt.Duration = None,
    port: opt.Port = opt.DEFAULT_PORT,
    host: opt.Host = opt.DEFAULT_HOST,
    key: opt.KeyFile = None,
) -> None:
    """Follow the daemon's status and events, or its messages, until Ctrl-C."""
    client = _client(port, host, key)
    until_s = time.monotonic() + (duration_s or float("inf"))
    with suppress(KeyboardInterrupt):
        _watch_messages(client, topics, until_s) if topics else _watch_status(client, until_s)


def _watch_status(client: "Client", until_s: float) -> None:
    from scotopic.daemon.cli.display import StatusDisplay
    from scotopic.daemon.monitoring.logs import event_level

    next_event = client.status()["next_event_seq"]
    with StatusDisplay(sys.stdout, first_line_now=True) as display:
        while time.monotonic() < until_s:
            for event in client.events(next_event):
                display.say(event["message"], event_level(event["type"]))
                next_event = event["seq"] + 1
            display.show(client.status())
            time.sleep(0.25)


def _watch_messages(client: "Client", topics: list[str], until_s: float) -> None:
    with client.subscribe(*topics) as subscriber:
        while time.monotonic() < until_s:
            if message := subscriber.receive(0.25):
                header = message.header
                content = (
                    header.get("message") or f"{header['dtype']} {tuple(header['shape'])} {header['unit']}"
                )
                gap = f" (missed {message.missed})" if message.missed else ""
                print(f"{message.topic} #{header['seq']} {content}{gap}", flush=True)
