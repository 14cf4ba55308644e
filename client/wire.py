"""The three-part message of docs/wire-format.md."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scotopic.client.header import encode_header
from scotopic.config.errors import ScotopicError
from scotopic.config.frames import PhotonLines, PhotonList

WIRE_VERSION = 1
PHOTON_LIST, PHOTON_LINES = "photon-list", "photon-lines"
_DTYPES = frozenset(
    {"bool", "float16", "float32", "float64"}
    | {f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64)}
)


class WireError(ScotopicError):
    """A message does not follow the wire format."""


@dataclass(frozen=True)
class Message:
    topic: str
    header: Mapping[str, Any]
    payload: NDArray[Any] | PhotonList = field(default_factory=lambda: np.empty(0, np.uint8))
    """As it travelled. Only recordings and the daemon's own links hold photon lists."""
    missed: int = 0
    """How many messages of this topic a subscriber did not get just before this one."""

    @property
    def array(self) -> NDArray[Any]:
        return self.payload.dense() if isinstance(self.payload, PhotonList) else self.payload


def encode(message: Message) -> list[Any]:
    """Topic, header and payload. `version`, `dtype`, `shape` and `encoding` are filled in here."""
    header = {**message.header, "version": WIRE_VERSION, "shape": list(message.payload.shape)}
    header.pop("encoding", None)
    if isinstance(message.payload, PhotonList):
        encoding = PHOTON_LINES if isinstance(message.payload, PhotonLines) else PHOTON_LIST
        header |= {"dtype": message.payload.dtype, "encoding": encoding}
        array = np.concatenate([message.payload.frame_ends, message.payload.events])
    else:
        array = message.payload
        header["dtype"] = array.dtype.name
        if array.dtype.name not in _DTYPES:
            raise WireError(
                f"{message.topic}: an array of {array.dtype} cannot be sent; use a real number type"
            )
    array = np.ascontiguousarray(array, array.dtype.newbyteorder("<"))
    return [message.topic.encode(), encode_header(header), array.reshape(-1).view(np.uint8).data]


def decode(parts: Sequence[Any]) -> Message:
    """Read three buffers. The array shares the memory of the third."""
    try:
        topic, header_bytes, payload = parts
        header = json.loads(bytes(header_bytes))
        if header["version"] != WIRE_VERSION:
            raise WireError(f"wire format version {header['version']!r} is unknown here; upgrade Scotopic")
        shape = tuple(header["shape"])
        if header["dtype"] not in _DTYPES or any(length < 0 for length in shape):
            raise ValueError("bad dtype or shape")
        if (encoding := header.get("encoding")) in (PHOTON_LIST, PHOTON_LINES):
            return Message(bytes(topic).decode(), header, _photon_list(payload, shape, encoding))
        array = np.frombuffer(payload, np.dtype(header["dtype"]).newbyteorder("<")).reshape(shape)
        return Message(bytes(topic).decode(), header, array)
    except (ValueError, TypeError, LookupError, OverflowError, RecursionError) as error:
        raise WireError(f"malformed message: {error}") from error


def _photon_list(payload: Any, shape: tuple[int, ...], encoding: str) -> PhotonList:
    words = np.frombuffer(payload, "<u4")
    frame_ends, events = words[: shape[0]], words[shape[0] :]
    photons = (PhotonLines if encoding == PHOTON_LINES else PhotonList)(shape[1:], frame_ends, events)
    # Compiled kernels index with these numbers unchecked.
    if (
        len(frame_ends) != shape[0]
        or frame_ends.max(initial=0) != len(events)
        or np.any(frame_ends[1:] < frame_ends[:-1])
        or not int(events.max(initial=0)) >> 16 < photons.pixel_count <= 1 << 16
        or (encoding == PHOTON_LINES and (len(shape) != 3 or (events & 0xFFFF).max(initial=0) >= shape[2]))
    ):
        raise ValueError("the photon list does not fit its shape")
    return photons
