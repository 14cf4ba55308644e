"""Histograms in JSON: nested lists, a field of an object, or the same field of a list of captures."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scotopic.config.errors import InputError

MAX_JSON_BYTES = 128 << 20


def read_json_cube(path: Path, variable: str | None) -> NDArray[Any]:
    if path.stat().st_size > MAX_JSON_BYTES:
        raise InputError(f"is over {MAX_JSON_BYTES >> 20} MiB, the limit for JSON; save it as .npy or .h5")
    document = json.loads(path.read_bytes())
    if isinstance(document, list) and document and isinstance(document[0], dict):
        document = {name: [capture.get(name) for capture in document] for name in document[0]}
    cubes = {}
    for name, value in (document if isinstance(document, dict) else {"": document}).items():
        with suppress(ValueError):
            array = np.array(value)
            if array.ndim == 3 and array.dtype.kind in "uif":
                cubes[name] = array
    if not cubes:
        raise InputError("holds no numbers nested as (row, column, bin)")
    if variable not in cubes and (variable or len(cubes) > 1):
        choices = ", ".join(f"{name!r} {cube.shape}" for name, cube in cubes.items())
        raise InputError(f"holds the cubes {choices}; choose with --variable")
    return cubes[variable or next(iter(cubes))]
