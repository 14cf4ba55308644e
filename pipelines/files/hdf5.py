"""HDF5 and NeXus."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scotopic.config.errors import InputError
from scotopic.pipelines.files.variable import Variable, check_size


@contextmanager
def hdf5_variables(path: Path) -> Iterator[list[Variable]]:
    import h5py

    with h5py.File(path, "r", locking=False) as file:
        yield [
            Variable(dataset.name.lstrip("/"), dataset.shape, dataset.dtype, partial(_load, dataset))
            for dataset in datasets(file)
            if _is_numeric(dataset) and not _is_nexus_axis(dataset)
        ]


def datasets(group: Any) -> list[Any]:
    """Every dataset under a group. Links to other files are not followed."""
    import h5py

    found: list[Any] = []
    group.visititems(lambda _, item: found.append(item) if isinstance(item, h5py.Dataset) else None)
    return [dataset for dataset in found if dataset.shape is not None]


def _is_numeric(dataset: Any) -> bool:
    import h5py

    return dataset.dtype.kind != "O" or isinstance(h5py.check_vlen_dtype(dataset.dtype), np.dtype)


def _is_nexus_axis(dataset: Any) -> bool:
    return f"{dataset.name.rpartition('/')[2]}_indices" in dataset.parent.attrs


def _load(dataset: Any) -> NDArray[Any]:
    if dataset.external or dataset.is_virtual:
        raise InputError(f"{dataset.name} keeps its data in other files; save it in one file")
    check_size(dataset.chunks or (), dataset.dtype)
    return np.asarray(dataset[()])
