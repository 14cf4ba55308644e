"""The path of one pass of a scan: lines at a steady speed, joined by turns that the mirrors can follow."""

import base64
import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scotopic.config.errors import RigError
from scotopic.config.lidar.kinds import MirrorSettings
from scotopic.config.lidar.timing import FRAME, LINE_START, LINE_STOP, MIRRORS

MAX_TICKS = 1 << 19
_TICK_US = 20.0
_QUICK_TICKS, _ENOUGH_DWELL_TICKS = 100_000, 3
"""The mirrors rest while a pass is loaded, so a slow pass gets longer ticks."""
_MAX_REVISIT_DWELLS = 16
_TURNS_S = np.geomspace(1e-6, 10, 170)

_Angles = NDArray[np.float64]
"""Pairs of x and y on the last axis."""
_Integers = NDArray[np.int64]


@dataclass(frozen=True)
class Path:
    """Cubic pieces. Piece `i` leaves `angles_deg[i]` at `ticks[i]`, with `speeds[i]` in degrees a tick."""

    tick_s: float
    ticks: _Integers
    angles_deg: _Angles
    speeds: _Angles

    def sampled_deg(self) -> NDArray[np.float64]:
        """(axis, tick): where the beam should point in the middle of each tick."""
        lengths = np.diff(self.ticks)
        since = np.arange(self.ticks[-1]) - np.repeat(self.ticks[:-1], lengths) + 0.5
        terms = (np.repeat(term.T, lengths, axis=1) for term in self._terms())
        angles_deg = next(terms)
        for term in terms:
            angles_deg = angles_deg * since + term
        return angles_deg

    def reach_deg(self) -> float:
        """The furthest that an axis goes from zero."""
        since = np.linspace(0, np.diff(self.ticks), 33)[..., None]
        cube, square, speed, start = self._terms()
        return float(np.abs(((cube * since + square) * since + speed) * since + start).max())

    def _terms(self) -> tuple[_Angles, _Angles, _Angles, _Angles]:
        length = np.diff(self.ticks)[:, None]
        mean, before, after = np.diff(self.angles_deg, axis=0) / length, self.speeds[:-1], self.speeds[1:]
        cube, square = (before + after - 2 * mean) / length**2, (3 * mean - 2 * before - after) / length
        return cube, square, before, self.angles_deg[:-1]


@dataclass(frozen=True)
class Pass:
    """Its path starts with the run-up to the first line, and ends there again."""

    lines: _Integers
    """The row, the first column and the stop column of each."""
    backward: NDArray[np.bool_]
    """Which lines run from right to left."""
    line_ticks: _Integers
    """When each starts and stops."""
    dwell_ticks: int
    path: Path

    @property
    def duration_s(self) -> float:
        return float(self.path.ticks[-1] * self.path.tick_s)

    def markers(self) -> NDArray[np.uint8]:
        """The marker bits of each tick."""
        bits = np.zeros(self.path.ticks[-1], np.uint8)
        bits[self.line_ticks] = LINE_START, LINE_STOP
        bits[self.line_ticks[0, 0]] |= FRAME
        return bits


def pack_pixels(wanted: NDArray[np.bool_]) -> str:
    """The value of `sequence.revisit` for a (row, column) mask: its shape, and its bits in base64."""
    return "{}x{}:".format(*wanted.shape) + base64.b64encode(np.packbits(wanted).tobytes()).decode()


def _unpack_pixels(revisit: str, shape: tuple[int, int]) -> NDArray[np.bool_]:
    size, _, text = revisit.partition(":")
    try:
        bits = np.unpackbits(np.frombuffer(base64.b64decode(text, validate=True), np.uint8))
    except ValueError:
        bits = np.empty(0, np.uint8)
    wanted = bits[: math.prod(shape)] > 0
    if size != "{}x{}".format(*shape) or len(wanted) < math.prod(shape) or not wanted.any():
        raise RigError(f'sequence.revisit: names no pixels of a {shape[0]} x {shape[1]} scan; set it to ""')
    return wanted.reshape(shape)


@lru_cache(maxsize=4)
def plan_pass(mirrors: MirrorSettings, revisit: str = "") -> Pass:
    """A pass over the region, or a slower one over the pixels of `revisit`. Raises past the rig's limits."""
    wanted = _unpack_pixels(revisit, mirrors.shape) if revisit else np.ones(mirrors.shape, np.bool_)
    dwell_s = mirrors.dwell_us * 1e-6 * min(wanted.size // int(wanted.sum()), _MAX_REVISIT_DWELLS)
    lines, backward = _lines_over(wanted, mirrors, dwell_s)
    speed_deg_per_s = mirrors.width_deg / mirrors.columns / dwell_s
    if speed_deg_per_s > mirrors.max_speed_deg_per_s:
        raise RigError(
            f"devices.{MIRRORS}.dwell_us: the beam would sweep {speed_deg_per_s:,.0f} degrees a second, over "
            f"max_speed_deg_per_s ({mirrors.max_speed_deg_per_s:,.0f}); lengthen it, or narrow the region"
        )
    quick_ticks = max(_QUICK_TICKS // int(wanted.sum()), _ENOUGH_DWELL_TICKS)
    dwell_ticks = min(math.ceil(round(dwell_s * 1e6 / _TICK_US, 6)), quick_ticks)
    while (planned := _timed(mirrors, lines, backward, dwell_s, dwell_ticks)).path.ticks[-1] > MAX_TICKS:
        if dwell_ticks == 1:
            raise RigError(
                f"devices.{MIRRORS}.rows: a pass with its turns would last over {MAX_TICKS:,} dwells; "
                "use fewer pixels, or a longer dwell_us"
            )
        dwell_ticks = max(int(dwell_ticks * MAX_TICKS / planned.path.ticks[-1]), 1)
    if (reach_deg := planned.path.reach_deg()) > mirrors.limit_deg:
        raise RigError(
            f"devices.{MIRRORS}: with its turns the scan would reach {reach_deg:.3g} degrees, over limit_deg "
            f"({mirrors.limit_deg:g}); shrink or centre the region, or lengthen dwell_us"
        )
    return planned


def plan_glide(mirrors: MirrorSettings, start_deg: Any, stop_deg: Any) -> Path:
    """From rest to rest."""
    angles_deg, speeds, tick_s = np.array([start_deg, stop_deg], float), np.zeros((2, 2)), _TICK_US * 1e-6
    duration_s = _turn_s(mirrors, np.diff(angles_deg, axis=0), speeds[:1], speeds[1:], tick_s)[0]
    return Path(tick_s, np.array([0, round(duration_s / tick_s)]), angles_deg, speeds)


def _lines_over(
    wanted: NDArray[np.bool_], mirrors: MirrorSettings, dwell_s: float
) -> tuple[_Integers, NDArray[np.bool_]]:
    """In the order of the scan. A gap that is as quickly scanned as jumped is scanned."""
    rows, columns = np.nonzero(wanted)
    gaps = np.diff(columns) - 1
    gaps_deg = np.abs(gaps) * mirrors.width_deg / mirrors.columns
    jump_s = mirrors.settle_us * 1e-6 + np.sqrt(6 * gaps_deg / mirrors.max_acceleration_deg_per_s2)
    breaks = np.flatnonzero((np.diff(rows) > 0) | (gaps * dwell_s > jump_s))
    firsts, lasts = np.append(0, breaks + 1), np.append(breaks, len(rows) - 1)
    lines = np.stack([rows[firsts], columns[firsts], columns[lasts] + 1], axis=1)
    backward = (np.unique(lines[:, 0], return_inverse=True)[1] % 2 == 1) & mirrors.bidirectional
    order = np.lexsort((np.where(backward, -lines[:, 1], lines[:, 1]), lines[:, 0]))
    return lines[order], backward[order]


def _timed(
    mirrors: MirrorSettings, lines: _Integers, backward: NDArray[np.bool_], dwell_s: float, dwell_ticks: int
) -> Pass:
    tick_s, (left, top, width, height) = dwell_s / dwell_ticks, mirrors.region_deg
    run_up = math.ceil(round(mirrors.settle_us * 1e-6 / tick_s, 6))
    lengths = (lines[:, 2] - lines[:, 1]) * dwell_ticks
    speeds = np.outer(np.where(backward, -1, 1), [width / mirrors.columns / dwell_ticks, 0])
    x_deg = left + np.where(backward, lines[:, 2], lines[:, 1]) * width / mirrors.columns
    starts_deg = np.stack([x_deg, top + (lines[:, 0] + 0.5) * height / mirrors.rows], axis=1)
    stops_deg, starts_deg = starts_deg + speeds * lengths[:, None], starts_deg - speeds * run_up
    next_deg, next_speeds = np.roll(starts_deg, -1, axis=0), np.roll(speeds, -1, axis=0)
    turns_s = _turn_s(mirrors, next_deg - stops_deg, speeds / tick_s, next_speeds / tick_s, tick_s)
    turns = np.rint(turns_s / tick_s).astype(np.int64)
    ticks = np.append(0, np.stack([run_up + lengths, turns], axis=1).cumsum())
    angles_deg = np.stack([starts_deg, stops_deg], axis=1).reshape(-1, 2)
    knots = np.arange(len(ticks)) % len(angles_deg)
    path = Path(tick_s, ticks, angles_deg[knots], speeds[knots // 2])
    return Pass(lines, backward, ticks[:-1].reshape(-1, 2) + np.array([run_up, 0]), dwell_ticks, path)


def _turn_s(
    mirrors: MirrorSettings, step_deg: _Angles, before: _Angles, after: _Angles, tick_s: float
) -> NDArray[np.float64]:
    """The fewest whole ticks in which a cubic makes each step, between speeds in degrees a second."""
    chosen_s = np.full(len(step_deg), np.nan)
    for turn_s in np.unique(np.ceil(_TURNS_S / tick_s)) * tick_s:
        mean = step_deg / turn_s
        at_ends = np.maximum(np.abs(3 * mean - 2 * before - after), np.abs(3 * mean - before - 2 * after))
        fits = 2 * at_ends / turn_s <= mirrors.max_acceleration_deg_per_s2
        # The speed is a parabola from `before` to `after`, which this bounds.
        bulge = 1.5 * (mean - (before + after) / 2)
        highest = np.maximum(np.abs(before + bulge), np.abs(after + bulge))
        fits &= highest <= mirrors.max_speed_deg_per_s
        chosen_s[fits.all(axis=1) & np.isnan(chosen_s)] = turn_s
        if not np.isnan(chosen_s).any():
            return chosen_s
    raise RigError(f"devices.{MIRRORS}.dwell_us: no turn fits under max_speed_deg_per_s; lengthen the dwell")
