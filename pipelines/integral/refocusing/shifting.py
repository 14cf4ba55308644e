"""The kernels of `gather`, which shift and add a band of rows.

Memory sets the pace, so several views are read at once. A row is cut into spans over which each view of a
group keeps its shift and gain. The same spans then serve for as many rows as they can.
"""

from typing import Any, Final

import numpy as np
from numba.np.unsafe.ndarray import to_fixed_tuple
from numpy.typing import NDArray

from scotopic.kernels import njit
from scotopic.pipelines.integral.bands import LANES, Image, Index

GROUP: Final = 5
_as_tuple: Any = to_fixed_tuple
SPAN = np.dtype(
    [
        ("group", "i8"),
        ("start", "i8"),
        ("stop", "i8"),
        # For each view: how far from a pixel its sample lies, and in which cell of the tone map, or in none.
        ("source", "i8", GROUP),
        ("cell", "i8", GROUP),
        ("down", "f4", GROUP),
        ("right", "f4", GROUP),
        ("floor", "f4", GROUP),
        # For each channel.
        ("gain", "f4", (3, GROUP)),
        ("bias", "f4", 3),
    ],
    align=True,
)


@njit(cache=True, nogil=True, error_model="numpy")
def gather_rows(
    flat: NDArray[Any], groups: Index, offsets: NDArray[np.float64], disparity: NDArray[np.float64],
    visible: NDArray[np.bool_], binning: int, subpixel: bool, tones: tuple[Image, Image, Image],
    rows: Index, columns: Index, image: Image, steps: tuple[int, ...], first_row: int, stop_row: int,
    spans: NDArray[Any], totals: Image, shares: Image,
) -> None:  # fmt: skip
    """`groups` is (group, GROUP) of views, or -1. `rows` and `columns` give each pixel's cell and its end."""
    channels, height, width = tones[1].shape[1], len(rows), len(columns)
    count, valid_until = 0, first_row
    for y in range(first_row, stop_row):
        if y == valid_until:
            count, valid_until = _find_spans(
                groups, offsets, disparity, visible, binning, subpixel, tones, rows, columns, y, spans
            )
            _share_out(spans[:count], shares)
        for channel in range(channels):
            _add_spans(flat, spans[:count], channel, (channel * height + y) * width, width, subpixel, totals)
        _store_row(totals[1 + (len(groups) - 1) % 2], shares, image[y * steps[1] :], steps)


@njit(cache=True, nogil=True, error_model="numpy")
def _find_spans(
    groups: Index, offsets: NDArray[np.float64], disparity: NDArray[np.float64], visible: NDArray[np.bool_],
    binning: int, subpixel: bool, tones: tuple[Image, Image, Image], rows: Index, columns: Index, y: int,
    spans: NDArray[Any],
) -> tuple[int, int]:  # fmt: skip
    """Fill `spans` for row `y`. Gives their number, and the first row for which they do not hold."""
    floor, gain, bias = tones
    channels, height, width = gain.shape[1], len(rows), len(columns)
    map_row = min(y // binning, len(disparity) - 1)
    until = height if map_row == len(disparity) - 1 else (map_row + 1) * binning
    count = 0
    for group in range(len(groups)):
        start = 0
        while start < width:
            column = min(start // binning, disparity.shape[1] - 1)
            stop = width if column == disparity.shape[1] - 1 else (column + 1) * binning
            span, last = spans[count], spans[max(count - 1, 0)]
            span.bias[:] = 0
            joins = start > 0
            for member in range(GROUP):
                view, source, cell = groups[group, member], 0, -1
                span.gain[:, member] = span.down[member] = span.right[member] = span.floor[member] = 0
                if view >= 0 and visible[view, map_row, column]:
                    dy, down = _split(disparity[map_row, column] * offsets[view, 0], subpixel)
                    dx, right = _split(disparity[map_row, column] * offsets[view, 1], subpixel)
                    cell_row, row_end = _cell(rows, y + dy, down > 0)
                    cell_column, column_end = _cell(columns, start + dx, right > 0)
                    until, stop = min(until, row_end - dy), min(stop, column_end - dx)
                    if cell_row >= 0 and cell_column >= 0:
                        source = (view * channels * height + dy) * width + dx
                        cell = cell_row * gain.shape[3] + cell_column
                        span.down[member], span.right[member], span.floor[member] = down, right, floor[view]
                        for channel in range(channels):
                            span.gain[channel, member] = gain[view, channel, cell_row, cell_column]
                            span.bias[channel] += bias[view, channel, cell_row, cell_column]
                joins &= last.source[member] == source and last.cell[member] == cell
                span.source[member], span.cell[member] = source, cell
            if joins:
                last.stop = stop
            else:
                span.group, span.start, span.stop = group, start, stop
                count += 1
            start = stop
    return count, until


@njit(cache=True, nogil=True)
def _split(shift: float, subpixel: bool) -> tuple[int, float]:
    """Where a pixel finds its sample in a view that is shifted so: whole pixels, and the fraction beyond."""
    whole = np.floor(-shift) if subpixel else -np.floor(shift + 0.5)
    return int(whole), -shift - whole if subpixel else 0.0


@njit(cache=True, nogil=True)
def _cell(cells: Index, place: int, with_next: bool) -> tuple[int, int]:
    """The cell of a place, or -1 outside the view, and the next place at which that changes."""
    end = len(cells) - with_next
    if place < 0:
        return -1, 0
    return (cells[place, 0], min(cells[place, 1], end)) if place < end else (-1, 2**62)


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _share_out(spans: NDArray[Any], shares: Image) -> None:
    """One over the number of views at each pixel of a row."""
    shares[:] = 0
    for span in spans:
        views = np.float32(0)
        for member in range(GROUP):
            views += np.float32(span.cell[member] >= 0)
        for x in range(np.uint64(span.start), np.uint64(span.stop)):
            shares[x] += views
    for x in range(len(shares)):
        shares[x] = np.float32(1) / max(shares[x], np.float32(1))


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _add_spans(
    flat: NDArray[Any], spans: NDArray[Any], channel: int, row_start: int, width: int, subpixel: bool,
    totals: Image,
) -> None:  # fmt: skip
    """Each group adds to the totals of the last, and writes to others.

    So a span may run on to a whole number of vectors, since the next overwrites the excess. Indices are
    unsigned and factors are in tuples, or the loops would not vectorise.
    """
    u, f = np.uint64, np.float32
    for span in spans:
        old, new = (span.group and 2 - span.group % 2), 1 + span.group % 2
        start, length = u(span.start), u((span.stop - span.start + LANES - 1) // LANES * LANES)
        first, bias = row_start + span.start, span.bias[channel]
        sources, gains = _as_tuple(span.source, GROUP), _as_tuple(span.gain[channel], GROUP)
        if subpixel:
            downs, rights = _as_tuple(span.down, GROUP), _as_tuple(span.right, GROUP)
            for x in range(length):
                total = totals[old, channel, start + x] + bias
                for member in range(GROUP):
                    upper = u(first + sources[member]) + x
                    lower, down, right, gain = upper + u(width), downs[member], rights[member], gains[member]
                    total += f(flat[upper]) * (gain * (f(1) - down) * (f(1) - right))
                    total += f(flat[upper + u(1)]) * (gain * (f(1) - down) * right)
                    total += f(flat[lower]) * (gain * down * (f(1) - right))
                    total += f(flat[lower + u(1)]) * (gain * down * right)
                totals[new, channel, start + x] = total
        else:
            floors = _as_tuple(span.floor, GROUP)
            for x in range(length):
                total = totals[old, channel, start + x] + bias
                for member in range(GROUP):
                    total += max(f(flat[u(first + sources[member]) + x]), floors[member]) * gains[member]
                totals[new, channel, start + x] = total


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _store_row(totals: Image, weight: Image, row: Image, steps: tuple[int, ...]) -> None:
    """Weigh the totals, and lay the colours side by side or in planes."""
    width = len(weight)
    if steps[2] == 3:
        for x in range(width):
            for channel in range(3):
                row[3 * x + channel] = totals[channel, x] * weight[x]
    else:
        for channel in range(len(totals)):
            target = row[channel * steps[0] :]
            for x in range(width):
                target[x] = totals[channel, x] * weight[x]
