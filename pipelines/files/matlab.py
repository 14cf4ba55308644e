"""MATLAB's .mat, in MATLAB's own order of axes whichever version saved it."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scotopic.config.errors import InputError
from scotopic.pipelines.files.hdf5 import datasets
from scotopic.pipelines.files.variable import Variable, check_size

_CLASSES = {"double": "float64", "single": "float32", "logical": "bool", "cell": "object"} | {
    name: name for name in (f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))
}


@contextmanager
def matlab_variables(path: Path) -> Iterator[list[Variable]]:
    from scipy.io import matlab

    if matlab.matfile_version(str(path))[0] == 2:
        import h5py

        with h5py.File(path, "r", locking=False) as root:
            yield list(_hdf5_variables(root))
    else:
        yield list(_classic_variables(path))


def _classic_variables(path: Path) -> Iterator[Variable]:
    from scipy.io import loadmat, whosmat

    def load(name: str) -> NDArray[Any]:
        return np.asarray(loadmat(str(path), variable_names=[name])[name])

    def load_as(name: str, dtype: str) -> NDArray[Any]:
        # MATLAB stores whole numbers in the smallest type that holds them.
        array = load(name)
        return array.astype(dtype, copy=False) if array.dtype.kind in "biuf" else array

    for name, shape, kind in whosmat(str(path)):
        if kind in _CLASSES:
            yield Variable(
                name, tuple(shape), np.dtype(_CLASSES[kind]), partial(load_as, name, _CLASSES[kind])
            )
        elif kind == "struct" and tuple(shape) == (1, 1):
            yield from _fields(name, load(name))


def _fields(name: str, value: NDArray[Any]) -> Iterator[Variable]:
    if value.dtype.names is None:
        yield Variable(name, value.shape, value.dtype, lambda: value)
    elif value.size == 1:
        for field in value.dtype.names:
            yield from _fields(f"{name}.{field}", np.asarray(value[field].flat[0]))


def _hdf5_variables(root: Any) -> Iterator[Variable]:
    import h5py

    for name in root:
        # "#refs#" holds the contents of every cell, and is far too large to walk.
        if name.startswith("#") or not isinstance(root.get(name, getlink=True), h5py.HardLink):
            continue
        for dataset in datasets(root[name]) if isinstance(root[name], h5py.Group) else [root[name]]:
            kind = np.asarray(dataset.attrs.get("MATLAB_class", "")).astype(str).item()
            if kind in _CLASSES and not dataset.attrs.get("MATLAB_empty") and not dataset.external:
                dtype = np.dtype(_CLASSES[kind])
                load = (
                    partial(_load_cells, dataset)
                    if kind == "cell"
                    else partial(_load_numbers, dataset, dtype)
                )
                yield Variable(dataset.name[1:].replace("/", "."), dataset.shape[::-1], dtype, load)


def _load_numbers(dataset: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
    array = np.asarray(dataset[()]).T
    if array.dtype.names:
        raise InputError("holds complex numbers; save real numbers")
    return array.astype(dtype, copy=False)


def _load_cells(dataset: Any) -> NDArray[Any]:
    """Uses h5py's low-level calls: a `Dataset` object for each cell costs more than reading the cell."""
    from h5py import h5a, h5d, h5r, h5s

    references = dataset[()]
    cells = np.empty(references.size, object)
    total_bytes = 0
    for index, reference in enumerate(references.flat):
        cell = h5r.dereference(reference, dataset.id)
        if not isinstance(cell, h5d.DatasetID) or cell.dtype.kind not in "biuf":
            raise InputError(
                "has a cell that is not an array of real numbers; keep only numbers in the cells"
            )
        # An empty array is stored as the list of its dimensions.
        if h5a.exists(cell, b"MATLAB_empty"):
            cells[index] = np.empty((0, 0))
            continue
        shape, dtype = cell.shape, cell.dtype
        total_bytes += cell.get_space().get_simple_extent_npoints() * dtype.itemsize
        check_size((total_bytes,), np.uint8)
        values = np.empty(shape, dtype)
        cell.read(h5s.ALL, h5s.ALL, values)
        cells[index] = values.T
    return cells.reshape(references.shape).T
