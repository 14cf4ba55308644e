"""A scan's variables in HDF5: as they grow in the draft, and with the dimension scales that xarray reads."""

import itertools
import math
from collections.abc import Mapping
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from scotopic.config.frames import Output
from scotopic.daemon.console.wording import label_and_unit
from scotopic.daemon.exports.series import Series, axis_values
from scotopic.daemon.scans.grid import Grid, Place, value_label

DONE = "done"
_MAX_CHUNKS = 4
"""Of one point."""


def store(draft: Any, grid: Grid, place: Place, name: str, output: Output) -> None:
    """With it go the values of its axes, such as the planes' depths, which may differ between points."""
    axes = Series.of(name, output).axes if output.data.ndim else []
    name = _put(draft, grid, place, name, output, axes)
    for axis, length in zip(axes, output.data.shape, strict=True):
        values = axis_values(axis, length, output.meta)
        if values.data.dtype.kind == "f":
            _put(draft, grid, place, f"{name}.{axis}", values, [axis])


def _put(draft: Any, grid: Grid, place: Place, name: str, output: Output, axes: list[str]) -> str:
    """Returns the variable's name. Another unit or other axes need another variable, which is numbered."""
    data, about = output.data, {"units": output.unit, "own_axes": " ".join(axes)}
    names = itertools.chain([name], (f"{name}.{number}" for number in itertools.count(2)))
    name = next(
        one
        for one in names
        if one not in grid.axes
        and (one not in draft or all(draft[one].attrs.get(key) == value for key, value in about.items()))
    )
    if name not in draft:
        draft.create_dataset(name, **_layout(grid, data.shape, data.dtype)).attrs.update(about)
    variable = draft[name]
    if axes:
        shape = tuple(map(max, variable.shape[len(place) :], data.shape))
        if math.prod(shape) > _MAX_CHUNKS * math.prod(variable.chunks):
            variable = _rechunked(draft, grid, name, shape)
        variable.resize((*grid.shape, *shape))
    variable[(*place, *map(slice, data.shape))] = data.item() if data.dtype == object else data
    return name


def _layout(grid: Grid, shape: tuple[int, ...], dtype: np.dtype[Any]) -> dict[str, Any]:
    """Numbers are floats, so that NaN can stand for what was not measured. Each point is one chunk."""
    if dtype.kind == "O":
        return {"shape": grid.shape, "dtype": h5py.string_dtype()}
    layout = {"shape": (*grid.shape, *shape), "dtype": np.result_type(dtype, np.float32), "fillvalue": np.nan}
    if not shape:
        return layout
    chunks = (*[1] * len(grid.shape), *(max(1, length) for length in shape))
    return layout | {"chunks": chunks, "maxshape": (*grid.shape, *[None] * len(shape))}


def _rechunked(draft: Any, grid: Grid, name: str, shape: tuple[int, ...]) -> Any:
    """For an output that has far outgrown its first shape: readers spend kilobytes on every chunk."""
    before = draft.pop(name)
    variable = draft.create_dataset(name, **_layout(grid, shape, before.dtype))
    variable.attrs.update(before.attrs)
    for place in zip(*np.nonzero(draft[DONE]), strict=True):
        variable[(*place, *map(slice, before.shape[len(place) :]))] = before[place]
    return variable


def copy_labelled(draft: Any, grid: Grid, file: Any) -> None:
    keys = [
        _scale(file, key, Output(_key_values(values), label_and_unit(key)[1]))
        for key, values in grid.axes.items()
    ]
    scales: dict[object, Any] = {}
    for name in draft:
        file.copy(draft[name], name)
    for name in draft:
        variable, own_axes = file[name], draft[name].attrs["own_axes"].split()
        for index, key in enumerate(keys):
            variable.dims[index].attach_scale(key)
        for index, axis in enumerate(own_axes, len(keys)):
            listed = draft.get(f"{name}.{axis}", draft[name] if name.endswith(f".{axis}") else None)
            values = _common_values(listed) or axis_values(axis, variable.shape[index], {})
            # Variables share an axis only if it is the same, so that arithmetic between them is right.
            identity = axis, values.unit, values.data.tobytes()
            if identity not in scales:
                numbered = itertools.chain([axis], (f"{axis}_{number}" for number in itertools.count(2)))
                scales[identity] = _scale(file, next(one for one in numbered if one not in file), values)
            variable.dims[index].attach_scale(scales[identity])


def copy_unlabelled(file: Any, draft: Any) -> None:
    for name, variable in file.items():
        if not variable.is_scale:
            draft.copy(variable, name, without_attrs=True)
            draft[name].attrs.update({key: variable.attrs[key] for key in ("units", "own_axes")})


def point_figures(file: Any) -> Mapping[str, Output]:
    """The variables that have one number for each point."""
    return {
        name: Output(variable[()], variable.attrs["units"])
        for name, variable in file.items()
        if not variable.is_scale and variable.dtype.kind == "f" and not variable.attrs["own_axes"]
    }


def _common_values(listed: Any) -> Output | None:
    """An axis's values, if every point that has them agrees."""
    if listed is None or not listed.size:
        return None
    rows = listed[()].reshape(-1, listed.shape[-1])
    lowest, highest = np.fmin.reduce(rows), np.fmax.reduce(rows)
    return Output(lowest, listed.attrs["units"]) if np.array_equal(lowest, highest) else None


def _key_values(values: Any) -> NDArray[Any]:
    if all(type(value) in (int, float) for value in values):
        return np.array(values)
    return np.array([value_label(value) for value in values], h5py.string_dtype())


def _scale(file: Any, name: str, values: Output) -> Any:
    scale = file.create_dataset(name, data=values.data)
    scale.attrs["units"] = values.unit
    scale.make_scale(name)
    return scale
