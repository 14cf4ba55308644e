"""One topic of a recording as an array that is read on demand."""

from __future__ import annotations

import operator
from array import array
from bisect import bisect_right
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from scotopic.client.recording_chunks import ChunkStore
from scotopic.client.recording_format import RAW_PREFIX, DamagedChunkError, Entry, RecordingError
from scotopic.client.recording_part import Chunk
from scotopic.client.wire import Message
from scotopic.config.frames import PhotonList


class Layout(NamedTuple):
    """What the frames of one array have in common."""

    dtype: str
    frame_shape: tuple[int, ...]
    unit: str
    final: bool

    @classmethod
    def of(cls, entry: Entry) -> Layout:
        shape = entry.shape[1:] if entry.topic.startswith(RAW_PREFIX) else entry.shape
        return cls(entry.dtype, shape, entry.unit, entry.final)


def frame_count(entry: Entry) -> int:
    """A raw block has frames on axis 0. Any other message is one frame."""
    return entry.shape[0] if entry.topic.startswith(RAW_PREFIX) and entry.shape else 1


class Span(NamedTuple):
    """Frames `start <= i < stop` of one message."""

    place: int
    chunk: Chunk
    number: int
    start: int
    stop: int

    @property
    def entry(self) -> Entry:
        return self.chunk.catalogue.messages[self.number]


class RecordedArray:
    """Frames on axis 0, with lost frames left out: `runs` and `indices` show where."""

    def __init__(
        self, store: ChunkStore, topic: str, layout: Layout, wanted: Callable[[Entry], bool]
    ) -> None:
        self.topic = topic
        self.unit = layout.unit
        self.final = layout.final
        self.dtype = np.dtype(layout.dtype)
        self.runs: list[range] = []
        """Unbroken runs of raw frame indices, or of `seq` for other topics."""
        self._store, self._layout, self._wanted, self._length = store, layout, wanted, 0
        # One row for each chunk, since a night's recording has millions of messages.
        self._starts, self._places, self._offsets, self._serials = (array("q") for _ in range(4))

    def append(self, place: int, chunk: Chunk, entry: Entry) -> None:
        """Used by `Recording` while it builds the array."""
        if not self._starts or (self._places[-1], self._offsets[-1]) != (place, chunk.catalogue_offset):
            self._starts.append(self._length)
            self._places.append(place)
            self._offsets.append(chunk.catalogue_offset)
            self._serials.append(entry.serial)
        count = frame_count(entry)
        continues = self.runs and self.runs[-1].stop == entry.position
        self.runs.append(
            range(self.runs.pop().start if continues else entry.position, entry.position + count)
        )
        self._length += count

    def __len__(self) -> int:
        return self._length

    def __repr__(self) -> str:
        return f"RecordedArray({self.topic!r}, shape={self.shape}, dtype={self.dtype})"

    @property
    def shape(self) -> tuple[int, ...]:
        return (self._length, *self._layout.frame_shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def indices(self) -> NDArray[np.int64]:
        """The index of each frame in its stream."""
        return np.concatenate([np.arange(run.start, run.stop, dtype=np.int64) for run in self.runs])

    def __iter__(self) -> Iterator[NDArray[Any]]:
        for span in self.spans(0, len(self)):
            yield from self.read(span)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self[:], dtype)

    def __getitem__(self, key: Any) -> Any:
        """An index or a slice on axis 0, then any on the other axes, which are applied block by block."""
        first, *others = key if isinstance(key, tuple) else (key,)
        if first is Ellipsis:
            first, others = slice(None), [Ellipsis, *others]
        if not isinstance(first, slice):
            position = range(len(self))[operator.index(first)]
            return self.read(next(self.spans(position, position + 1)))[(0, *others)]
        wanted = range(len(self))[first]
        forwards = wanted if wanted.step > 0 else wanted[::-1]
        within = (slice(None, None, forwards.step), *others)
        empty = np.empty((0, *self._layout.frame_shape), self.dtype)[within]
        frames = np.empty((len(wanted), *empty.shape[1:]), self.dtype)
        done = 0
        while done < len(forwards):
            part = self.read(next(self.spans(forwards[done], forwards[-1] + 1)))[within]
            frames[done : done + len(part)] = part
            done += len(part)
        return frames if wanted.step > 0 else frames[::-1]

    def spans(self, start: int, stop: int) -> Iterator[Span]:
        """The messages that hold `self[start:stop]`. No chunk is unpacked."""
        for row in range(bisect_right(self._starts, start) - 1, len(self._starts)):
            position, place = self._starts[row], self._places[row]
            if position >= stop:
                return
            part = self._store.parts[place]
            chunk = part.chunk_at(self._offsets[row])
            if chunk is None:
                raise RecordingError(f"{part.path}: has changed since it was opened; open it again")
            for number, entry in enumerate(chunk.catalogue.messages):
                if (
                    entry.topic == self.topic
                    and entry.serial >= self._serials[row]
                    and Layout.of(entry) == self._layout
                    and self._wanted(entry)
                ):
                    first, last = max(start - position, 0), min(stop - position, frame_count(entry))
                    if first < last:
                        yield Span(place, chunk, number, first, last)
                    position += frame_count(entry)

    def message(self, span: Span) -> Message:
        message = self._store.message(span.place, span.chunk, span.number)
        if message is None:
            raise DamagedChunkError(
                f"{self._store.parts[span.place].path}: frame {span.entry.position} of {self.topic} is in a "
                "damaged chunk; call Recording.verify(), then take the array again to leave such frames out"
            )
        return message

    def read(self, span: Span) -> NDArray[Any]:
        payload = self.message(span).payload
        if isinstance(payload, PhotonList):
            return payload.part(span.start, span.stop).dense()
        return payload[span.start : span.stop] if self.topic.startswith(RAW_PREFIX) else payload[None]
