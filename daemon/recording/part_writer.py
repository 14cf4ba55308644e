"""Writes one MCAP file of a recording, with a catalogue before each chunk."""

import sys
import time
import zlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from mcap.writer import CompressionType, IndexType, Writer

from scotopic.client.recording_format import (
    CATALOGUE_NAME,
    HEADER_LENGTH,
    LIBRARY,
    MESSAGE_ENCODING,
    Catalogue,
    Entry,
)

_CHUNK_BYTES = 1 << 20
_CHUNK_MESSAGES = 1000
_NO_SCHEMA = 0


class PartWriter:
    def __init__(self, path: Path, recording: str, part: int) -> None:
        self.chunk_count = 0
        self.pending_bytes = 0
        self.pending_since_s: float | None = None
        self._recording, self._part = recording, part
        self._channels: dict[str, int] = {}
        self._pending: list[Entry] = []
        self._log_time_ns = 0
        self.size_bytes = 0
        self._file = path.open("xb")
        # Chunks end only in `flush`, which puts the catalogue in front.
        self._mcap = Writer(self._file, sys.maxsize, CompressionType.LZ4, IndexType.CHUNK | IndexType.MESSAGE)
        self._mcap.start(library=LIBRARY)

    def add(self, entry: Entry, buffers: Sequence[Any]) -> None:
        """`buffers` are the header and the payload."""
        if entry.topic not in self._channels:
            self._channels[entry.topic] = self._mcap.register_channel(
                entry.topic, MESSAGE_ENCODING, _NO_SCHEMA
            )
        # Other MCAP readers sort by this, so it must not follow the clock backwards.
        self._log_time_ns = max(time.time_ns(), self._log_time_ns + 1)
        data = b"".join([HEADER_LENGTH.pack(len(buffers[0])), *buffers])
        self._mcap.add_message(
            self._channels[entry.topic], self._log_time_ns, data, self._log_time_ns, entry.serial % 2**32
        )
        self.pending_bytes += len(data)
        del data  # A view is over 100 MB, and packing the chunk copies it twice more.
        self._pending.append(entry)
        if self.pending_since_s is None:
            self.pending_since_s = time.monotonic()
        if self.pending_bytes >= _CHUNK_BYTES or len(self._pending) >= _CHUNK_MESSAGES:
            self.flush()

    def flush(self) -> None:
        """Hand everything to the operating system, where it outlives this process."""
        if self._pending:
            self._write_catalogue("chunk")
            self.chunk_count += 1
        self._mcap.flush()
        self.size_bytes = self._file.tell()
        self._pending, self.pending_bytes, self.pending_since_s = [], 0, None

    def finish(self, following: Literal["part", "end"]) -> None:
        self.flush()
        self._write_catalogue(following)
        self._mcap.finish()
        self.size_bytes = self._file.tell()
        self._file.close()

    def abandon(self) -> None:
        """Let go of a file that cannot be written. It reads as cut short."""
        with suppress(OSError):
            self._file.close()

    def _write_catalogue(self, following: Literal["chunk", "part", "end"]) -> None:
        text = Catalogue(
            recording=self._recording,
            part=self._part,
            number=self.chunk_count,
            next=following,
            topics=list(self._channels),
            messages=self._pending,
        ).model_dump_json()
        self._mcap.add_metadata(CATALOGUE_NAME, {"crc32": f"{zlib.crc32(text.encode()):08x}", "json": text})
