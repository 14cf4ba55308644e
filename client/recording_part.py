"""Finds the intact chunks of one file.

The `mcap` package's readers stop at the first damaged record, and believe every length field. This one
looks for the catalogues, which carry their own checksums, and so needs neither a summary nor a sound chain
of records.
"""

import json
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from scotopic.client.recording_format import (
    CATALOGUE_NAME,
    CHUNK_FIELDS,
    HEADER_LENGTH,
    LIBRARY,
    LZ4,
    MAGIC,
    MAX_MESSAGE_BYTES,
    MESSAGE_FIELDS,
    RECORD,
    RECORDING_VERSION,
    Catalogue,
    RecordingError,
)

_HEADER_OPCODE, _MESSAGE_OPCODE = 1, 5
_HEAD = (
    MAGIC
    + RECORD.pack(_HEADER_OPCODE, 8 + len(LIBRARY))
    + struct.pack("<II", 0, len(LIBRARY))
    + LIBRARY.encode()
)
_SIGNATURE = struct.pack("<I", len(CATALOGUE_NAME)) + CATALOGUE_NAME.encode()
_CATALOGUE_FIELDS = struct.Struct(f"<{len(_SIGNATURE)}x17x8s8xI")
"""The checksum and the length of the JSON text, which comes next."""
_CHUNK_HEAD_BYTES = RECORD.size + CHUNK_FIELDS.size + 8
"""Without the compression's name. The packed records come next."""
_MAX_CATALOGUE_BYTES = 16 << 20
_MAX_CHUNK_BYTES = MAX_MESSAGE_BYTES + (64 << 20)
_FIRST_WINDOW_BYTES, _LARGEST_WINDOW_BYTES = 2 << 10, 1 << 20
_MESSAGE_INDEX_BYTES = 64 << 10
_DAMAGED_HEAD_BYTES = 16 << 20


class Chunk(NamedTuple):
    catalogue: Catalogue
    catalogue_offset: int
    offset: int
    stop: int
    """Where the chunk says that it ends, which is past the end of a file that was cut there."""


class Part:
    """One file as it was when opened. No handle is held, since a long recording has hundreds of files."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.size = path.stat().st_size
        self._recording: str | None = None
        self.has_head = _HEAD.startswith(self._read(0, len(_HEAD)))
        self.is_closed = self.size > len(_HEAD) and self._read(self.size - len(MAGIC), len(MAGIC)) == MAGIC
        self.first = self._find(0, self.size if self.has_head else _DAMAGED_HEAD_BYTES)
        if self.first:
            self._recording = self.first.catalogue.recording

    def chunks(self) -> Iterator[Chunk]:
        """In order, with the closing catalogue if there is one."""
        chunk = self.first
        while chunk:
            if chunk.catalogue.next != "chunk":
                yield chunk
                return
            following = self._find(chunk.stop, chunk.stop + _MESSAGE_INDEX_BYTES)
            if not following or following.catalogue.number != chunk.catalogue.number + 1:
                following = self._find(chunk.offset, self.size)
            if following or not self._is_cut(chunk):
                yield chunk
            chunk = following

    def chunks_backwards(self) -> Iterator[Chunk]:
        chunk = self._find_before(self.size)
        if chunk and not self._is_cut(chunk):
            yield chunk
        while chunk and chunk.catalogue.number:
            earlier = self.chunk_at(max(0, chunk.catalogue_offset - chunk.catalogue.back_bytes))
            if not earlier or earlier.catalogue.number != chunk.catalogue.number - 1:
                earlier = self._find_before(chunk.catalogue_offset)
            if chunk := earlier:
                yield chunk

    def chunk_at(self, catalogue_offset: int, content: bytes = b"") -> Chunk | None:
        """None unless an intact catalogue of this recording is there. `content` is what is known of it."""
        try:
            if len(content) < _CATALOGUE_FIELDS.size:
                content = self._read(catalogue_offset, _FIRST_WINDOW_BYTES)
            checksum, length = _CATALOGUE_FIELDS.unpack_from(content)
            end = _CATALOGUE_FIELDS.size + min(length, _MAX_CATALOGUE_BYTES)
            if len(content) < end + RECORD.size:
                content = self._read(catalogue_offset, end + RECORD.size)
            text = content[_CATALOGUE_FIELDS.size : end]
            if int(checksum, 16) != zlib.crc32(text):
                return None
            if self._recording is None:
                self._check_version(json.loads(text)["version"])
            catalogue = Catalogue.model_validate_json(text)
        except (struct.error, ValueError, LookupError, TypeError, RecursionError):
            return None
        if self._recording not in (None, catalogue.recording):
            return None
        offset = stop = catalogue_offset + end
        if catalogue.next == "chunk":
            stop += RECORD.size + RECORD.unpack(content[end : end + RECORD.size].ljust(RECORD.size, b"\0"))[1]
        return Chunk(catalogue, catalogue_offset, offset, stop)

    def unpack(self, chunk: Chunk) -> list[tuple[memoryview, memoryview]] | None:
        """The header and payload of each message, or None if the chunk is damaged."""
        try:
            head = self._read(chunk.offset, _CHUNK_HEAD_BYTES + len(LZ4))
            *_, size, checksum, name_length = CHUNK_FIELDS.unpack_from(head, RECORD.size)
            packed_size = struct.unpack_from("<Q", head, RECORD.size + CHUNK_FIELDS.size + name_length)[0]
            start = chunk.offset + _CHUNK_HEAD_BYTES + name_length
            # LZ4 shrinks nothing by more than 255 times, and grows nothing by more than 1 %.
            if size > min(_MAX_CHUNK_BYTES, 256 * packed_size) or packed_size > 1.01 * size + 64:
                return None
            records = self._read_in_place(start, packed_size)
            if name_length:
                records = _decompressed(records, size)
            if len(records) != size or zlib.crc32(records) != checksum:
                return None
            messages = list(_messages(records))
        except (struct.error, RuntimeError):
            return None
        return messages if len(messages) == len(chunk.catalogue.messages) else None

    def _is_cut(self, chunk: Chunk) -> bool:
        return chunk.stop > self.size and not self.is_closed

    def _check_version(self, version: object) -> None:
        if version != RECORDING_VERSION:
            raise RecordingError(
                f"{self.path}: is a recording of format version {version!r:.20}, and this Scotopic reads "
                f"version {RECORDING_VERSION}; upgrade Scotopic"
            )

    def _find(self, start: int, stop: int) -> Chunk | None:
        window_bytes = _FIRST_WINDOW_BYTES
        while start < min(stop, self.size):
            window = self._read(start, window_bytes + len(_SIGNATURE) - 1)
            found = -1
            while (found := window.find(_SIGNATURE, found + 1)) >= 0:
                if chunk := self.chunk_at(start + found, window[found : found + _FIRST_WINDOW_BYTES]):
                    return chunk
            start += window_bytes
            window_bytes = min(2 * window_bytes, _LARGEST_WINDOW_BYTES)
        return None

    def _find_before(self, stop: int) -> Chunk | None:
        window_bytes = _FIRST_WINDOW_BYTES
        while stop > 0:
            start = max(0, stop - window_bytes)
            window = self._read(start, stop - start + len(_SIGNATURE) - 1)
            found = len(window)
            while (found := window.rfind(_SIGNATURE, 0, found)) >= 0:
                if chunk := self.chunk_at(start + found):
                    return chunk
            stop, window_bytes = start, min(2 * window_bytes, _LARGEST_WINDOW_BYTES)
        return None

    def _read(self, offset: int, length: int) -> bytes:
        with self.path.open("rb", buffering=0) as file:
            file.seek(offset)
            return file.read(max(0, min(length, self.size - offset)))

    def _read_in_place(self, offset: int, length: int) -> memoryview:
        """numpy's memory is aligned, and comes in large pages, which saves a fault for every 4 kB."""
        buffer = np.empty(max(0, min(length, self.size - offset)), np.uint8).data
        with self.path.open("rb") as file:
            file.seek(offset)
            return buffer[: file.readinto(buffer)].toreadonly()


def _decompressed(packed: memoryview, size: int) -> memoryview:
    """Empty unless it claims the right size."""
    try:
        import lz4.frame
    except ModuleNotFoundError:
        raise RecordingError(
            "reading a recording needs the Python package lz4; install it with pip"
        ) from None
    fits = lz4.frame.get_frame_info(packed)["content_size"] == size
    return memoryview(lz4.frame.decompress(packed) if fits else b"")


def _messages(records: memoryview) -> Iterator[tuple[memoryview, memoryview]]:
    offset = 0
    while offset < len(records):
        opcode, length = RECORD.unpack_from(records, offset)
        offset += RECORD.size + length
        if opcode == _MESSAGE_OPCODE:
            data = records[offset - length + MESSAGE_FIELDS.size : offset]
            payload_start = HEADER_LENGTH.size + HEADER_LENGTH.unpack_from(data)[0]
            yield data[HEADER_LENGTH.size : payload_start], data[payload_start:]
