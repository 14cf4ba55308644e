"""Streams chosen topics of a recording into an output file."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from scotopic.client.recording import RecordedArray, Recording
from scotopic.client.recording_array import Span
from scotopic.client.recording_format import RAW_PREFIX, Entry
from scotopic.client.stream import ASSET_PREFIX, SESSION_CHANGE, SESSION_START
from scotopic.config.errors import InputError
from scotopic.config.frames import Meta, Output
from scotopic.daemon.exports.destination import check_output_path, write_series
from scotopic.daemon.exports.series import Series

DEFAULT_TOPICS = ("result/", RAW_PREFIX, ASSET_PREFIX)
_EVERYTHING = (-math.inf, math.inf)
_CHECKING_SHARE = 0.2
_KEPT_MESSAGES = 10_000
_STORAGE_FIELDS = ("version", "dtype", "shape", "encoding", "unit")


@dataclass(frozen=True)
class Selection:
    """Ranges include their start and not their stop."""

    topics: Sequence[str] = DEFAULT_TOPICS
    """Prefixes. A file lists its arrays in this order."""
    cycles: tuple[float, float] = _EVERYTHING
    seconds: tuple[float, float] = _EVERYTHING
    """From the first raw block or result."""


def export_recording(
    recording: Recording, path: Path, selection: Selection, progress: Callable[[float], None] = lambda _: None
) -> None:
    """Frames in damaged chunks are left out, and `recording.damage` says so afterwards."""
    check_output_path(path, *recording.paths)
    topics, wanted = _topics(recording, selection), _filter(recording, selection)
    # Every format states its shapes first, so the damaged chunks must be known before writing.
    recording.verify(
        lambda entry: entry.topic in topics and wanted(entry), lambda share: progress(share * _CHECKING_SHARE)
    )
    arrays = _in_order(recording.arrays(*topics, wanted=wanted), recording, selection)
    if all(array.topic.startswith(ASSET_PREFIX) for array in arrays) and (
        not arrays or selection.topics == DEFAULT_TOPICS
    ):
        raise InputError(f"{recording.path}: has no frames to export; check the range and the topics")
    total, done = sum(math.prod(array.shape) for array in arrays) or 1, 0

    def count(values: int) -> None:
        nonlocal done
        done += values
        progress(_CHECKING_SHARE + (1 - _CHECKING_SHARE) * done / total)

    series, seen = [], Counter[str]()
    for array in arrays:
        name = re.sub(r"[^\w/-]", "_", array.topic).lstrip("/")
        seen[name] += 1
        series.append(_series(name if seen[name] == 1 else f"{name}.{seen[name]}", array, count))
    write_series(path, series, _origin(recording))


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
    return list(dict.fromkeys(topics))


def _in_order(arrays: list[RecordedArray], recording: Recording, selection: Selection) -> list[RecordedArray]:
    """As chosen, then as the rig lists its pipelines: not by which of them happened to be faster."""
    start = next(recording.messages(SESSION_START), None)
    pipelines = [
        f"result/{name}/" for name in (start.header.get("rig", {}).get("pipelines", ()) if start else ())
    ]

    def place(array: RecordedArray) -> list[list[bool]]:
        return [
            [not array.topic.startswith(prefix) for prefix in group]
            for group in (selection.topics, pipelines)
        ]

    return sorted(arrays, key=place)


def _filter(recording: Recording, selection: Selection) -> Callable[[Entry], bool]:
    timed = (entry for entry in recording.entries() if entry.topic.startswith((RAW_PREFIX, "result/")))
    first_s = next((entry.time_s for entry in timed), None) or 0.0

    def wanted(entry: Entry) -> bool:
        return entry.topic.startswith(ASSET_PREFIX) or (
            selection.cycles[0] <= (entry.cycle or 0) < selection.cycles[1]
            and selection.seconds[0] <= (entry.time_s or first_s) - first_s < selection.seconds[1]
        )

    return wanted


def _series(name: str, array: RecordedArray, count: Callable[[int], None]) -> Series:
    def spans() -> Iterator[Span]:
        return array.spans(0, len(array))

    def meta(span: Span) -> Meta:
        return {key: value for key, value in array.header(span).items() if key not in _STORAGE_FIELDS}

    def pieces() -> Iterator[Output]:
        for span in spans():
            piece = Output(array.read(span), array.unit, meta(span))
            count(piece.data.size)
            yield piece

    def last() -> Output:
        return Output(array[-1], array.unit, meta(next(array.spans(len(array) - 1, len(array)))))

    def indices() -> Iterator[Output]:
        return (
            Output(span.entry.position + np.arange(span.start, span.stop, dtype=np.int64)) for span in spans()
        )

    def times() -> Iterator[Output]:
        return (Output(np.full(span.stop - span.start, span.entry.time_s, np.float64)) for span in spans())

    frames = {
        "frame": Series(f"{name}.frame", (len(array),), np.dtype(np.int64), "", {}, indices, last),
        "time": Series(f"{name}.time_s", (len(array),), np.dtype(np.float64), "s", {}, times, last),
    }
    return Series(name, array.shape, array.dtype, array.unit, meta(next(spans())), pieces, last, frames)


def _origin(recording: Recording) -> Meta:
    def headers(topic: str) -> list[Meta]:
        return [message.header for message in islice(recording.messages(topic), _KEPT_MESSAGES)]

    starts, changes, events = headers(SESSION_START), headers(SESSION_CHANGE), headers("event")
    return {
        "file": recording.path.name,
        "start": starts[0] if starts else None,
        "changes": changes,
        "events": events,
        "end": recording.end,
        "cut_short": recording.cut_short,
        "damage": recording.damage,
    }
