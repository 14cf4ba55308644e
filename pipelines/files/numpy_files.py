"""NumPy's .npy and .npz."""

import math
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from scotopic.config.errors import InputError
from scotopic.pipelines.files.variable import Variable


@contextmanager
def npy_variables(path: Path) -> Iterator[list[Variable]]:
    yield [_variable("", lambda: path.open("rb"), path.stat().st_size)]


@contextmanager
def npz_variables(path: Path) -> Iterator[list[Variable]]:
    with zipfile.ZipFile(path) as archive:
        yield [
            _variable(member.filename.removesuffix(".npy"), partial(archive.open, member), member.file_size)
            for member in archive.infolist()
            if member.filename.endswith(".npy")
        ]


def _variable(name: str, opened: Callable[[], IO[bytes]], stored_bytes: int) -> Variable:
    with opened() as file:
        first_version = npy.read_magic(file) == (1, 0)
        shape, _, dtype = (npy.read_array_header_1_0 if first_version else npy.read_array_header_2_0)(file)

    def load() -> NDArray[Any]:
        if dtype.hasobject:
            raise InputError(
                "holds pickled objects, which could run code when read; "
                "save plain arrays, or cells with scipy.io.savemat"
            )
        if math.prod(shape) * dtype.itemsize > stored_bytes:
            raise ValueError("there is less data than its header promises")
        with opened() as file:
            return np.asarray(npy.read_array(file))

    return Variable(name, shape, dtype, load)
