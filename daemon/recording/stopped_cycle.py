"""The cycle that a recorded session left unfinished, which a later session can complete."""

from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path

from scotopic.client.recording import Recording
from scotopic.client.recording_array import frame_count
from scotopic.client.recording_format import RAW_PREFIX, Entry
from scotopic.client.stream import SESSION_CHANGE, SESSION_START, message_block
from scotopic.config.errors import InputError
from scotopic.config.frames import RawBlock
from scotopic.config.overrides import look_up
from scotopic.config.rig import Rig
from scotopic.daemon.recording.recorded_rig import recorded_rig


def check_resumable(path: Path, rig: Rig) -> None:
    """Refuse unless `rig` would take the missing frames just as the recorded ones were taken."""
    if not (keys := rig.sequence.resume_keys(rig)):
        raise InputError(f"the {rig.bench} bench cannot resume a cycle; start a new session")
    with Recording(path) as recording, recorded_rig(recording) as recorded:
        first = min(entry.serial for entry in _stopped_cycle(recording))
        state = recording.last(
            lambda one: one.topic in (SESSION_START, SESSION_CHANGE) and one.serial < first
        )
        before, now = recorded.at(state.header if state else recording.start).to_document(), rig.to_document()
    for key in ("bench", "simulated", *keys):
        if look_up(before, key) != look_up(now, key):
            raise InputError(
                f"{path.name}: was taken with {key} = {look_up(before, key)}, which is now "
                f"{look_up(now, key)}; set it back to resume"
            )


def is_of_resumable_bench(recording: Recording) -> bool:
    with recorded_rig(recording) as recorded:
        rig = recorded.at(recording.start)
    return bool(rig.sequence.resume_keys(rig))


def taken_blocks(path: Path) -> Iterator[RawBlock]:
    """Those of the stopped cycle that have frames and can be read."""
    with Recording(path) as recording:
        serials = {entry.serial for entry in _stopped_cycle(recording) if frame_count(entry)}
        yield from map(message_block, recording.select(lambda entry: entry.serial in serials))


def _stopped_cycle(recording: Recording) -> list[Entry]:
    """The last cycle's blocks, from its end. One that ended with frames missing counts too."""
    raw = (entry for entry in recording.entries_backwards() if entry.topic.startswith(RAW_PREFIX))
    if (last := next(raw, None)) is None:
        raise InputError(f"{recording.path.name}: holds no raw frames to go on from; start a new session")
    entries = [last, *takewhile(lambda entry: entry.cycle == last.cycle, raw)]
    if last.ends_cycle and all(map(frame_count, entries)):
        raise InputError(f"{recording.path.name}: its last scan is complete, so there is nothing to resume")
    return entries
