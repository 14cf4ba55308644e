"""Arrays that start on a cache line, since a vector that straddles two costs two accesses."""

import math

import numpy as np
from numpy.typing import NDArray

_LINE_VALUES = 16


def aligned_empty(*shape: int) -> NDArray[np.float32]:
    size = math.prod(shape)
    memory = np.empty(size + _LINE_VALUES, np.float32)
    first = -(memory.ctypes.data // memory.itemsize) % _LINE_VALUES
    return memory[first : first + size].reshape(shape)
