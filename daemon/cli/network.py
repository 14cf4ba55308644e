"""The commands for more than one machine: `keys` and `worker`."""

import logging
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import quote

import typer

from scotopic.daemon.cli import options as opt


def keys(
    name: Annotated[
        str | None, typer.Argument(help="Who the new key is for. With no name, list the keys.")
    ] = None,
    role: Annotated[
        Literal["watch", "control", "worker"], typer.Option(help="What the key's holder may do.")
    ] = "watch",
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The key file; NAME.key by default.")
    ] = None,
    revoke: Annotated[bool, typer.Option("--revoke", help="Withdraw the key instead.")] = False,
) -> None:
    """Make, list or revoke the CURVE keys that other machines need."""
    from scotopic.daemon.storage.keys import KeyRing

    ring = KeyRing()
    if name is None:
        listed = [f"{holder}: {right}" for holder, right in ring.clients().items()]
        print(
            "\n".join(listed)
            or "There are no keys. `scotopic keys NAME --role watch|control|worker` makes one."
        )
    elif revoke:
        ring.revoke(name)
        print(f"revoked {name}; a running daemon cuts its connections within a second")
    else:
        key_file = output or Path(f"{quote(name, safe='')}.key")
        ring.issue(name, role, key_file)
        print(f"wrote {key_file}; move it to the other machine and pass it as --key")


def worker(
    pipeline: Annotated[
        str, typer.Argument(help="The name of a pipeline with `remote = true` in the daemon's rig.")
    ],
    port: opt.Port = opt.DEFAULT_PORT,
    host: opt.Host = opt.DEFAULT_HOST,
    key: opt.KeyFile = None,
) -> None:
    """Run one of a daemon's pipelines on this machine, until Ctrl-C."""
    from scotopic.client.connection import Daemon
    from scotopic.daemon.hosts.remote_worker import work_for

    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%H:%M:%S")
    logging.getLogger("scotopic").setLevel(logging.INFO)
    with suppress(KeyboardInterrupt):
        work_for(Daemon.at(port, host, key), pipeline)
