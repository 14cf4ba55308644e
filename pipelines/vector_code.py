"""Pieces of LLVM code that the hand-vectorised kernels share."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils


def broadcast(builder: Any, value: Any, lanes: int) -> Any:
    """A vector with `value` in every lane."""
    first = builder.insert_element(ir.VectorType(value.type, lanes)(None), value, cgutils.int32_t(0))
    return builder.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, lanes)(None))


def prefetch(builder: Any, address: Any, locality: int) -> None:
    """Start reading `address`, which need not be valid. A `locality` of 3 aims at the nearest cache."""
    byte_pointer, number = cgutils.voidptr_t, cgutils.int32_t
    kind = ir.FunctionType(ir.VoidType(), [byte_pointer, number, number, number])
    hint = builder.module.declare_intrinsic("llvm.prefetch", [byte_pointer], kind)
    builder.call(hint, [builder.bitcast(address, byte_pointer), number(0), number(locality), number(1)])
