"""The file for a bug report: versions, the rig, the report and the traffic with every device."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from scotopic.config.errors import ScotopicError


class Transcript:
    """It is written line by line, so that an interrupted run still leaves what led up to it."""

    def __init__(self, file: TextIO | None) -> None:
        self.is_kept = file is not None
        self._file = file
        self._started_s = time.monotonic()

    def write(self, text: str) -> None:
        if self._file:
            print(text, file=self._file, flush=True)

    def log(self, part: str, text: str) -> None:
        self.write(f"{time.monotonic() - self._started_s:10.3f} s  {part}  {text}")


@contextmanager
def open_transcript(path: Path | None) -> Iterator[Transcript]:
    if path is None:
        yield Transcript(None)
    elif path.exists():
        raise ScotopicError(f"{path} exists, and a transcript never overwrites; choose another name")
    else:
        with path.open("x", encoding="utf-8", errors="backslashreplace") as file:
            yield Transcript(file)
