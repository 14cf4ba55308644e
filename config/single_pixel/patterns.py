"""Pattern sets: the masks of one sweep, as plain data."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Final, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from scotopic.config.errors import InputError
from scotopic.config.frames import Meta, Output
from scotopic.config.single_pixel.fourier import dithered, fourier_levels
from scotopic.config.single_pixel.hadamard import (
    HadamardName,
    hadamard_masks,
    is_power_of_two,
    ordered_rows,
    recognise_rows,
)

PatternName = Literal["random", HadamardName, "fourier-dithered"]
PATTERN_NAMES: tuple[str, ...] = get_args(PatternName)
FOURIER_DITHERED = "fourier-dithered"
DEFAULT_SEED = 0
DEFAULT_DITHER: Final = 4
ASSET_PREFIX = "patterns/"
ASSET_VERSION = 1
DITHERED_ASSET_VERSION = 2
MAX_SIZE = 1024
MAX_PACKED_BYTES = 128 * 2**20
_CHUNK_PIXELS = 2**22


@dataclass(frozen=True, eq=False)
class PatternSet:
    """Make one with `named`, `from_masks`, `grey` or `from_asset`."""

    name: str
    """One of `PATTERN_NAMES`, or `file`."""
    shape: tuple[int, int]
    complements: bool
    """Whether each mask is followed by its inverse. `count` and `masks` leave the inverses out."""
    _content: NDArray[Any]
    """Hadamard row indices (M,) wherever the masks allow it, else packed (M, bytes) or grey (M, H, W)."""
    seed: int | None = None
    dither: int | None = None
    """The mirrors show each grey pixel as so many blocks along a side, of which its share is on."""

    @classmethod
    def named(
        cls,
        name: str,
        size: int,
        count: int | None = None,
        *,
        seed: int = DEFAULT_SEED,
        complements: bool = False,
        dither: int = DEFAULT_DITHER,
    ) -> PatternSet:
        """The first `count` masks of `size` x `size`, by default one per pixel."""
        count = size * size if count is None else count
        check_named(name, size, count)
        if name == FOURIER_DITHERED:
            return cls(name, (size, size), complements, fourier_levels(size, count, dither), dither=dither)
        for ordering in get_args(HadamardName):
            if name == ordering:
                return cls(name, (size, size), complements, ordered_rows(ordering, size)[:count])
        # SHAKE-256 is a fixed standard, whereas numpy may change its streams. Trained weights rely on that.
        stream = hashlib.shake_256(f"scotopic random patterns {seed}".encode())
        packed = np.frombuffer(stream.digest(count * _packed_width((size, size))), np.uint8)
        packed = packed.reshape(count, -1).copy()
        packed[:, -1] &= 0xFF << -(size * size) % 8 & 0xFF
        return cls(name, (size, size), complements, packed, seed)

    @classmethod
    def from_masks(cls, masks: NDArray[Any], *, complements: bool = False) -> PatternSet:
        """Take (M, H, W) of 0 and 1, or of -1 and +1. A memory map is read piece by piece."""
        if masks.ndim != 3 or masks.size == 0 or masks.dtype.kind not in "biuf":
            raise InputError(
                f"patterns are {masks.dtype} of shape {masks.shape}; give numbers of shape (M, H, W)"
            )
        count, height, width = masks.shape
        _check_packed_bytes(count, (height, width))
        packed = np.empty((count, _packed_width((height, width))), np.uint8)
        has_zero = has_minus_one = False
        for chunk in _chunks(count, (height, width)):
            part = masks[chunk]
            on, zero, minus_one = part == 1, part == 0, part == -1
            has_zero, has_minus_one = has_zero or bool(zero.any()), has_minus_one or bool(minus_one.any())
            if (has_zero and has_minus_one) or not (on | zero | minus_one).all():
                raise InputError("patterns are not binary; give only 0 and 1, or only -1 and +1")
            packed[chunk] = _pack(on)
        return cls("file", (height, width), complements, _smallest_form(packed, (height, width)))

    @classmethod
    def grey(cls, levels: NDArray[Any], name: str = "file") -> PatternSet:
        """Take (M, H, W) from 0 to 1. These only reconstruct files: no bench shows or records them."""
        return cls(name, (levels.shape[1], levels.shape[2]), False, np.asarray(levels, np.float32))

    @classmethod
    def from_asset(cls, asset: Output) -> PatternSet:
        meta = asset.meta
        if meta.get("patterns_version") not in (ASSET_VERSION, DITHERED_ASSET_VERSION):
            raise InputError("the pattern set has a format that is unknown here; upgrade Scotopic")
        shape, dither = (meta["height"], meta["width"]), meta.get("dither")
        dtype, layout = (np.float32, shape) if dither else (np.uint8, (_packed_width(shape),))
        if asset.data.dtype != dtype or asset.data.shape != (meta["count"], *layout):
            raise InputError("the pattern set does not fit its description; the recording is damaged")
        if dither:
            return cls(meta["name"], shape, meta["complements"], asset.data, dither=dither)
        return cls(meta["name"], shape, meta["complements"], _smallest_form(asset.data, shape), meta["seed"])

    def to_asset(self) -> Output:
        """One row a mask, as `numpy.packbits` makes it of the row-major pixels. Dithered ones stay grey."""
        if self.dither:
            layout = {"patterns_version": DITHERED_ASSET_VERSION, "axes": ["pattern", "row", "column"]}
            return Output(self._content, "", {**layout, "dither": self.dither, **self.description()})
        packed = self._content
        if self.hadamard_rows is not None:
            packed = np.empty((self.count, _packed_width(self.shape)), np.uint8)
            for chunk in _chunks(self.count, self.shape):
                packed[chunk] = _pack(self.masks(chunk.start, chunk.stop))
        meta = {"patterns_version": ASSET_VERSION, "axes": ["pattern", "byte"], **self.description()}
        return Output(packed, "packed bits", meta)

    def description(self) -> Meta:
        return {
            "id": self.id,
            "name": self.name,
            "count": self.count,
            "height": self.shape[0],
            "width": self.shape[1],
            "complements": self.complements,
            "seed": self.seed,
        }

    @property
    def count(self) -> int:
        return len(self._content)

    @property
    def exposure_count(self) -> int:
        return self.count * (2 if self.complements else 1)

    @property
    def hadamard_rows(self) -> NDArray[np.int64] | None:
        """Each mask's row of `scipy.linalg.hadamard(H * W)`, on where +1. None for any other masks."""
        return self._content if self._content.ndim == 1 else None

    @cached_property
    def masks_id(self) -> str:
        """Equal for the same masks in the same order, however they were obtained."""
        digest = hashlib.sha256(f"{self._content.ndim} {self.shape[0]}x{self.shape[1]}".encode())
        digest.update(bytes([self.dither] if self.dither else []))
        digest.update(np.ascontiguousarray(self._content, self._content.dtype.newbyteorder("<")).data)
        return digest.hexdigest()[:16]

    @property
    def id(self) -> str:
        """`masks_id`, marked if complements are shown too."""
        return f"{self.masks_id}-pairs" if self.complements else self.masks_id

    @property
    def asset_name(self) -> str:
        return ASSET_PREFIX + self.id

    def subset(self, indices: NDArray[np.intp]) -> PatternSet:
        return replace(self, _content=self._content[indices])

    def masks(self, start: int = 0, stop: int | None = None) -> NDArray[Any]:
        """(stop - start, H, W) of 0 and 1 as uint8, made on request. Grey levels are float32."""
        part = self._content[start:stop]
        if part.ndim == 3:
            return part.copy()
        return hadamard_masks(part, self.shape) if part.ndim == 1 else _unpack(part, self.shape)

    def exposures(self, start: int, stop: int) -> NDArray[np.uint8]:
        """A range of what the mirrors show, inverses included. A dithered pixel is several blocks."""
        first, last = (start // 2, (stop + 1) // 2) if self.complements else (start, stop)
        masks = dithered(self.masks(first, last), self.dither) if self.dither else self.masks(first, last)
        if not self.complements:
            return masks
        masks = np.repeat(masks, 2, axis=0)
        masks[1::2] ^= 1
        return masks[start % 2 :][: stop - start]


def check_named(name: str, size: int, count: int) -> None:
    """Refuse a named set that cannot be made, without making it."""
    if name not in PATTERN_NAMES:
        raise InputError(f"{name!r} is no pattern set; choose from {', '.join(PATTERN_NAMES)}")
    if not 2 <= size <= MAX_SIZE or count < 1:
        raise InputError(f"cannot make {count} patterns of size {size}; use a size from 2 to {MAX_SIZE}")
    if name == "random":
        _check_packed_bytes(count, (size, size))
    elif name == FOURIER_DITHERED:
        if count > (most := min(size * size, MAX_PACKED_BYTES // (4 * size * size))):
            raise InputError(f"cannot make {count} Fourier patterns of size {size}; use {most} or fewer")
    elif not is_power_of_two(size):
        raise InputError(f"Hadamard patterns cannot have size {size}; use a power of two, such as 32 or 64")
    elif count > size * size:
        raise InputError(
            f"there are only {size * size} Hadamard patterns of size {size}, not {count}; "
            "lower the count or raise the size"
        )


def _check_packed_bytes(count: int, shape: tuple[int, int]) -> None:
    if count * _packed_width(shape) > MAX_PACKED_BYTES:
        raise InputError(
            f"{count} patterns of {shape[0]}x{shape[1]} exceed the limit of {MAX_PACKED_BYTES >> 20} MiB "
            "at one bit a pixel; use fewer or smaller ones"
        )


def _smallest_form(packed: NDArray[np.uint8], shape: tuple[int, int]) -> NDArray[Any]:
    rows = []
    for chunk in _chunks(len(packed), shape):
        found = recognise_rows(_unpack(packed[chunk], shape))
        if found is None:
            return packed
        rows.append(found)
    return np.concatenate(rows)


def _chunks(count: int, shape: tuple[int, int]) -> Iterator[slice]:
    step = max(1, _CHUNK_PIXELS // (shape[0] * shape[1]))
    return (slice(start, start + step) for start in range(0, count, step))


def _packed_width(shape: tuple[int, int]) -> int:
    return -(-shape[0] * shape[1] // 8)


def _pack(masks: NDArray[Any]) -> NDArray[np.uint8]:
    return np.packbits(masks.reshape(len(masks), -1), axis=1)


def _unpack(packed: NDArray[np.uint8], shape: tuple[int, int]) -> NDArray[np.uint8]:
    return np.unpackbits(packed, axis=1, count=shape[0] * shape[1]).reshape(len(packed), *shape)
