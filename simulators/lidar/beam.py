"""Where a scan's mirrors point the beam, and the markers that go with it."""

import math
import time
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scotopic.config.lidar.scan import MAX_TICKS
from scotopic.config.lidar.sequence import parts_of
from scotopic.config.lidar.timing import FRAME, MIRRORS
from scotopic.simulators.lidar.objects import Floats
from scotopic.simulators.lidar.scene import LidarScene
from scotopic.simulators.world import World

_RUN = np.dtype([("start_s", "f8"), ("stop_s", "f8"), ("tick_s", "f8"), ("ticks", "i8")])


class Sweep(NamedTuple):
    """From `edges_s[i]` to `edges_s[i + 1]` the beam is on the scene's pixel `pixels[i]`, counted by rows."""

    edges_s: Floats
    pixels: NDArray[np.int32]
    marker_times_s: Floats
    marker_masks: NDArray[np.uint8]


class Beam:
    """The mirrors' emulator plays commands on it, and any process looks. Times are `time.perf_counter()`."""

    def __init__(self, world: World) -> None:
        self._scene = LidarScene(world)
        self._run = world.array("beam-run", _RUN)
        self._angles_deg = world.array("beam-angles", np.float32, (2, MAX_TICKS))
        self._markers = world.array("beam-markers", np.uint8, (MAX_TICKS,))
        self.held_deg = world.array("beam-held", np.float64, (2,))
        """Where the last command left it."""
        self.largest_jump_deg = world.array("beam-jump", np.float64)
        """From there to the first angles of the next."""

    def play(
        self,
        angles_deg: Floats,
        markers: NDArray[np.uint8],
        start_s: float,
        tick_s: float,
        *,
        is_repeated: bool,
    ) -> None:
        """Follow commands of (axis, tick), with the marker bits that rise in each tick."""
        count = len(markers)
        self.largest_jump_deg[()] = max(self.largest_jump_deg, np.abs(angles_deg[:, 0] - self.held_deg).max())
        self._angles_deg[:, :count], self._markers[:count] = angles_deg, markers
        self._run[()] = start_s, math.inf if is_repeated else start_s + count * tick_s, tick_s, count

    def stop(self, ticks: int) -> None:
        """After so many ticks."""
        start_s, _, tick_s, count = self._run.item()
        self.held_deg[:] = self._angles_deg[:, max(ticks - 1, 0) % count]
        self._run["stop_s"] = start_s + ticks * tick_s

    @property
    def is_moving(self) -> bool:
        return bool(self._run["stop_s"] > time.perf_counter())

    @property
    def started_s(self) -> float:
        """When the newest commands began."""
        return float(self._run["start_s"])

    @property
    def commands_deg(self) -> Floats:
        """The newest loop, as (axis, tick)."""
        return self._angles_deg[:, : self._run["ticks"]].astype(np.float64)

    def between(self, start_s: float, stop_s: float) -> Sweep:
        began_s, ended_s, tick_s, length = self._run.item()
        mirrors = parts_of(self._scene.world.rig).mirrors
        world = self._scene.world
        is_stuck = world.has_fault(MIRRORS, "stalled") or world.has_fault(MIRRORS, "unplugged")
        if not mirrors or is_stuck or stop_s <= max(start_s, began_s) or start_s >= ended_s:
            return Sweep(
                np.array([start_s, stop_s]), np.zeros(1, np.int32), np.empty(0), np.empty(0, np.uint8)
            )
        first = max(math.floor((start_s - began_s) / tick_s), 0)
        stop = max(math.ceil((min(stop_s, ended_s) - began_s) / tick_s), first + 1)
        ticks = np.arange(first, stop)
        times_s = began_s + ticks * tick_s

        response = _response(self._scene.settings.mirror_lag_us * 1e-6 / tick_s)
        recent = np.maximum(np.arange(first + 1 - len(response), stop), 0) % length
        x_deg, y_deg = (np.convolve(axis[recent], response, "valid") for axis in self._angles_deg)
        left, top, width, height = mirrors.region_deg
        columns = ((x_deg - left) * (mirrors.columns / width)).astype(np.int32).clip(0, mirrors.columns - 1)
        rows = ((y_deg - top) * (mirrors.rows / height)).astype(np.int32).clip(0, mirrors.rows - 1)

        # A tick that straddles two calls is marked in the one in which it begins.
        masks = self._markers[ticks % length] * ((start_s <= times_s) & (times_s < stop_s))
        masks *= not world.has_fault(MIRRORS, "marker-cable-out")
        self._scene.advance(np.count_nonzero(masks & FRAME) * length * tick_s)
        if (ticks % length == length // 2).any():
            self._scene.keep_as_truth()
        edges_s = np.concatenate([[start_s], times_s[1:].clip(start_s, stop_s), [stop_s]])
        return Sweep(edges_s, rows * mirrors.columns + columns, times_s[masks > 0], masks[masks > 0])


def _response(lag_ticks: float) -> Floats:
    """Of a critically damped servo, which is two equal low-pass filters, with that mean delay."""
    kept = lag_ticks / (2 + lag_ticks)
    ticks = np.arange(math.ceil(8 * lag_ticks) + 4)
    weights: Floats = (ticks + 1) * kept**ticks
    return weights / float(weights.sum())
