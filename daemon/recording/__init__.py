"""Writes recordings. `scotopic.client.recording` reads them."""

from scotopic.daemon.recording.writer import RecordingWriter

__all__ = ["RecordingWriter"]
