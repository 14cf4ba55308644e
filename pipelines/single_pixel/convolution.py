"""3 x 3 convolutions of small feature maps on the processor, where torch's overhead outweighs the work.

A map is (H + 2, W rounded up + 2, channel), with zeros all round the H x W that count.
"""

from dataclasses import dataclass
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from scotopic.pipelines.aligned import aligned_empty
from scotopic.pipelines.single_pixel.prior import Floats
from scotopic.pipelines.vector_code import broadcast

# One tile is this many output channels of this many pixels, which stays in vector registers.
LANES = 16
_PIXELS = 8


def blank_map(height: int, width: int, channels: int) -> Floats:
    return np.zeros((height + 2, -(-width // _PIXELS) * _PIXELS + 2, channels), np.float32)


@dataclass(frozen=True)
class Convolution:
    filters: Floats
    """(block of outputs, row, column, input, output in the block)."""
    bias: Floats
    unit_gain: Floats

    @classmethod
    def from_torch_layout(cls, weight: Floats, bias: Floats) -> "Convolution":
        """Outputs are filled up with zeros to a multiple of `LANES`."""
        spare = -len(weight) % LANES
        blocks = np.pad(weight, ((0, spare), (0, 0), (0, 0), (0, 0))).reshape(-1, LANES, *weight.shape[1:])
        filters = aligned_empty(len(blocks), 3, 3, weight.shape[1], LANES)
        filters[:] = blocks.transpose(0, 3, 4, 2, 1)
        return cls(filters, np.pad(bias, (0, spare)), np.ones(len(bias) + spare, np.float32))

    def __call__(
        self,
        source: Floats,
        width: int,
        *,
        add_to: Floats | None = None,
        steering: tuple[Floats, Floats] | None = None,
        rectify: bool = False,
    ) -> Floats:
        """`steering` is a gain and then a shift for each output."""
        target = blank_map(len(source) - 2, width, len(self.bias)) if add_to is None else add_to
        gain, bias = self.unit_gain, self.bias
        if steering:
            gain, bias = steering[0], self.bias * steering[0] + steering[1]
        # The kernel indexes unchecked.
        assert source.shape == (*target.shape[:2], self.filters.shape[3])
        assert target.shape[2] == len(bias) == len(gain)
        _convolve(source, self.filters, gain, bias, 0.0 if rectify else -np.inf, target, width)
        return target


@numba.njit(cache=True, nogil=True)
def _convolve(
    source: Floats, filters: Floats, gain: Floats, bias: Floats, floor: float, target: Floats, width: int
) -> None:
    rows, columns, inputs = source.shape
    outputs = target.shape[2]
    arrays = (source.reshape(-1), filters.reshape(-1), gain, bias, target.reshape(-1))
    for block in range(len(filters)):
        for row in range(rows - 2):
            for column in range(0, columns - 2, _PIXELS):
                _add_tile(  # type: ignore[call-arg]
                    arrays,
                    (
                        (row * columns + column) * inputs,
                        block * 9 * inputs * LANES,
                        block * LANES,
                        ((row + 1) * columns + column + 1) * outputs + block * LANES,
                    ),
                    (inputs, columns * inputs, outputs),
                    np.float32(floor),
                )
    target[:, width + 1 :] = 0


@intrinsic
def _add_tile(_: Any, arrays: Any, starts: Any, strides: Any, floor: Any) -> Any:
    """target += max(gain * (filters . source) + bias, floor) for one tile, as vector operations."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector, index = ir.VectorType(ir.FloatType(), LANES), cgutils.intp_t
        source, filters, gain, bias, target = (
            context.make_array(kind)(context, builder, array).data
            for kind, array in zip(arrays, cgutils.unpack_tuple(builder, arguments[0]), strict=True)
        )
        source_at, filters_at, channel, target_at = cgutils.unpack_tuple(builder, arguments[1])
        inputs, row_stride, outputs = cgutils.unpack_tuple(builder, arguments[2])

        def offset(start: Any, count: Any, stride: Any) -> Any:
            return builder.add(start, builder.mul(count, stride))

        def vector_at(data: Any, at: Any) -> Any:
            return builder.bitcast(builder.gep(data, [at]), vector.as_pointer())

        def spread(value: Any) -> Any:
            return broadcast(builder, value, LANES)

        def multiply_add(first: Any, second: Any, third: Any) -> Any:
            return builder.fadd(builder.fmul(first, second, flags=["contract"]), third, flags=["contract"])

        sums = [cgutils.alloca_once_value(builder, vector(None)) for _ in range(_PIXELS)]
        run = builder.mul(inputs, index(3))
        with cgutils.for_range(builder, index(3)) as row, cgutils.for_range(builder, run) as tap:
            weights_at = offset(filters_at, offset(tap.index, row.index, run), index(LANES))
            weights = builder.load(vector_at(filters, weights_at), align=4)
            first_at = builder.add(offset(source_at, row.index, row_stride), tap.index)
            for pixel, total in enumerate(sums):
                value = builder.load(builder.gep(source, [offset(first_at, index(pixel), inputs)]))
                builder.store(multiply_add(spread(value), weights, builder.load(total)), total)

        gains, biases = (builder.load(vector_at(data, channel), align=4) for data in (gain, bias))
        lowest = spread(arguments[3])
        for pixel, total in enumerate(sums):
            result = multiply_add(builder.load(total), gains, biases)
            result = builder.select(builder.fcmp_ordered(">", result, lowest), result, lowest)
            place = vector_at(target, offset(target_at, index(pixel), outputs))
            builder.store(builder.fadd(builder.load(place, align=4), result), place, align=4)

    return types.void(arrays, starts, strides, floor), generate
