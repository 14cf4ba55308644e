"""How a daemon is launched, and what a session is asked to do."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Replay:
    path: Path
    speed: float | None
    """None is flat out."""
    pinned: tuple[str, ...] = ()
    """Dotted keys and tables that the recording's own setting changes must not touch."""
    stays: bool = False
    """Keep serving the last results after the end."""


@dataclass(frozen=True)
class DaemonOptions:
    port: int
    listen: str | None = None
    emulators: Path | None = None
    """The folder of emulators that another process keeps powered."""
    replay: Replay | None = None
    metrics_port: int | None = None
    console: bool = False
    tethered: bool = False
    """Shut down when standard input closes, so that a daemon run by a program never outlives it."""
    rig_file: Path | None = None
    """Only told to clients, which may save settings into it."""


@dataclass(frozen=True)
class SessionPlan:
    cycles: int | None = None
    duration_s: float | None = None
    arm: bool | None = None
    """By default only simulated lasers are armed."""
    record: bool | Path | None = None
    """By default only real hardware is recorded."""
    notes: str = ""
    until: str | None = None
    """A goal, which ends the session unless a limit comes first."""
    resume: Path | None = None
    """A recording whose stopped scan is completed. By default the session is that one scan, recorded."""
