"""`scotopic replay --speed max` of a full-rate recording, with every reconstruction made."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from live import run
from peers.hardware import Job
from peers.report import Row

DURATION_S = 10
CAMERA_FRAMES_PER_S = 225_000


def session_problem(summary: dict) -> str:
    lost, skipped = summary["raw"]["spad"]["lost"], summary["results"]["knn"]["skipped"]
    if summary["outcome"] != "completed":
        return f"the session {summary['outcome']}"
    return f"{lost:,} frames lost, {skipped} reconstructions skipped" if lost or skipped else ""


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "full-rate.mcap"
        run("recorded", "run", "sim-lidar-max", f"--duration={DURATION_S}", "--record", path)
        summary = run("replayed", "replay", path, "--speed=max")
        size_bytes = path.stat().st_size
    frames = summary["raw"]["spad"]["frames"]
    yield Row(
        "Replay of sim-lidar-max",
        summary["duration_s"],
        "the camera",
        frames / CAMERA_FRAMES_PER_S,
        target=2,
        # Out of the file, into a socket and out of it.
        job=Job(copied_bytes=3 * size_bytes),
        frames=frames,
        note=f"{summary['results']['knn']['frames']} depth maps from {size_bytes / 1e6:.0f} MB.",
        problem=session_problem(summary),
    )
