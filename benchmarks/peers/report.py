"""A row of the comparison, and the Markdown table that the rows make."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from peers.hardware import Hardware, Job


@dataclass(frozen=True)
class Row:
    work: str
    ours_s: float = 0.0
    peer: str = ""
    peer_s: float = 0.0
    """For a row with a fixed target and no peer, the time allowed."""
    target: float | None = 1.0
    """The least `peer_s / ours_s`. None for a row that is only reported."""
    job: Job = field(default_factory=Job)
    frames: int = 0
    """If given, times are shown as frames/s."""
    note: str = ""
    problem: str = ""
    """Why the row fails whatever its speed, such as answers that differ."""

    @property
    def met(self) -> bool:
        return not self.problem and self.peer_s >= (self.target or 0) * self.ours_s

    def figure(self, seconds: float) -> str:
        return rate(self.frames, seconds) if self.frames else duration(seconds)

    def cells(self, hardware: Hardware) -> list[str]:
        if not self.ours_s:
            return [self.work, "", "", "", "", f"no: {self.problem}", ""]
        limit_s, limit = hardware.limit(self.job)
        verdict = "yes" if self.met else f"no: {self.problem}" if self.problem else "no"
        return [
            self.work,
            self.figure(self.ours_s),
            f"{self.peer}: {self.figure(self.peer_s)}",
            f"{self.peer_s / self.ours_s:.3g}x",
            f"{self.target:g}x" if self.target else "none",
            verdict if self.target or self.problem else "",
            f"{self.ours_s / limit_s:,.1f}x from {self.figure(limit_s)} ({limit})",
        ]


def duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{seconds * 1e3:.3g} ms"


def rate(frames: int, seconds: float) -> str:
    return f"{float(f'{frames / seconds:.3g}'):,.0f} frames/s"


def append_row(path: Path, row: Row) -> None:
    with path.open("a") as file:
        print(json.dumps(asdict(row), default=float), file=file)


def read_rows(path: Path) -> list[Row]:
    documents = map(json.loads, path.read_text().splitlines())
    return [Row(**document | {"job": Job(**document["job"])}) for document in documents]


def print_table(rows: Sequence[Row], hardware: Hardware) -> None:
    titles = ["Work", "Scotopic", "Best peer", "Ratio", "Target", "Met", "Distance to the limit"]
    table = [titles, *(row.cells(hardware) for row in rows)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    table.insert(1, ["-" * width for width in widths])
    for cells in table:
        print("|", " | ".join(map(str.ljust, cells, widths)), "|")
    print(f"\n{hardware}\n")
    for row in rows:
        if row.note:
            print(f"- {row.work}: {row.note}")
