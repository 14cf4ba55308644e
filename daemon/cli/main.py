"""Assembles the command line, and turns expected errors into one line."""

import io
import os
import sys
from collections.abc import Callable
from functools import wraps

import typer

from scotopic.config.errors import ScotopicError
from scotopic.daemon.cli import (
    align,
    calibrate,
    console,
    control,
    demo,
    doctor,
    export,
    init,
    library,
    network,
    reprocess,
    run,
    scan,
)
from scotopic.daemon.processes.threads import SHORT_SPIN

_COMMANDS: dict[str, Callable[..., None]] = {
    "demo": demo.demo,
    "serve": run.serve,
    "start": control.start,
    "stop": control.stop,
    "status": control.status,
    "set": control.set_settings,
    "watch": control.watch,
    "arm": control.arm,
    "disarm": control.disarm,
    "release": control.release,
    "console": console.console,
    "run": run.run,
    "scan": scan.scan,
    "replay": run.replay,
    "again": library.again,
    "save": library.save,
    "keep": library.keep,
    "recordings": library.recordings,
    "inspect": library.inspect,
    "compare": library.compare,
    "notes": library.notes,
    "export": export.export,
    "reprocess": reprocess.reprocess,
    "init": init.init,
    "doctor": doctor.doctor,
    "align": align.align,
    "calibrate": calibrate.calibrate,
    "keys": network.keys,
    "worker": network.worker,
}


def _group(summary: str) -> typer.Typer:
    return typer.Typer(
        help=summary,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )


def build_app(first_word: str) -> typer.Typer:
    """For a built-in command, that one alone: finding the plug-ins' takes longer than it does."""
    app = _group("Acquire and reconstruct on low-light imaging benches.")
    if first_word in _COMMANDS:
        app.callback()(lambda: None)  # Without one, typer drops the name of a sole command.
        app.command(first_word)(_COMMANDS[first_word])
        return app
    from scotopic.config.plugins import load_plugin, plugin_names

    for name, command in _COMMANDS.items():
        app.command(name)(command)
    reconstruct = _group("Reconstruct from a file.")
    app.add_typer(reconstruct, name="reconstruct")
    for parent, group in ((reconstruct, "reconstruct_commands"), (app, "commands")):
        for name in plugin_names(group):
            try:
                command = load_plugin(group, name)
                parent.command(name)(_with_kernels(command) if parent is reconstruct else command)
            except ScotopicError as error:
                # One broken plug-in must not take `stop` away from the operator.
                parent.command(name, help=f"Unavailable: {error}")(_failing(error))
    return app


def _with_kernels(command: Callable[..., None]) -> Callable[..., None]:
    @wraps(command)
    def reporting(**arguments: object) -> None:
        from scotopic.daemon.processes.compilation import reporting_compilation

        with reporting_compilation():
            command(**arguments)

    return reporting


def _failing(error: ScotopicError) -> Callable[[], None]:
    def command() -> None:
        raise error

    return command


def main() -> None:
    os.environ.update(SHORT_SPIN | os.environ)
    # Windows gives a pipe or a file an encoding that lacks most letters. Standard error escapes them already.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        build_app("".join(sys.argv[1:2]))(prog_name="scotopic")
    except (ScotopicError, OSError) as error:
        sys.exit(f"scotopic: {error}")
