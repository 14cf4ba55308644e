"""What anyone who has used a recording must be told about it."""

from scotopic.client.recording import Recording


def recording_warnings(recording: Recording) -> list[str]:
    """Call it after reading, since damage is found as chunks are read."""
    cut = f"{recording.paths[-1].name}: was cut short, so it ends before its session did"
    return [*recording.damage, *([cut] if recording.cut_short else [])]
