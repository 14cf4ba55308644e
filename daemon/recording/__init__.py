"""Writes recordings, and prepares them for use. `scotopic.client.recording` reads them."""

from scotopic.daemon.recording.condition import recording_warnings
from scotopic.daemon.recording.recorded_rig import RecordedRig, recorded_rig
from scotopic.daemon.recording.writer import RecordingWriter

__all__ = ["RecordedRig", "RecordingWriter", "recorded_rig", "recording_warnings"]
