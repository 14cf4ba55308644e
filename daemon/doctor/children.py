"""Runs probes in child processes, so that a vendor library that hangs or crashes costs only its own probe."""

import json
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from queue import Empty, Queue
from typing import IO, Any

from scotopic.daemon.doctor.finding import Finding
from scotopic.daemon.doctor.transcript import Transcript

MARK = "scotopic-doctor "
"""Starts each line of a child's own. The others were printed by a vendor's library."""

_START_S = 120.0
_LINE_BYTES = 65_536
_UNKNOWN_STATE = "Until it answers, treat a laser as emitting and a stage as free to move."


@dataclass(frozen=True)
class Probe:
    name: str
    """A function in `probes`."""
    part: str
    arguments: dict[str, Any] = field(default_factory=dict)


def run_probes(probes: Iterable[Probe], step_timeout_s: float, transcript: Transcript) -> Iterator[Finding]:
    """One child takes the probes in turn. If it is lost, a new one takes those that are left."""
    waiting = deque(probes)
    while waiting:
        child = _Child(waiting, transcript)
        try:
            while waiting and child.is_usable:
                yield from child.follow(waiting.popleft(), step_timeout_s)
        finally:
            child.end()


def _parse(line: bytes) -> tuple[str, Any]:
    text = line.decode(errors="replace").strip()
    if text.startswith(MARK):
        # A crash can cut the line short.
        with suppress(ValueError):
            kind, value = json.loads(text.removeprefix(MARK))
            return kind, value
    return "log", text


class _Child:
    def __init__(self, probes: Iterable[Probe], transcript: Transcript) -> None:
        self.is_usable = True
        self._transcript = transcript
        self._lines: Queue[bytes] = Queue(1000)
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "scotopic.daemon.doctor"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        assert self._process.stdin
        order = {"probes": [asdict(probe) for probe in probes], "logged": transcript.is_kept}
        self._process.stdin.write(json.dumps(order).encode() + b"\n")
        self._process.stdin.flush()
        threading.Thread(target=self._read, args=(self._process.stdout,), daemon=True).start()

    def follow(self, probe: Probe, step_timeout_s: float) -> Iterator[Finding]:
        step, allowed_s, since_s = "starting", _START_S, time.monotonic()
        while line := self._next_line(since_s + allowed_s):
            kind, value = _parse(line)
            if kind == "done":
                return
            if kind == "finding":
                yield Finding(**value)
            elif value:
                self._transcript.log(probe.part, value)
            if kind == "step":
                step, allowed_s, since_s = value, step_timeout_s, time.monotonic()
        self.is_usable = False
        if line is None:
            text = f"hung for {allowed_s:g} s while {step}"
            advice = (
                "Switch the device off and on and check its cable, or raise --timeout if it is just slow."
            )
        else:
            text = f"its process crashed while {step} (exit status {self._process.wait(_START_S)})"
            advice = "Reinstall the vendor's software. If that fails, send a report with --transcript."
        yield Finding(
            "problem", probe.part, text, f"{advice} {_UNKNOWN_STATE * (probe.name == 'examine')}".strip()
        )

    def end(self) -> None:
        assert self._process.stdin
        self._process.kill()
        self._process.stdin.close()
        # Even a killed process lingers while it is stuck in a kernel driver.
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(5.0)

    def _next_line(self, deadline_s: float) -> bytes | None:
        """Empty once the child has gone, and None at the deadline."""
        if (left_s := deadline_s - time.monotonic()) > 0:
            with suppress(Empty):
                return self._lines.get(timeout=left_s)
        return None

    def _read(self, output: IO[bytes]) -> None:
        with output:
            while line := output.readline(_LINE_BYTES):
                self._lines.put(line)
        self._lines.put(b"")
