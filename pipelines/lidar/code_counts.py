"""Counts each pixel's TDC codes, from raw frames or photon lists."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from scotopic.config.frames import PhotonList
from scotopic.config.lidar.timing import TDC_CODES
from scotopic.pipelines.lidar.kernel import kernel

CodeCounts = NDArray[np.uint32]
"""(pixel, code). Column `TDC_CODES` takes values that are no code, and column 0 stays empty."""

# Rows a power of two long would all compete for the same cache lines.
_ROW_LENGTH = TDC_CODES + 16
_LANES = 64


def new_code_counts(pixel_count: int) -> CodeCounts:
    return np.zeros((pixel_count, _ROW_LENGTH), np.uint32)


def count_codes(frames: NDArray[Any] | PhotonList, counts: CodeCounts) -> None:
    """Add uint16 frames, on axis 0, to `counts`."""
    if np.prod(frames.shape[1:]) != len(counts):
        raise ValueError(f"frames of {frames.shape[1:]} do not have {len(counts)} pixels")
    if isinstance(frames, PhotonList):
        _count_events(_read_only(frames.events, np.uint32), counts)
    else:
        _count_frames(_read_only(frames, np.uint16).reshape(-1), counts)


def _read_only(array: NDArray[Any], dtype: type[np.generic]) -> NDArray[Any]:
    """One compiled signature then serves writable and read-only blocks alike."""
    view = np.require(array, dtype, ["C", "A"]).view()
    view.flags.writeable = False
    return view


@kernel
def _count_events(events: NDArray[np.uint32], counts: CodeCounts) -> None:
    for event in events:
        counts[event >> np.uint32(16), min(event & np.uint32(0xFFFF), np.uint32(TDC_CODES))] += np.uint32(1)


def _nonzero_lanes(_: Any, values: Any, start: Any) -> Any:
    """A bit for each of 64 values that is not zero. No compiler finds this vector comparison by itself."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        lanes = ir.VectorType(ir.IntType(16), _LANES)
        address = builder.bitcast(builder.gep(data, [arguments[1]]), lanes.as_pointer())
        fired = builder.icmp_unsigned("!=", builder.load(address, align=2), ir.Constant(lanes, None))
        return builder.bitcast(fired, ir.IntType(_LANES))

    return types.uint64(values, start), generate


def _lowest_bit(_: Any, bits: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.Constant(ir.IntType(1), 1))

    return types.uint64(bits), generate


_fired_pixels: Any = intrinsic(_nonzero_lanes)
_first_fired: Any = intrinsic(_lowest_bit)


@kernel
def _count_frames(values: NDArray[np.uint16], counts: CodeCounts) -> None:
    pixel_count = len(counts)
    whole = pixel_count // _LANES * _LANES
    # A strip of pixels at a time, so that their rows stay in the cache.
    for first in range(0, whole, _LANES):
        strip = counts[first:]
        for start in range(first, len(values), pixel_count):
            fired = _fired_pixels(values, start)
            while fired:
                lane = _first_fired(fired)
                strip[lane, min(values[np.uint64(start) + lane], np.uint16(TDC_CODES))] += np.uint32(1)
                fired &= fired - np.uint64(1)
    for pixel in range(whole, pixel_count):
        for index in range(pixel, len(values), pixel_count):
            counts[pixel, min(values[index], TDC_CODES)] += values[index] > 0
