"""3 x 3 convolutions on the processor, by Winograd's F(4x4, 3x3), which needs a quarter of the products.

A map is (H + 2, W + 2, channel), with H and W rounded up to whole tiles and the channels to whole vectors.
It is zero outside the H x W that count, which start at (1, 1).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from scotopic.pipelines.aligned import aligned_empty
from scotopic.pipelines.vector_code import broadcast

Floats = NDArray[np.float32]

LANES = 16
_TILE = 4
_TERMS = 36
_TILES_IN_REGISTERS = 8
_TILES_IN_CACHE = 16
_VECTOR = ir.VectorType(ir.FloatType(), LANES)

# Lavin and Gray's matrices: the polynomials are evaluated at 0, 1, -1, 2, -2 and infinity.
_FILTER_TERMS = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
_INPUT_TERMS = (
    (4, 0, -5, 0, 1, 0),
    (0, -4, -4, 1, 1, 0),
    (0, 4, -4, -1, 1, 0),
    (0, -2, -1, 2, 1, 0),
    (0, 2, -1, -2, 1, 0),
    (0, 4, 0, -5, 0, 1),
)
_OUTPUTS = ((1, 1, 1, 1, 1, 0), (0, 1, -1, 2, -2, 0), (0, 1, 1, 4, 4, 0), (0, 1, -1, 8, -8, 1))


def blank_map(height: int, width: int, channels: int) -> Floats:
    blank = aligned_empty(
        height + -height % _TILE + 2, width + -width % _TILE + 2, channels + -channels % LANES
    )
    blank.fill(0)
    return blank


@dataclass(frozen=True)
class Convolution:
    filters: Floats
    """(term, block of outputs, input, output in the block)."""
    gain_and_bias: Floats
    """(2, output)."""

    @classmethod
    def from_torch_layout(cls, weight: Floats, bias: Floats) -> "Convolution":
        spare, inputs = -len(weight) % LANES, weight.shape[1]
        terms = _FILTER_TERMS @ np.pad(weight, ((0, spare), (0, 0), (0, 0), (0, 0))) @ _FILTER_TERMS.T
        filters = aligned_empty(_TERMS, len(terms) // LANES, inputs, LANES)
        filters[:] = terms.reshape(-1, LANES, inputs, _TERMS).transpose(3, 0, 2, 1)
        return cls(filters, np.array([np.ones(len(terms)), np.pad(bias, (0, spare))], np.float32))

    def __call__(
        self,
        source: Floats,
        target: Floats,
        shape: tuple[int, int],
        *,
        add: bool = False,
        rectify: bool = False,
    ) -> None:
        """Write to the map `target`, or add to it. `shape` is the H x W that count."""
        convolve(source, self.filters, self.gain_and_bias, target, shape, add, rectify)


@numba.njit(cache=True, nogil=True)
def convolve(
    source: Floats,
    filters: Floats,
    gain_and_bias: Floats,
    target: Floats,
    shape: tuple[int, int],
    add: bool,
    rectify: bool,
) -> None:
    rows, columns, depth = source.shape
    _, blocks, inputs, _ = filters.shape
    outputs = blocks * LANES
    # The vector code indexes unchecked.
    assert target.shape == (rows, columns, outputs)
    assert gain_and_bias.shape == (2, outputs)
    assert inputs <= depth
    assert depth % LANES == 0
    across = (columns - 2) // _TILE
    tiles = (rows - 2) // _TILE * across
    # One more vector keeps a tile's terms out of each other's cache sets.
    term_stride, product_stride = _TILES_IN_CACHE * depth + LANES, _TILES_IN_CACHE * outputs + LANES
    terms, products = _scratch(_TERMS * term_stride), _scratch(_TERMS * product_stride)
    if tiles < _TILES_IN_CACHE:
        terms[:] = 0
    floor = np.float32(0 if rectify else -np.inf)
    for first in range(0, tiles, _TILES_IN_CACHE):
        count = min(_TILES_IN_CACHE, tiles - first)
        for tile in range(count):
            corner = _TILE * ((first + tile) // across * columns + (first + tile) % across)
            for channel in range(0, inputs, LANES):
                _to_terms(  # type: ignore[call-arg]
                    (source, terms),
                    (corner * depth + channel, columns * depth, depth, tile * depth + channel, term_stride),
                )
        for term in range(_TERMS):
            for block in range(blocks):
                for tile in range(0, count, _TILES_IN_REGISTERS):
                    terms_at, filters_at = term * term_stride + tile * depth, (term * blocks + block) * inputs
                    products_at = term * product_stride + tile * outputs + block * LANES
                    _multiply(  # type: ignore[call-arg]
                        (terms, filters, products),
                        (terms_at, depth, filters_at * LANES, inputs, products_at, outputs),
                    )
        for tile in range(count):
            corner = _TILE * ((first + tile) // across * columns + (first + tile) % across) + columns + 1
            for channel in range(0, outputs, LANES):
                _to_pixels(  # type: ignore[call-arg]
                    (products, gain_and_bias, target),
                    (tile * outputs, product_stride, channel, corner * outputs, columns * outputs, outputs),
                    floor,
                    add,
                )
    target[shape[0] + 1 : -1] = 0
    target[:, shape[1] + 1 : -1] = 0


@numba.njit(cache=True, nogil=True)
def _scratch(size: int) -> Floats:
    memory = np.empty(size + LANES, np.float32)
    first = (LANES - np.int64(memory.ctypes.data) // 4 % LANES) % LANES
    return memory[first : first + size]


class _Code:
    """The operands of an intrinsic that takes a tuple of arrays and one of indices, and vector operations."""

    def __init__(self, context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        self._builder = builder
        self.arrays = [
            context.make_array(kind)(context, builder, array).data
            for kind, array in zip(
                signature.args[0], cgutils.unpack_tuple(builder, arguments[0]), strict=True
            )
        ]
        self.indices = cgutils.unpack_tuple(builder, arguments[1])

    def step(self, pointer: Any, stride: Any, count: int = 1) -> Any:
        return self._builder.gep(pointer, [self._builder.mul(stride, cgutils.intp_t(count))])

    def load(self, pointer: Any) -> Any:
        return self._builder.load(self._builder.bitcast(pointer, _VECTOR.as_pointer()), align=4)

    def store(self, vector: Any, pointer: Any) -> None:
        self._builder.store(vector, self._builder.bitcast(pointer, _VECTOR.as_pointer()), align=4)

    def multiply_add(self, first: Any, second: Any, third: Any) -> Any:
        return self._builder.fadd(self._builder.fmul(first, second, flags=["fast"]), third, flags=["fast"])

    def transform(self, matrix: Sequence[Sequence[int]], square: list[list[Any]]) -> list[list[Any]]:
        """matrix @ square @ matrix.T."""
        for _ in range(2):
            square = [[self._weighted_sum(weights, row) for row in square] for weights in matrix]
        return square

    def _weighted_sum(self, weights: Sequence[int], vectors: Sequence[Any]) -> Any:
        total = _VECTOR(None)
        for weight, vector in sorted(zip(weights, vectors, strict=True), key=lambda pair: pair[0] != 1):
            if weight:
                total = self.multiply_add(_VECTOR([float(weight)] * LANES), vector, total)
        return total


@intrinsic
def _to_terms(_: Any, arrays: Any, indices: Any) -> Any:
    """The 36 terms of one vector of channels in the 6 x 6 pixels round a tile."""

    def generate(*given: Any) -> None:
        code = _Code(*given)
        source_at, down, across, terms_at, term_stride = code.indices
        corner, terms = code.step(code.arrays[0], source_at), code.step(code.arrays[1], terms_at)
        rows = (code.step(corner, down, y) for y in range(6))
        pixels = [[code.load(code.step(row, across, x)) for x in range(6)] for row in rows]
        for y, row in enumerate(code.transform(_INPUT_TERMS, pixels)):
            for x, term in enumerate(row):
                code.store(term, code.step(terms, term_stride, 6 * y + x))

    return types.void(arrays, indices), generate


@intrinsic
def _multiply(_: Any, arrays: Any, indices: Any) -> Any:
    """One term of several tiles, for one vector of outputs, summed over the inputs."""

    def generate(*given: Any) -> None:
        code, builder = _Code(*given), given[1]
        terms_at, depth, filters_at, inputs, products_at, outputs = code.indices
        terms, filters, products = map(code.step, code.arrays, (terms_at, filters_at, products_at))
        sums = [cgutils.alloca_once_value(builder, _VECTOR(None)) for _ in range(_TILES_IN_REGISTERS)]
        with cgutils.for_range(builder, inputs) as channel:
            weights = code.load(code.step(filters, channel.index, LANES))
            for tile, total in enumerate(sums):
                value = builder.load(code.step(code.step(terms, depth, tile), channel.index))
                spread = broadcast(builder, value, LANES)
                builder.store(code.multiply_add(spread, weights, builder.load(total)), total)
        for tile, total in enumerate(sums):
            code.store(builder.load(total), code.step(products, outputs, tile))

    return types.void(arrays, indices), generate


@intrinsic
def _to_pixels(_: Any, arrays: Any, indices: Any, floor: Any, add: Any) -> Any:
    """max(gain * convolution + bias, floor) for one vector of channels in a tile."""

    def generate(*given: Any) -> None:
        code, builder, (*_, floor_value, adds) = _Code(*given), given[1], given[3]
        products_at, term_stride, channel, target_at, down, outputs = code.indices
        products, gains, target = (code.step(array, channel) for array in code.arrays)
        products, target = code.step(products, products_at), code.step(target, target_at)
        terms = [[code.load(code.step(products, term_stride, 6 * y + x)) for x in range(6)] for y in range(6)]
        gain, bias = code.load(gains), code.load(code.step(gains, outputs))
        lowest = broadcast(builder, floor_value, LANES)
        for y, row in enumerate(code.transform(_OUTPUTS, terms)):
            for x, pixel in enumerate(row):
                place = code.step(code.step(target, down, y), outputs, x)
                result = code.multiply_add(pixel, gain, bias)
                result = builder.select(builder.fcmp_ordered(">", result, lowest), result, lowest)
                code.store(builder.select(adds, builder.fadd(code.load(place), result), result), place)

    return types.void(arrays, indices, floor, add), generate
