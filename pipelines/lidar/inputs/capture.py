"""Opens any supported file as histograms."""

import math
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scotopic.config.errors import InputError
from scotopic.pipelines.files import (
    READABLE_SUFFIXES,
    TABLE_SUFFIXES,
    read_array,
    read_table,
    read_variable,
    reading,
)
from scotopic.pipelines.files.table import Table
from scotopic.pipelines.lidar.inputs.becker_hickl import sdt_variables
from scotopic.pipelines.lidar.inputs.json_cube import json_variables
from scotopic.pipelines.lidar.inputs.layout import from_array, from_cells, without_empty_frames
from scotopic.pipelines.lidar.inputs.pf32_dump import is_pf32_dump, read_pf32_dump
from scotopic.pipelines.lidar.inputs.picoquant import phu_variables, read_time_tags
from scotopic.pipelines.lidar.inputs.request import Content, Photons, Request
from scotopic.pipelines.lidar.inputs.tables import from_table
from scotopic.pipelines.lidar.preparation.histograms import Histograms, from_cube, from_photons

_OPENERS = {".json": json_variables, ".phu": phu_variables, ".sdt": sdt_variables}
_TIME_TAG_SUFFIXES = (".ptu", ".ht3")
_MAX_BINS = 1 << 22


@dataclass(frozen=True)
class Capture:
    histograms: Histograms
    bin_width_ps: float | None
    """As given, or else as the file states it."""
    start_bins: float
    """Where the file's own time axis puts bin 0."""
    notes: list[str]
    """The guesses that were made."""


def read_capture(
    path: Path,
    variable: str | None = None,
    *,
    gate_bins: tuple[int, int] | None = None,
    axes: str | None = None,
    shape: tuple[int, int] | None = None,
    bin_width_ps: float | None = None,
    reverse_time: bool = False,
) -> Capture:
    """`axes` names an array's axes or a table's columns, as in "time,row,column".

    `gate_bins` applies once time runs forwards. Reversed photon times count back from the latest.
    """
    request = Request(variable, tuple(axes.replace(" ", "").split(",")) if axes else (), shape, bin_width_ps)
    content = _read(path, request, reverse_time)
    with reading(path):
        if isinstance(content.data, Photons):
            histograms = _widened(from_photons(*content.data, gate_bins), content.open_ticks, gate_bins)
        elif content.open_ticks:
            histograms = _widened(from_cube(content.data, gate_bins).listed(), content.open_ticks, gate_bins)
        else:
            histograms = from_cube(without_empty_frames(content.data), gate_bins)
        if not histograms.counts.any():
            raise InputError("holds no photons" + (" inside the gate; widen it" if gate_bins else ""))
        if shape and shape != histograms.shape:
            raise InputError(f"has {histograms.rows} x {histograms.columns} pixels, so --shape does not fit")
        width_ps = _bin_width_ps(content, bin_width_ps, "--bin-width-ps")
    if bin_width_ps and not _is_same_number(content.listed_step, bin_width_ps):
        request.notes.append(
            f"its times step by {content.listed_step:g} with no unit, taken as {bin_width_ps:g} ps"
        )
    return Capture(histograms, width_ps, content.start_bins, request.notes)


def read_response(
    path: Path, variable: str | None, own_width_ps: float | None, bin_width_ps: float, *, reverse_time: bool
) -> NDArray[np.float64]:
    """A measured response on bins of `bin_width_ps`, which are also its own if nothing says otherwise.

    `reverse_time` says that the data's time runs backwards, and with it that of a file that states none.
    """
    request = Request(variable, bin_width_ps=own_width_ps)
    content = _read(path, request, False, is_response=True)
    with reading(path):
        if isinstance(content.data, Photons):
            histograms = from_photons(0 * content.data.pixels, content.data.ticks, (1, 1))
            if histograms.bin_count > _MAX_BINS:
                raise InputError(f"spans over {_MAX_BINS:,} bins; give a histogram of the echo alone")
            response = np.bincount(histograms.bins, histograms.counts).astype(np.float64)
        else:
            response = without_empty_frames(content.data).sum(axis=(0, 1), dtype=np.float64)
        if not (
            len(response) > 1 and np.isfinite(response).all() and response.max() > max(response.min(), 0)
        ):
            raise InputError("holds no peak of finite counts; give the echo of a flat target")
        width_ps = _bin_width_ps(content, own_width_ps, "--pulse-bin-width-ps")
        if not width_ps and not _is_same_number(content.listed_step, bin_width_ps):
            raise InputError(
                f"its times step by {content.listed_step:g} with no unit; give --pulse-bin-width-ps"
            )
        ratio = bin_width_ps / (width_ps or bin_width_ps)
        if not 2 <= len(response) / ratio <= _MAX_BINS:
            raise InputError(f"spans {len(response) / ratio:.3g} of the data's bins; give both widths in ps")
    return _resampled(response[::-1] if reverse_time and not content.bin_width_ps else response, ratio)


def _resampled(response: NDArray[np.float64], ratio: float) -> NDArray[np.float64]:
    """On whole bins that are `ratio` times as wide, with one centred on the peak."""
    if min(response[0], response[-1]) - response.min() > 0.25 * np.ptp(response):
        # The peak wraps round the ends, where no bin may cut it.
        response = np.roll(response, len(response) // 4 - int(response.argmax()))
    peak = float(response.argmax()) + 0.5
    steps = np.arange(math.ceil(0.5 - peak / ratio), math.floor((len(response) - peak) / ratio + 1.5))
    if ratio < 1:
        return np.interp(peak + steps[:-1] * ratio, np.arange(len(response)) + 0.5, response)
    steps = np.arange(min(steps[0], 0), max(steps[-1], 1) + 1)
    return np.diff(
        np.interp(peak + (steps - 0.5) * ratio, np.arange(len(response) + 1), np.r_[0, response.cumsum()])
    )


def _read(path: Path, request: Request, reverse_time: bool, *, is_response: bool = False) -> Content:
    suffix = path.suffix.lower()
    with reading(path):
        is_dump = is_pf32_dump(path)
        if reverse_time and (is_dump or "frame" in request.axes):
            raise InputError("a PF32's codes are reversed anyway; leave out --reverse-time")
        if is_dump:
            request.refuse("a PF32 dump", "variable", "axes")
            return Content(read_pf32_dump(path))
        if suffix not in (known := (*READABLE_SUFFIXES, *_OPENERS, *_TIME_TAG_SUFFIXES)):
            raise InputError(f"this kind of file cannot be read; use one of {' '.join(known)}")
    if suffix in _TIME_TAG_SUFFIXES:
        interpret = partial(read_time_tags, path, request)
    elif suffix in TABLE_SUFFIXES:
        table, chosen = read_table(path, request.variable)
        is_list = is_response and 1 in table.values.shape and "time" not in table.headings[0].lower()
        interpret = (
            partial(Content, table.values.reshape(1, 1, -1))
            if is_list
            else partial(from_table, table, chosen, request, suffix)
        )
    else:
        wanted = "a cube, a histogram, photon lists or a table of photons"
        array, axes = read_variable(
            path, request.variable, partial(_rank, request), wanted, _OPENERS.get(suffix)
        )
        if array.dtype == object:
            interpret = partial(from_cells, array, request)
        elif array.ndim == 2 and not any(axis.name for axis in axes) and _is_table(array.shape):
            is_upright = array.shape[1] <= 4
            table = Table.without_headings(array if is_upright else array.T)
            interpret = partial(from_table, table, [], request, suffix)
        else:
            is_list = is_response and array.size == max(array.shape, default=0)
            interpret = partial(
                from_array, array, axes, replace(request, axes=("time",)) if is_list else request, suffix
            )
    with reading(path):
        content = interpret()
        data = content.data
        if isinstance(data, Photons) and data.ticks.dtype.kind == "f" and 0 < data.ticks.max(initial=0) < 4:
            raise InputError(
                f"its times only reach {data.ticks.max():.3g}, so they are not ticks; rescale them, or put "
                "their unit in a heading such as time_s"
            )
    if not reverse_time:
        return content
    if isinstance(data, Photons):
        return content._replace(data=data._replace(ticks=data.ticks.max(initial=0) - data.ticks))
    return content._replace(data=data[:, :, ::-1], start_bins=0.0)


def _widened(histograms: Histograms, open_ticks: int, gate_bins: tuple[int, int] | None) -> Histograms:
    """Photon lists span only their photons. With no background that is the echo, which then looks flat."""
    if not 0 < open_ticks <= _MAX_BINS:
        return histograms
    first, stop = gate_bins or (0, open_ticks)
    shift = int(histograms.origin) - first
    bin_count = max(histograms.bin_count + shift, min(stop, open_ticks) - first)
    return histograms._replace(
        bins=histograms.bins + np.int32(shift), bin_count=bin_count, origin=float(first)
    )


def _is_table(shape: tuple[int, ...]) -> bool:
    return len(shape) == 2 and 2 <= min(shape) <= 4 < max(shape)


def _rank(request: Request, shape: tuple[int, ...], dtype: np.dtype[Any]) -> int:
    """A list or an image beside a cube is more likely its time axis or its truth."""
    lengths = [length for length in shape if length != 1]
    if dtype.kind == "O":
        return 3 if len(shape) <= 2 else 0
    if len(lengths) == 2 and request.shape and math.prod(request.shape) in shape:
        return 4
    is_photons = _is_table(shape) and shape[1] == 3
    if len(shape) == 3 or len(lengths) == 3 or is_photons or (len(lengths) == 2 and "pixel" in request.axes):
        return 3
    return {1: 1, 2: 2}.get(len(lengths), 0)


def _bin_width_ps(content: Content, given_ps: float | None, option: str) -> float | None:
    if given_ps and content.bin_width_ps and not math.isclose(given_ps, content.bin_width_ps, rel_tol=0.02):
        raise InputError(
            f"states bins of {content.bin_width_ps:.4g} ps, not {given_ps:g}; leave out {option}"
        )
    return given_ps or content.bin_width_ps


def _is_same_number(step: float, width_ps: float) -> bool:
    """Whether a step with no unit is one bin, or this width in some unit."""
    return any(
        math.isclose(step, each, rel_tol=0.02) for each in (1, *(width_ps / 1000**n for n in range(5)))
    )


def read_label_image(path: Path) -> NDArray[Any]:
    if path.suffix.lower() not in (".png", ".bmp", ".gif"):
        return read_array(path, fits=lambda shape, _: len(shape) == 2, wanted="an image of class numbers")
    from imageio.v3 import imread

    with reading(path):
        return imread(path, index=0)
