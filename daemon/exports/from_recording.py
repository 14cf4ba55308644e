"""Streams chosen topics of a recording into an output file."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import chain, islice
from pathlib import Path

from scotopic.client.recording import RecordedArray, Recording
from scotopic.client.recording_array import frame_count
from scotopic.client.recording_format import RAW_PREFIX, DamagedChunkError, Entry
from scotopic.client.stream import ASSET_PREFIX, SESSION_CHANGE, SESSION_START
from scotopic.config.errors import InputError
from scotopic.config.frames import Meta, Output
from scotopic.daemon.exports.changed_settings import ChangedSettings
from scotopic.daemon.exports.destination import (
    check_output_path,
    holds_one_picture,
    write_files,
    write_series,
    write_snapshot,
)
from scotopic.daemon.exports.pictures import is_picture
from scotopic.daemon.exports.point_cloud import is_depth
from scotopic.daemon.exports.recorded_series import recorded_series
from scotopic.daemon.exports.series import Snapshot
from scotopic.daemon.exports.time_tags import PHOTONS_TOPIC, ptu_files
from scotopic.daemon.recording.steady_clock import SteadyClock

DEFAULT_TOPICS = ("result/", RAW_PREFIX, ASSET_PREFIX)
_EVERYTHING = (-math.inf, math.inf)
_NOTES = (SESSION_CHANGE, "event")
_GLANCE_MESSAGES = 2000

_Filter = Callable[[Entry], bool]


@dataclass(frozen=True)
class Selection:
    """Ranges include their start and not their stop."""

    topics: Sequence[str] = DEFAULT_TOPICS
    """Prefixes. A file lists its arrays in this order."""
    cycles: tuple[float, float] = _EVERYTHING
    seconds: tuple[float, float] = _EVERYTHING
    """From the first raw block or result."""


def export_recording(
    recording: Recording,
    path: Path,
    selection: Selection,
    progress: Callable[[float], None] = lambda _: None,
    field_of_view_deg: float | None = None,
) -> list[Path]:
    """Only the chunks that hold the selection are read. Damaged ones are left out, and `damage` says so.

    `field_of_view_deg` is for a point cloud, in place of the recorded one.
    """
    check_output_path(path, *recording.paths, also=[".ptu"])
    if holds_one_picture(path):
        geometry = {"field_of_view_deg": field_of_view_deg} if field_of_view_deg else {}
        snapshot = snapshot_of(recording, selection, geometry)
        _check_not_empty(recording, selection, (topic for topic, fetch in snapshot.items() if fetch()))
        return write_snapshot(path, snapshot)
    clock = SteadyClock(recording)
    topics, wanted = _topics(recording, selection), _filter(clock, selection)
    if path.suffix.lower() == ".ptu":
        is_chosen = PHOTONS_TOPIC in topics
        blocks = partial(recording.select, lambda entry: entry.topic == PHOTONS_TOPIC and wanted(entry))
        if not (files := is_chosen and ptu_files(blocks)):
            raise InputError(
                f"{recording.path}: a .ptu file needs a LiDAR's raw timed photons, and there are none; "
                "check the range and the topics, or choose another format"
            )
        return write_files(path, files)

    def write() -> list[Path]:
        found = recording.arrays(*topics, *_NOTES, wanted=wanted)
        arrays = [array for topic in topics for array in found if array.topic == topic]
        _check_not_empty(recording, selection, (array.topic for array in arrays))
        origin, changes = _origin(recording, found), [each for each in found if each.topic == SESSION_CHANGE]
        serials = (span.entry.serial for array in changes for span in array.spans(0, len(array)))
        settings = ChangedSettings(origin["start"] or {}, list(zip(serials, origin["changes"], strict=True)))
        return write_series(path, recorded_series(arrays, clock, settings, progress), origin)

    try:
        return write()
    except DamagedChunkError:
        # Every format states its shapes first, so all the damage must be known before starting again.
        recording.verify(lambda entry: entry.topic in (*topics, *_NOTES) and wanted(entry), progress)
        return write()


def snapshot_of(recording: Recording, selection: Selection, geometry: Meta | None = None) -> Snapshot:
    """Each chosen topic's last frame, which is read only when it is asked for."""
    wanted = _filter(SteadyClock(recording), selection)
    return {
        topic: cache(partial(_last, recording, topic, wanted, geometry or {}))
        for topic in _topics(recording, selection)
    }


def result_suffixes(recording: Recording) -> list[str]:
    """The formats that suit a recording's results, judged from its two ends."""
    ends = (islice(each, _GLANCE_MESSAGES) for each in (recording.entries(), recording.entries_backwards()))
    results = [entry for entry in chain(*ends) if entry.topic.startswith("result/")]
    suits = {
        (".h5", ".npz", ".mat", ".tiff", ".csv"): bool(results),
        (".png", ".mp4", ".gif"): any(is_picture(entry.shape) for entry in results),
        (".ply",): any(is_depth(entry.topic) for entry in results),
    }
    return [suffix for suffixes, is_suited in suits.items() if is_suited for suffix in suffixes]


def _check_not_empty(recording: Recording, selection: Selection, found_topics: Iterable[str]) -> None:
    by_default = selection.topics == DEFAULT_TOPICS
    if not any(not (by_default and topic.startswith(ASSET_PREFIX)) for topic in found_topics):
        raise InputError(f"{recording.path}: has no frames to export; check the range and the topics")


def _last(recording: Recording, topic: str, wanted: _Filter, geometry: Meta) -> Output | None:
    """A preview counts only if nothing was finished."""

    def is_candidate(entry: Entry) -> bool:
        return entry.topic == topic and frame_count(entry) > 0 and wanted(entry)

    message = recording.last(lambda entry: entry.final and is_candidate(entry)) or recording.last(
        is_candidate
    )
    if message is None:
        return None
    data = message.array[-1] if topic.startswith(RAW_PREFIX) else message.array
    if not message.header.get("final", True) and not is_picture(data.shape) and is_picture(data.shape[1:]):
        data = data[len(data) // 2]  # A preview may be nothing but a stack.
    return Output(data, message.header.get("unit", ""), {**message.header, **geometry})


def _topics(recording: Recording, selection: Selection) -> list[str]:
    known = [topic for topic in recording.topics if topic != "event" and not topic.startswith("session/")]
    topics = []
    for prefix in selection.topics:
        matching = [prefix] if prefix in known else [topic for topic in known if topic.startswith(prefix)]
        if not matching and selection.topics != DEFAULT_TOPICS:
            raise InputError(
                f"{recording.path}: has no topic {prefix!r}; it holds {', '.join(known) or 'none'}"
            )
        topics += matching
    return _in_order(set(topics), recording, selection)


def _in_order(topics: set[str], recording: Recording, selection: Selection) -> list[str]:
    """As chosen, then as the rig lists its pipelines: not by which of them happened to be faster."""
    pipelines = [f"result/{name}/" for name in (_start(recording) or {}).get("rig", {}).get("pipelines", ())]

    def place(topic: str) -> list[list[bool]]:
        return [[not topic.startswith(prefix) for prefix in group] for group in (selection.topics, pipelines)]

    prefixes = {topic[: topic.rfind("/") + 1] for topic in topics if topic.startswith("result/")}
    stated = [topic for prefix in sorted(prefixes) for topic in _stated_order(recording, prefix)]
    return sorted(
        (topic for topic in dict.fromkeys([*stated, *recording.topics]) if topic in topics), key=place
    )


def _stated_order(recording: Recording, prefix: str) -> list[str]:
    """Each result lists its pipeline's outputs. Only previews, which list fewer, upset `topics`."""
    if next((entry.final for entry in recording.entries() if entry.topic.startswith(prefix)), True):
        return []
    finished = recording.select(lambda entry: entry.final and entry.topic.startswith(prefix))
    return next(([f"{prefix}{name}" for name in each.header.get("outputs", ())] for each in finished), [])


def _start(recording: Recording) -> Meta | None:
    return next((message.header for message in recording.messages(SESSION_START)), None)


def _filter(clock: SteadyClock, selection: Selection) -> _Filter:
    start_s, stop_s = selection.seconds

    def wanted(entry: Entry) -> bool:
        return entry.topic.startswith((ASSET_PREFIX, *_NOTES)) or (
            selection.cycles[0] <= (entry.cycle or 0) < selection.cycles[1]
            and (
                selection.seconds == _EVERYTHING
                or start_s <= clock.elapsed_s(entry.cycle, entry.time_s) < stop_s
            )
        )

    return wanted


def _origin(recording: Recording, arrays: list[RecordedArray]) -> Meta:
    def headers(topic: str) -> list[Meta]:
        own = (array for array in arrays if array.topic == topic)
        return [array.message(span).header for array in own for span in array.spans(0, len(array))]

    return {
        "file": recording.path.name,
        "start": (start := _start(recording)),
        "notes": start and recording.notes,
        "changes": headers(SESSION_CHANGE),
        "events": headers("event"),
        "end": recording.end,
        "cut_short": recording.cut_short,
        "damage": recording.damage,
    }
