"""An array on its way to a file, which need not fit in memory."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from scotopic.client.header import encode_header
from scotopic.config.frames import Meta, Output

Snapshot = Mapping[str, Callable[[], Output | None]]
"""For the formats that hold one picture: each name's output, if it has one, fetched only when needed."""


@dataclass(frozen=True)
class Series:
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    unit: str
    meta: Meta
    pieces: Callable[[], Iterable[Output]]
    """Consecutive slices along axis 0, each with the header of its own message."""
    frames: Mapping[str, Series] = field(default_factory=dict)
    """If axis 0 runs over the frames of a recording: `frame` (their indices) and `time`."""

    @classmethod
    def of(cls, name: str, output: Output) -> Series:
        data = np.atleast_1d(output.data)
        return cls(name, data.shape, data.dtype, output.unit, output.meta, lambda: [Output(data)])

    @property
    def is_colour(self) -> bool:
        return is_colour(self.shape[1:] if self.frames else self.shape)

    @property
    def description(self) -> dict[str, Any]:
        return {**self.meta, "unit": self.unit}

    def with_frames(self) -> list[Series]:
        """For formats that have no axes: this series, then its frames' indices and times."""
        return [self, *self.frames.values()]


def is_colour(shape: tuple[int, ...]) -> bool:
    return len(shape) >= 3 and shape[-1] == 3


def to_json(meta: Meta) -> str:
    return encode_header(meta).decode()
