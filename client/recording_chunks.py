"""The chunks of all the files of a recording, with an account of those that are missing or damaged."""

from collections.abc import Iterator
from pathlib import Path

from scotopic.client.recording_format import RecordingError, first_part_path, later_parts, part_path
from scotopic.client.recording_part import Chunk, Part
from scotopic.client.wire import Message, decode

_MAX_SHARERS = 2


class ChunkStore:
    def __init__(self, path: Path) -> None:
        if not path.is_file():
            raise RecordingError(
                f"{path}: {'is a folder' if path.is_dir() else 'no such file'}; give a .mcap file"
            )
        opened = Part(path)
        if opened.size == 0:
            raise RecordingError(f"{path}: is empty; nothing was recorded, or the copy failed")
        if not opened.first and not opened.has_head:
            raise RecordingError(f"{path}: is not a Scotopic recording; give a .mcap file made with --record")
        self.parts = [opened]
        self.damage: list[str] = []
        self._damaged: set[tuple[int, int]] = set()
        self._unpacked: tuple[tuple[int, int], list[tuple[memoryview, memoryview]]] | None = None
        if opened.first:
            self._follow(opened, opened.first.catalogue.recording, opened.first.catalogue.part)

    def chunks(self) -> Iterator[tuple[int, Chunk]]:
        """Each chunk that is not known to be damaged, with its place in `parts`."""
        for place, part in enumerate(self.parts):
            expected, closed = 0, False
            for chunk in part.chunks():
                number, closed = chunk.catalogue.number, chunk.catalogue.next != "chunk"
                self._report_gap(part, expected, chunk)
                expected = number + 1
                if not closed and (place, chunk.offset) not in self._damaged:
                    yield place, chunk
            self._report_end(part, expected, closed)

    def chunks_backwards(self) -> Iterator[tuple[int, Chunk]]:
        """The same from the end, reading no further back than is asked for."""
        for place, part in reversed(list(enumerate(self.parts))):
            later: Chunk | None = None
            for chunk in part.chunks_backwards():
                if later:
                    self._report_gap(part, chunk.catalogue.number + 1, later)
                else:
                    self._report_end(part, chunk.catalogue.number + 1, chunk.catalogue.next != "chunk")
                later = chunk
                if chunk.catalogue.next == "chunk" and (place, chunk.offset) not in self._damaged:
                    yield place, chunk

    def unpack(self, place: int, chunk: Chunk) -> list[tuple[memoryview, memoryview]] | None:
        """None if the chunk is damaged. The last one is kept, because neighbouring frames share it."""
        key, kept = (place, chunk.offset), self._unpacked
        if kept and kept[0] == key:
            return kept[1]
        self._unpacked = kept = None
        part = self.parts[place]
        messages = part.unpack(chunk)
        if messages is None:
            self._damaged.add(key)
            self._report(
                f"{part.path.name}: chunk {chunk.catalogue.number}, at byte {chunk.offset:,}, failed its "
                f"checksum; its {len(chunk.catalogue.messages)} messages were skipped"
            )
        else:
            self._unpacked = key, messages
        return messages

    def message(self, place: int, chunk: Chunk, number: int) -> Message | None:
        """Message `number` of a chunk, or None if the chunk is damaged."""
        messages = self.unpack(place, chunk)
        if not messages:
            return None
        header, payload = messages[number]
        # A small array that is kept must not keep a large chunk in memory.
        is_small = _MAX_SHARERS * len(payload) < len(memoryview(payload.obj))
        topic = chunk.catalogue.messages[number].topic.encode()
        return decode([topic, header, bytes(payload) if is_small else payload])

    def release(self) -> None:
        self._unpacked = None

    def _follow(self, opened: Part, recording: str, number: int) -> None:
        if (last_chunk := next(opened.chunks_backwards(), None)) and last_chunk.catalogue.next == "end":
            return
        first = first_part_path(opened.path) if number > 1 else opened.path
        just_begun = False
        for later, path in later_parts(first).items():
            if later <= number:
                continue
            part = Part(path)
            if part.first and (part.first.catalogue.recording, part.first.catalogue.part) == (
                recording,
                later,
            ):
                if later > number + 1:
                    last = f" to {part_path(first, later - 1).name}" if later > number + 2 else ""
                    self._report(f"{part_path(first, number + 1).name}{last}: missing from the recording")
                self.parts.append(part)
                number, just_begun = later, False
            elif later == number + 1:
                just_begun = not part.first and part.has_head and not part.is_closed
        last_chunk = next(self.parts[-1].chunks_backwards(), None)
        if last_chunk and last_chunk.catalogue.next == "part" and not just_begun:
            self._report(f"{part_path(first, number + 1).name}: missing from the recording")

    def _report_gap(self, part: Part, expected: int, found: Chunk) -> None:
        if (last := found.catalogue.number - 1) >= expected:
            which = f"chunk {last}" if last == expected else f"chunks {expected} to {last}"
            self._report(f"{part.path.name}: {which}, before byte {found.offset:,}, could not be found")

    def _report_end(self, part: Part, expected: int, closed: bool) -> None:
        if not closed and (part.is_closed or part is not self.parts[-1]):
            self._report(f"{part.path.name}: its end, from chunk {expected} on, is missing or damaged")

    def _report(self, text: str) -> None:
        if text not in self.damage:
            self.damage.append(text)
