"""Opens a file by its extension, and chooses one of its arrays."""

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scotopic.config.errors import InputError
from scotopic.pipelines.files.hdf5 import hdf5_variables
from scotopic.pipelines.files.matlab import matlab_variables
from scotopic.pipelines.files.numpy_files import npy_variables, npz_variables
from scotopic.pipelines.files.text_table import table_variables
from scotopic.pipelines.files.tiff import tiff_variables
from scotopic.pipelines.files.variable import Variable, check_size

Fits = Callable[[tuple[int, ...], np.dtype[Any]], bool]

_OPENERS: dict[str, Callable[[Path], AbstractContextManager[list[Variable]]]] = {
    ".npy": npy_variables,
    ".npz": npz_variables,
    ".mat": matlab_variables,
    **dict.fromkeys((".h5", ".hdf5", ".nxs"), hdf5_variables),
    **dict.fromkeys((".tif", ".tiff"), tiff_variables),
    **dict.fromkeys((".csv", ".tsv", ".txt", ".dat"), table_variables),
}
READABLE_SUFFIXES = tuple(_OPENERS)
_LISTED_CHOICES = 12


def read_array(
    path: str | Path, variable: str | None = None, *, fits: Fits | None = None, wanted: str = ""
) -> NDArray[Any]:
    """The array called `variable`, or else the only one whose shape and type `fits` accepts.

    `wanted` says in a few words what fits, for messages. MATLAB arrays have MATLAB's order of axes, a cell
    array is an object array of arrays, and a text table is always (row, column) float64.
    """
    path = Path(path)
    with reading(path):
        if path.suffix.lower() not in _OPENERS:
            raise InputError(f"this kind of file cannot be read; use one of {' '.join(READABLE_SUFFIXES)}")
        with _OPENERS[path.suffix.lower()](path) as variables:
            chosen = _choose(variables, variable, fits, wanted or "an array of numbers")
            check_size(chosen.shape, chosen.dtype)
            if math.prod(chosen.shape) == 0:
                raise InputError(f"the array {chosen} is empty; save the data again")
            array = chosen.load()
        if array.dtype.kind not in "biufO":
            raise InputError(f"holds {array.dtype.name} values; save real numbers")
        return array.astype(array.dtype.newbyteorder("="), copy=False)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Check that a file is there, and word any failure to parse it as one line that starts with its name."""
    try:
        if not path.is_file():
            raise InputError("is a folder; give a file" if path.is_dir() else "no such file; check the path")
        if path.stat().st_size == 0:
            raise InputError("is empty; save or copy it again")
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except MemoryError:
        raise InputError(f"{path}: does not fit in the free memory; crop or split it") from None
    except PermissionError:
        raise InputError(f"{path}: may not be read; check its permissions, or close it elsewhere") from None
    except Exception as error:  # Parsers raise nearly every type of exception on damaged input.
        detail = " ".join(str(error).split())[:120] or type(error).__name__
        raise InputError(
            f"{path}: is cut short, damaged or not a {path.suffix.lower()} file ({detail}); "
            "save or copy it again"
        ) from None


def _choose(variables: list[Variable], name: str | None, fits: Fits | None, wanted: str) -> Variable:
    numeric = [variable for variable in variables if variable.dtype.kind in "biufO"]
    if not numeric:
        raise InputError(f"holds no array of real numbers; save {wanted}")
    if name is not None:
        named = [variable for variable in numeric if variable.name == name.lstrip("/")]
        candidates = named or [variable for variable in numeric if name in variable.name.split("/")]
        if not candidates:
            raise InputError(f"has no variable {name!r}; it holds {_listed(numeric)}")
    else:
        # The columns of a table are there to be asked for by name.
        candidates = [variable for variable in numeric if not variable.name] or numeric
    fitting = [variable for variable in candidates if fits is None or fits(variable.shape, variable.dtype)]
    if not fitting:
        raise InputError(f"holds {_listed(candidates)}, but {wanted} is needed")
    # Single numbers beside the data are its parameters.
    fitting = [variable for variable in fitting if math.prod(variable.shape) > 1] or fitting
    if len(fitting) > 1:
        raise InputError(
            f"holds several arrays that could be meant: {_listed(fitting)}; choose with --variable"
        )
    return fitting[0]


def _listed(variables: list[Variable]) -> str:
    hidden = len(variables) - _LISTED_CHOICES
    return ", ".join(map(str, variables[:_LISTED_CHOICES])) + (f" and {hidden} more" if hidden > 0 else "")
