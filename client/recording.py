"""Reads a recording lazily, as messages or as arrays. See docs/recordings.md."""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from numpy.typing import NDArray

from scotopic.client.recording_array import Layout, RecordedArray, frame_count
from scotopic.client.recording_chunks import ChunkStore
from scotopic.client.recording_format import (
    FILE_PREFIX,
    MAX_NOTES_LENGTH,
    NOTES_SUFFIX,
    Entry,
    RecordingError,
    first_part_path,
)
from scotopic.client.recording_part import Chunk
from scotopic.client.stream import SESSION_START
from scotopic.client.wire import Message
from scotopic.config.durable import write_whole
from scotopic.config.plugins import load_plugin

__all__ = ["RecordedArray", "Recording", "RecordingError"]


class Recording:
    """The file at `path` and the files that it rolled over into."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self._store = ChunkStore(self.path)
        self.paths = [part.path for part in self._store.parts]
        self.damage = self._store.damage
        """Missing files, and the damaged chunks met so far. `verify` finds them all."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._store.release()

    @cached_property
    def start(self) -> Mapping[str, Any]:
        """The header of `session/start`."""
        for message in self.messages(SESSION_START):
            return message.header
        raise RecordingError(f"{self.path}: the start of the session is missing, so there is nothing to read")

    @cached_property
    def end(self) -> Mapping[str, Any] | None:
        """The header of the `end` event."""
        place = len(self._store.parts) - 1
        chunks = self._store.parts[place].chunks_backwards()
        chunk = next((chunk for chunk in chunks if chunk.catalogue.messages), None)
        if chunk is None:
            return None
        for number, entry in enumerate(chunk.catalogue.messages):
            message = self._store.message(place, chunk, number) if entry.topic == "event" else None
            if message and message.header.get("type") == "end":
                return message.header
        return None

    @property
    def cut_short(self) -> bool:
        """True unless the session has an end and the file was finished."""
        return self.end is None or not self._store.parts[-1].is_closed

    @property
    def outcome(self) -> str:
        """`completed`, `stopped` or `fault` as the session ended, or else `cut short`."""
        return "cut short" if self.cut_short or not self.end else str(self.end.get("outcome"))

    @property
    def notes(self) -> str:
        """As last edited. They are then in a text file beside the recording, which is never written to."""
        if not self._notes_path.is_file() or self._notes_path.is_symlink():
            return str(self.start.get("notes", ""))
        with self._notes_path.open(encoding="utf-8-sig", errors="replace") as file:
            return file.read(MAX_NOTES_LENGTH).strip()

    @notes.setter
    def notes(self, text: str) -> None:
        if len(text) > MAX_NOTES_LENGTH:
            raise RecordingError(
                f"notes may hold {MAX_NOTES_LENGTH:,} characters, and these have {len(text):,}"
            )
        write_whole(self._notes_path, text.encode(errors="replace"))

    @property
    def topics(self) -> list[str]:
        return [topic for topic in self._all_topics if not topic.startswith(FILE_PREFIX)]

    def messages(self, *topic_prefixes: str) -> Iterator[Message]:
        """In the order in which they were written; all of them if no prefix is given."""
        if topic_prefixes:
            return self.select(lambda entry: entry.topic.startswith(topic_prefixes))
        return self.select(lambda entry: not entry.topic.startswith(FILE_PREFIX))

    def select(self, wanted: Callable[[Entry], bool]) -> Iterator[Message]:
        """The messages whose entries are wanted. A chunk that has none is not read."""
        newest: dict[str, int] = {}
        for place, chunk, number, entry in self._entries():
            # A repeat counts only where the original could not be read.
            if entry.serial > newest.get(entry.topic, -1) and wanted(entry):
                message = self._store.message(place, chunk, number)
                if message:
                    newest[entry.topic] = entry.serial
                    yield message

    def last(self, wanted: Callable[[Entry], bool]) -> Message | None:
        """The last wanted message that can be read. The search starts at the end."""
        for place, chunk, number, entry in self._entries_backwards():
            if wanted(entry) and (message := self._store.message(place, chunk, number)):
                return message
        return None

    def entries(self) -> Iterator[Entry]:
        """What the recording holds, without reading its chunks."""
        return (entry for _, _, _, entry in self._original_entries())

    def entries_backwards(self) -> Iterator[Entry]:
        """The same from the end, with the repeats at the start of each file."""
        return (entry for _, _, _, entry in self._entries_backwards())

    def files(self) -> dict[str, bytes]:
        """The attached files, by their dotted rig key or the model's name."""
        count = len(self._all_topics) - len(self.topics)
        files: dict[str, bytes] = {}
        for message in self.messages(FILE_PREFIX) if count else ():
            files[message.topic.removeprefix(FILE_PREFIX)] = message.array.tobytes()
            if len(files) == count:
                break
        return files

    def array(self, topic: str) -> RecordedArray:
        """The frames of a raw topic, or the finished results of any other, on axis 0."""
        arrays = self.arrays(topic)
        if not arrays:
            raise RecordingError(
                f"{self.path}: has no frames of {topic!r}; it holds {', '.join(self.topics)}"
            )
        if len(arrays) > 1:
            raise RecordingError(
                f"{self.path}: the shape, type or unit of {topic} changes during the session; "
                "call arrays() to get one array for each"
            )
        return arrays[0]

    def arrays(self, *topics: str, wanted: Callable[[Entry], bool] = lambda _: True) -> list[RecordedArray]:
        """One array for each shape, type and unit that a topic had. Previews count only if it has no more."""
        arrays: dict[tuple[str, Layout], RecordedArray] = {}
        for place, chunk, _, entry in self._original_entries():
            if entry.topic in topics and frame_count(entry) and wanted(entry):
                key = entry.topic, Layout.of(entry)
                if key not in arrays:
                    arrays[key] = RecordedArray(self._store, *key, wanted)
                arrays[key].append(place, chunk, entry)
        finished = {array.topic for array in arrays.values() if array.final}
        return [array for array in arrays.values() if array.final or array.topic not in finished]

    def calibrated(self, start_s: float = 0.0, stop_s: float = math.inf) -> dict[str, NDArray[Any]]:
        """The histograms, readings or views between two times, as a method gets them.

        Times count from the first frame. It needs the whole of Scotopic, and not only the client's packages.
        """
        read = load_plugin("calibrated_data", str(self.start["rig"]["bench"]))
        return dict(read(self, start_s, stop_s))

    def verify(
        self,
        wanted: Callable[[Entry], bool] = lambda _: True,
        progress: Callable[[float], None] | None = None,
    ) -> list[str]:
        """Check every chunk, or those with a wanted entry, and return `damage`."""
        sizes = [part.size for part in self._store.parts]
        for place, chunk in self._store.chunks():
            if any(map(wanted, chunk.catalogue.messages)):
                self._store.unpack(place, chunk)
                if progress:
                    progress((sum(sizes[:place]) + chunk.offset) / sum(sizes))
        return self.damage

    @property
    def _notes_path(self) -> Path:
        return first_part_path(self.path).with_suffix(NOTES_SUFFIX)

    @cached_property
    def _all_topics(self) -> list[str]:
        last_chunks = (next(part.chunks_backwards(), None) for part in self._store.parts)
        return list(
            dict.fromkeys(topic for chunk in last_chunks if chunk for topic in chunk.catalogue.topics)
        )

    def _entries(self) -> Iterator[tuple[int, Chunk, int, Entry]]:
        for place, chunk in self._store.chunks():
            for number, entry in enumerate(chunk.catalogue.messages):
                yield place, chunk, number, entry

    def _entries_backwards(self) -> Iterator[tuple[int, Chunk, int, Entry]]:
        for place, chunk in self._store.chunks_backwards():
            for number, entry in reversed(list(enumerate(chunk.catalogue.messages))):
                yield place, chunk, number, entry

    def _original_entries(self) -> Iterator[tuple[int, Chunk, int, Entry]]:
        newest: dict[str, int] = {}
        for place, chunk, number, entry in self._entries():
            if entry.serial > newest.get(entry.topic, -1):
                newest[entry.topic] = entry.serial
                yield place, chunk, number, entry
