"""Takes the console's port at once, and loads the web stack only when a browser first calls."""

import os
import secrets
import select
import signal
import socket
import ssl
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from scotopic.client.connection import LOOPBACK, PortOffset
from scotopic.config.errors import ScotopicError
from scotopic.daemon.processes.spawning import on_end_of_input

_EVERY_ADDRESS = "0.0.0.0"
_NICENESS = 5
_BELOW_NORMAL_PRIORITY_CLASS = 0x4000


class Remote(NamedTuple):
    """How to serve other machines."""

    address: str
    certificate: Path
    key: Path


def run_console(daemon_port: int, remote: Remote | None, *, tethered: bool) -> None:
    port = daemon_port + PortOffset.CONSOLE
    address, token, url = LOOPBACK, None, f"http://{LOOPBACK}:{port}/"
    if remote:
        _check_certificate(remote)
        address, token = remote.address.replace("*", _EVERY_ADDRESS), secrets.token_urlsafe(32)
        name = socket.gethostname() if address == _EVERY_ADDRESS else address
        url = f"https://{name}:{port}/?token={token}"
    with _listen_on(address, port) as listener, suppress(KeyboardInterrupt):
        _lower_priority()
        if tethered:
            _interrupt_at_end_of_input()
        print(f"console: {url}", file=sys.stderr)
        # The timeout lets an interrupt through on Windows.
        while not select.select([listener], [], [], 0.5)[0]:
            pass
        from scotopic.daemon.console.server import serve

        serve(listener, daemon_port, remote, token)


def _check_certificate(remote: Remote) -> None:
    """The server would read it only when the first browser calls."""
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(remote.certificate, remote.key, password="")
    except OSError as error:
        raise ScotopicError(
            f"cannot use the certificate {remote.certificate} with the key {remote.key} ({error.strerror}); "
            "give a pair of PEM files with no password"
        ) from error


def _listen_on(address: str, port: int) -> socket.socket:
    try:
        return socket.create_server((address, port))
    except OSError as error:
        raise ScotopicError(
            f"the console cannot listen on {address}:{port} ({error.strerror}); stop the program that "
            "holds the port, or check --port and that --listen is an address of this machine"
        ) from error


def _lower_priority() -> None:
    """Replays and exports inherit it."""
    if sys.platform == "win32":
        import ctypes

        this_process = ctypes.c_void_p(-1)
        ctypes.windll.kernel32.SetPriorityClass(this_process, _BELOW_NORMAL_PRIORITY_CLASS)
    else:
        os.nice(_NICENESS)


def _interrupt_at_end_of_input() -> None:
    # A shell's background job starts with the signal ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    on_end_of_input(lambda: signal.raise_signal(signal.SIGINT))
