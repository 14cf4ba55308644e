"""A child's standard input is a pipe from its parent. It closes when the parent goes, on every system."""

import os
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from typing import BinaryIO


def spawn(
    module: str, *arguments: str, first_line: bytes = b"", env: Mapping[str, str] = {}, output: int = 2
) -> subprocess.Popen[bytes]:
    """Run a module away from the terminal, so that Ctrl-C and a closed window reach only the parent."""
    flags = 0
    if sys.platform == "win32":
        flags = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", module, *arguments],
        stdin=subprocess.PIPE,
        stdout=output,  # By default standard error: a vendor library that prints must not spoil `--json`.
        stderr=subprocess.STDOUT,
        bufsize=0,
        env={**env, **os.environ},
        start_new_session=True,
        creationflags=flags,
    )
    assert process.stdin is not None
    process.stdin.write(first_line + b"\n")
    return process


def take_parent_pipe() -> BinaryIO:
    """The pipe from the parent, moved off descriptor 0: on Windows a read waiting there blocks DLL loads."""
    parent_pipe = os.fdopen(os.dup(0), "rb", buffering=0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    return parent_pipe


def on_end_of_input(action: Callable[[], None]) -> None:
    parent_pipe = take_parent_pipe()

    def wait() -> None:
        parent_pipe.read()
        action()

    threading.Thread(target=wait, daemon=True).start()
