"""`scotopic console`."""

from typing import Annotated

import typer

from scotopic.daemon.cli import options as opt


def console(
    port: Annotated[
        int, typer.Option(min=1, max=65529, help="The daemon's control port N. The page is on N+3.")
    ] = opt.DEFAULT_PORT,
    listen: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Also serve holders of a token on this address.")
    ] = None,
    tethered: opt.Tethered = False,
) -> None:
    """Serve the web console of a daemon on this machine. `serve` does this by itself."""
    from scotopic.daemon.console.launch import run_console

    run_console(port, listen, tethered=tethered)
