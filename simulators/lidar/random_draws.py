"""Quick random numbers for the kernels that draw photons, and how those kernels are compiled."""

from typing import Any

import numpy as np

from scotopic.kernels import njit

TABLE_SIZE = 4096
STRIDE = np.uint64(0x9E3779B97F4A7C15)
"""What a generator's state moves by for each draw."""

# Callers supply all arrays. With no reference counts and no unused wrappers, compiling takes half as long.
_OPTIONS: dict[str, Any] = {"fastmath": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
KERNEL = _OPTIONS | {"cache": True, "nogil": True}
SUBROUTINE = _OPTIONS | {"forceinline": True, "no_cpython_wrapper": True}

_U = np.uint64
_survival = np.arange(TABLE_SIZE, 0, -1) / TABLE_SIZE
WAITS = (-np.diff(np.append(_survival * (1 - np.log(_survival)), 0)) * TABLE_SIZE).astype(np.float32)
"""The mean of a unit exponential within each of 4096 equally likely intervals."""


def new_state(rng: np.random.Generator) -> np.uint64:
    return np.uint64(rng.bit_generator.random_raw())


@njit("u8(u8)", **SUBROUTINE)
def mix(state: np.uint64) -> np.uint64:
    """SplitMix64."""
    state = (state ^ (state >> _U(30))) * _U(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> _U(27))) * _U(0x94D049BB133111EB)
    return state ^ (state >> _U(31))


@njit("f4(u8, i8)", **SUBROUTINE)
def uniform(bits: np.uint64, shift: int) -> np.float32:
    return np.float32(np.int32((bits >> _U(shift)) & _U(0xFFFFFF))) * np.float32(2.0**-24)


@njit("u8(u8, i8)", **SUBROUTINE)
def entry(bits: np.uint64, shift: int) -> np.uint64:
    """An index into a table."""
    return (bits >> _U(shift)) & _U(TABLE_SIZE - 1)
