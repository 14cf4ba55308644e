"""Writes the results that a daemon holds as a recording of their own."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from scotopic.client.stream import SESSION_START
from scotopic.client.wire import Message, encode
from scotopic.config.frames import Meta
from scotopic.config.rig import RecordingSettings
from scotopic.daemon.recording import RecordingWriter


def write_results(
    path: Path, frames: Sequence[Any], start: Meta, summary: Meta, limits: RecordingSettings
) -> None:
    """`frames` has three for each message, and `start` is the header of the `session/start`."""
    writer = RecordingWriter(
        path, file_limit_bytes=limits.file_limit_gb * 1e9, reserve_bytes=limits.reserve_gb * 1e9
    )
    with closing(writer):
        writer.write(encode(Message(SESSION_START, start)))
        for first in range(0, len(frames), 3):
            writer.write(frames[first : first + 3])
        writer.write(encode(Message("event", {**summary, "type": "end", "recording": None})))
