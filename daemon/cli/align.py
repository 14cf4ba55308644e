"""`scotopic align`."""

import json
import math
import shlex
import sys
import time
from contextlib import ExitStack, suppress

from scotopic.config.overrides import parse_assignments
from scotopic.daemon.cli import options as opt


def align(
    rig: opt.OwnRig = None,
    assignments: opt.Assignments = None,
    arm: opt.Arm = None,
    duration_s: opt.Duration = None,
    port: opt.OwnPort = None,
    host: opt.Host = opt.DEFAULT_HOST,
    key: opt.KeyFile = None,
) -> None:
    """Show large live figures to align the bench by. Nothing is recorded, and settings go back afterwards."""
    from scotopic.client import Client
    from scotopic.client.alignment import aid_of
    from scotopic.config.rig_file import load_rig
    from scotopic.daemon.cli.align_terminal import print_readings, show_on_screen
    from scotopic.daemon.processes.background import background_daemon

    changes, alignment = parse_assignments(assignments or []), None
    show = show_on_screen if sys.stdin.isatty() and sys.stdout.isatty() else print_readings
    try:
        with suppress(KeyboardInterrupt), ExitStack() as stack:
            if rig:
                loaded = load_rig(rig, changes)
                changes["pipelines"] = aid_of(loaded.bench).pipelines
                print(f"starting {loaded.name}", file=sys.stderr, flush=True)
                # `scotopic disarm` must find a real bench where it always does.
                port = port or (None if loaded.simulated else opt.DEFAULT_PORT)
                client = Client(stack.enter_context(background_daemon(rig, changes, port=port)).port)
            else:
                client = Client(port or opt.DEFAULT_PORT, host, key)
            alignment = stack.enter_context(client.align(None if rig else changes, arm=arm))
            show(alignment, time.monotonic() + (duration_s or math.inf))
    finally:
        if alignment and (turned := alignment.turned_settings()):
            words = (f"{key}={json.dumps(value, separators=(',', ':'))}" for key, value in turned.items())
            print(f"You ended at {shlex.join(words)}, which is not kept.")
