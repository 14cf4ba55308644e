"""`scotopic scan` as a child process, which stops when this program does."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from scotopic.client.connection import RefusedError
from scotopic.client.header import encode_header

_EXIT_S = 120.0


def axis_text(key: str, values: Iterable[Any] | str) -> str:
    """`KEY=LIST`. A text is the list as it would be typed."""
    if isinstance(values, str):
        return f"{key}={values}"
    listed = encode_header({"": list(values)}).decode()
    return f"{key}={listed.partition('[')[2].rpartition(']')[0]}"


class ScanProcess:
    def __init__(self, axes: Iterable[str], options: Mapping[str, Any]) -> None:
        """An option that is None is left out, and one that is False becomes `--no-...`."""
        words = [
            f"--{name}" if value is True else f"--no-{name}" if value is False else f"--{name}={value}"
            for name, value in options.items()
            if value is not None
        ]
        command = [
            sys.executable,
            "-P",
            "-X",
            "utf8",
            "-m",
            "scotopic.daemon",
            "scan",
            "--json",
            "--tethered",
        ]
        self._said = tempfile.TemporaryFile()  # noqa: SIM115
        self._process = subprocess.Popen(
            [*command, *words, "--", *axes], stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._said
        )

    def cancel(self) -> None:
        """From any thread. The points so far are kept."""
        assert self._process.stdin
        self._process.stdin.close()

    def follow(self, progress: Callable[[dict[str, Any]], object]) -> list[str]:
        """Return its warnings once every point is in the file, or else raise `RefusedError`."""
        assert self._process.stdout
        is_complete = False
        with self._said, self._process:
            try:
                # A user's own method may print too.
                for line in (line for line in self._process.stdout if line.startswith(b'{"done"')):
                    report = json.loads(line)
                    is_complete = report["done"] == report["total"]
                    progress(report)
            finally:
                self.cancel()
                self._process.wait(_EXIT_S)
            self._said.seek(0)
            lines = [
                line.removeprefix("scotopic: ")
                for line in self._said.read().decode(errors="replace").splitlines()
            ]
        if not is_complete:
            raise RefusedError("".join(lines[-1:]) or "the scan's process was killed; resume it")
        return lines
