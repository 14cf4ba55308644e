"""What the writer and the reader of docs/recordings.md agree on."""

import os
import re
import struct
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import BaseModel, NonNegativeInt

from scotopic.config.errors import ScotopicError

RECORDING_VERSION = 1
LIBRARY = "scotopic"
MESSAGE_ENCODING = "scotopic.wire"
CATALOGUE_NAME = "scotopic.catalogue"
FILE_PREFIX = "file/"
RAW_PREFIX = "raw/"
NOTES_SUFFIX = ".notes.txt"
MAX_MESSAGE_BYTES = 2 << 30
MAX_NOTES_LENGTH = 10_000

MAGIC = b"\x89MCAP0\r\n"
LZ4 = b"lz4"
RECORD = struct.Struct("<BQ")
"""Opcode and length."""
CHUNK_FIELDS = struct.Struct("<QQQII")
"""First and last time, unpacked size, checksum, and the length of the compression's name."""
MESSAGE_FIELDS = struct.Struct("<HIQQ")
"""Channel, sequence and two times."""
HEADER_LENGTH = struct.Struct("<I")

_PART_STEM = re.compile(r"(.*)\.part(\d{3,9})")


class RecordingError(ScotopicError):
    """A recording cannot be written or read."""


class DamagedChunkError(RecordingError):
    """A frame of an array is in a chunk that has just proved damaged."""


class Entry(NamedTuple):
    """One message, as far as it is known without unpacking its chunk."""

    topic: str
    serial: int
    """Counts the messages of a recording. A repeated message keeps its number."""
    position: int
    """`first_frame` of a raw block, `seq` of any other message."""
    cycle: int | None
    ends_cycle: bool
    time_s: float | None
    final: bool
    dtype: str
    shape: tuple[NonNegativeInt, ...]
    unit: str


class Catalogue(BaseModel):
    """Comes before each chunk, and once more at the end of each file."""

    version: int = RECORDING_VERSION
    recording: str
    part: int
    number: int
    """Counts from 0 in each file, so that a reader can tell what it has missed."""
    back_bytes: NonNegativeInt = 0
    """The distance from the catalogue before. Where that is not there, a reader searches for it."""
    next: Literal["chunk", "part", "end"]
    topics: list[str]
    """Every topic in this file so far."""
    messages: list[Entry]


def part_path(first: Path, part: int) -> Path:
    return first if part == 1 else first.with_stem(f"{first.stem}.part{part:03d}")


def first_part_path(path: Path) -> Path:
    match = _PART_STEM.fullmatch(path.stem)
    return path.with_stem(match[1]) if match and match[1] else path


def later_parts(first: Path) -> dict[int, Path]:
    """The files beside `first` that are named like its continuations, in order."""
    # A folder may hold thousands of recordings, and paths are slow to make.
    names = (name for name in os.listdir(first.parent) if name.startswith(first.stem))  # noqa: PTH208
    matches = ((_PART_STEM.fullmatch(path.stem), path) for path in map(first.with_name, names))
    named = ((int(match[2]), path) for match, path in matches if match)
    return dict(sorted((part, path) for part, path in named if part > 1 and path == part_path(first, part)))
