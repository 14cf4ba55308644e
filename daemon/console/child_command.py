"""A `scotopic` command that the console runs in a process of its own, so that no page waits for it."""

import subprocess
import sys
import tempfile


class ChildCommand:
    def __init__(self, *arguments: str) -> None:
        self._output = tempfile.TemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "scotopic.daemon", *arguments],
            stdin=subprocess.PIPE,
            stdout=self._output,
            stderr=self._output,
        )

    @property
    def running(self) -> bool:
        return self.process.poll() is None

    def last_words(self) -> str:
        """Call once it has ended."""
        self._output.seek(0)
        last_line = self._output.read().decode(errors="replace").strip().rpartition("\n")[2]
        return last_line.strip().removeprefix("scotopic: ")
