"""Assembles the command line, and turns expected errors into one line."""

import sys
from collections.abc import Callable

import typer

from scotopic.config.errors import ScotopicError
from scotopic.config.plugins import load_plugin, plugin_names
from scotopic.daemon.cli import (
    calibrate,
    console,
    control,
    demo,
    doctor,
    export,
    init,
    network,
    reprocess,
    run,
)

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
    "console": console.console,
    "run": run.run,
    "replay": run.replay,
    "export": export.export,
    "reprocess": reprocess.reprocess,
    "init": init.init,
    "doctor": doctor.doctor,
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


def build_app() -> typer.Typer:
    app = _group("Acquire and reconstruct on low-light imaging benches.")
    for name, command in _COMMANDS.items():
        app.command(name)(command)
    reconstruct = _group("Reconstruct from a file.")
    app.add_typer(reconstruct, name="reconstruct")
    for parent, group in ((reconstruct, "reconstruct_commands"), (app, "commands")):
        for name in plugin_names(group):
            try:
                parent.command(name)(load_plugin(group, name))
            except ScotopicError as error:
                # One broken plug-in must not take `stop` away from the operator.
                parent.command(name, help=f"Unavailable: {error}")(_failing(error))
    return app


def _failing(error: ScotopicError) -> Callable[[], None]:
    def command() -> None:
        raise error

    return command


def main() -> None:
    try:
        build_app()(prog_name="scotopic")
    except (ScotopicError, OSError) as error:
        sys.exit(f"scotopic: {error}")
