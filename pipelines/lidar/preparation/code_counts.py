"""Counts each pixel's TDC codes, from raw frames or photon lists."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from scotopic.config.frames import PhotonList
from scotopic.pipelines.lidar.kernel import kernel
from scotopic.pipelines.lidar.preparation.prefetch import prefetch

CodeCounts = NDArray[np.uint32]
"""(pixel, code). The column after the last code takes values that are no code, and column 0 stays empty."""

# Rows a power of two long would all compete for the same cache lines.
_PADDING = 16
# The rows of so many pixels about fill the fastest cache.
_STRIP = 16
# Read a strip at a time, frames would come slowly from memory. So a band of strips is first copied out.
_BAND = 8 * _STRIP
# Asking for a count so many events early hides the wait for memory.
_LOOK_AHEAD = 192


def new_code_counts(pixel_count: int, code_count: int) -> CodeCounts:
    return np.zeros((pixel_count, code_count + _PADDING), np.uint32)


def count_codes(frames: NDArray[Any] | PhotonList, counts: CodeCounts) -> None:
    """Add uint16 frames, on axis 0, to `counts`. Lines of a scan are all added to the same pixels."""
    if (frames.pixel_count if isinstance(frames, PhotonList) else np.prod(frames.shape[1:])) != len(counts):
        raise ValueError(f"frames of {frames.shape[1:]} do not have {len(counts)} pixels")
    if isinstance(frames, PhotonList):
        _count_events(_read_only(frames.events, np.uint32), counts)
    else:
        rows = _read_only(frames, np.uint16).reshape(-1, len(counts))
        _count_frames(rows, counts, np.empty((len(rows), _BAND), np.uint16))


def _read_only(array: NDArray[Any], dtype: type[np.generic]) -> NDArray[Any]:
    """One compiled signature then serves writable and read-only blocks alike."""
    view = np.require(array, dtype, ["C", "A"]).view()
    view.flags.writeable = False
    return view


@kernel
def _count_events(events: NDArray[np.uint32], counts: CodeCounts) -> None:
    stray, coming = np.uint32(counts.shape[1] - _PADDING), events[_LOOK_AHEAD:]
    for index in range(len(events)):
        if index < len(coming):
            prefetch(counts, (coming[index] >> 16) * counts.shape[1] + (coming[index] & 0xFFFF))
        event = events[index]
        counts[event >> np.uint32(16), min(event & np.uint32(0xFFFF), stray)] += np.uint32(1)


@kernel
def _count_frames(frames: NDArray[np.uint16], counts: CodeCounts, band: NDArray[np.uint16]) -> None:
    """Frames travel whole when most pixels fire. Then counting the empty ones costs less than a branch."""
    stray = np.uint16(min(counts.shape[1] - _PADDING, 0xFFFF))
    for left in range(0, len(counts), _BAND):
        width = min(_BAND, len(counts) - left)
        for frame in range(len(frames)):
            codes, copied = frames[frame, left:], band[frame]
            for pixel in range(width):
                copied[pixel] = min(codes[pixel], stray)
        for first in range(0, width, _STRIP):
            strip = counts[left + first : left + first + _STRIP]
            for frame in range(len(frames)):
                codes = band[frame, first:]
                for pixel in range(_STRIP):  # A constant, so that the loop is unrolled.
                    if pixel < len(strip):
                        strip[pixel, codes[pixel]] += np.uint32(1)
            for pixel in range(len(strip)):
                strip[pixel, 0] = 0
