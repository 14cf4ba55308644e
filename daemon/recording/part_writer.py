"""Writes one file of a recording: messages in chunks, with a catalogue before each chunk."""

import os
import shutil
import time
import zlib
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, Literal

import lz4.frame

from scotopic.client.recording_format import CATALOGUE_NAME, Catalogue, Entry
from scotopic.client.recording_part import Part
from scotopic.config.durable import sync_file, sync_folder
from scotopic.daemon.recording.mcap_file import Buffer, McapFile

_CHUNK_BYTES = 1 << 20
_CHUNK_MESSAGES = 1000
_LARGE_BYTES = 32 << 10
"""A larger array shares its chunk with its own topic alone, so that other topics are read without it."""
_SAMPLES = 4
_WORTHWHILE_SHRINKING = 0.75


class PartWriter:
    def __init__(self, path: Path, recording: str, part: int) -> None:
        self.path = path
        self.chunk_count = 0
        self.pending_since_s: float | None = None
        self._recording, self._part = recording, part
        self._pending: list[Entry] = []
        self._large_topic: str | None = None
        self._compresses = True
        self._catalogue_offset = 0
        self.size_bytes = 0
        self._mcap = McapFile(path)

    @property
    def pending_bytes(self) -> int:
        return self._mcap.pending_bytes

    def add(self, entry: Entry, header: bytes, payload: Buffer) -> None:
        large_topic = entry.topic if len(payload) > _LARGE_BYTES else None
        if self._pending and large_topic != self._large_topic:
            self.flush()
        if not self._pending:
            self._large_topic, self.pending_since_s = large_topic, time.monotonic()
            self._compresses = large_topic is None or _shrinks(payload)
        self._mcap.add_message(entry.topic, header, payload, time.time_ns(), entry.serial % 2**32)
        self._pending.append(entry)
        if self.pending_bytes >= _CHUNK_BYTES or len(self._pending) >= _CHUNK_MESSAGES:
            self.flush()

    def flush(self) -> None:
        """Hand everything to the operating system, where it outlives this process."""
        if self._pending:
            self._write_catalogue("chunk")
            self._mcap.write_chunk(compressed=self._compresses)
            self.chunk_count += 1
        self._mcap.file.flush()
        self.size_bytes = self._mcap.file.tell()
        self._pending, self.pending_since_s = [], None

    def finish(self, following: Literal["part", "end"]) -> BinaryIO:
        """The file is left for the caller to close."""
        self.flush()
        self._write_catalogue(following)
        self._mcap.write_summary()
        self.flush()
        return self._mcap.file

    def is_in_place(self) -> bool:
        """False once the file has been deleted, moved, replaced or written over."""
        try:
            found = self.path.stat()
            if not os.path.samestat(found, os.fstat(self._mcap.file.fileno())):
                return False
            if not self.chunk_count:
                return True
            first = Part(self.path).first if found.st_size >= self.size_bytes else None
        except PermissionError:
            return True
        except (FileNotFoundError, NotADirectoryError):
            return False
        return first is not None and (first.catalogue.recording, first.catalogue.number) == (
            self._recording,
            0,
        )

    def rescue(self) -> Path | None:
        """Copy the file if it has been deleted, since it can be read for as long as it is open."""
        if os.fstat(self._mcap.file.fileno()).st_nlink:
            return None
        taken = os.path.lexists(self.path)
        path = self.path.with_stem(f"rescued-{self._recording[:8]}-{self.path.stem}") if taken else self.path
        path.parent.mkdir(parents=True, exist_ok=True)
        self._mcap.file.seek(0)
        with path.open("xb") as copy:
            shutil.copyfileobj(self._mcap.file, copy)
            sync_file(copy)
        sync_folder(path.parent)
        return path

    def abandon(self) -> None:
        """Let go of a file that cannot be written. It reads as cut short."""
        with suppress(OSError):
            self._mcap.file.close()

    def _write_catalogue(self, following: Literal["chunk", "part", "end"]) -> None:
        before, self._catalogue_offset = self._catalogue_offset, self._mcap.file.tell()
        text = Catalogue(
            recording=self._recording,
            part=self._part,
            number=self.chunk_count,
            back_bytes=self._catalogue_offset - before if before else 0,
            next=following,
            topics=list(self._mcap.channels),
            messages=self._pending,
        ).model_dump_json()
        self._mcap.write_metadata(CATALOGUE_NAME, {"crc32": f"{zlib.crc32(text.encode()):08x}", "json": text})


def _shrinks(payload: Buffer) -> bool:
    """Judged by the middles of a few equal stretches."""
    stretch, length = len(payload) // _SAMPLES, _LARGE_BYTES // _SAMPLES
    starts = range((stretch - length) // 2, _SAMPLES * stretch, stretch)
    sample = b"".join(payload[start : start + length] for start in starts)
    return len(lz4.frame.compress(sample)) <= _WORTHWHILE_SHRINKING * len(sample)
