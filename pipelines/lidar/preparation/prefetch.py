"""Lets a kernel ask for memory before it needs it. A large array's counts fit in no cache."""

from typing import Any

from llvmlite import ir  # type: ignore[import-untyped]
from numba import types
from numba.extending import intrinsic


def _typed(context: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer, word = ir.IntType(8).as_pointer(), ir.IntType(32)
        element = builder.gep(context.make_array(array)(context, builder, arguments[0]).data, arguments[1:])
        prototype = ir.FunctionType(ir.VoidType(), [pointer, word, word, word])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], prototype)
        # For writing, into every cache, as data.
        builder.call(function, [builder.bitcast(element, pointer), word(1), word(3), word(1)])

    return types.void(array, types.int64), emit


prefetch: Any = intrinsic(_typed)
"""`prefetch(array, flat_index)`, of a contiguous array. An index past its end is harmless."""
