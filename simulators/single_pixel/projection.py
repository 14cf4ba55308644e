"""What an emulated projector shows, and when. The scene knows a projector only through this."""

import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scotopic.config.errors import RigError
from scotopic.config.single_pixel.kinds import ProjectorSettings
from scotopic.config.single_pixel.scene import SinglePixelSceneSettings
from scotopic.simulators.emulator import Emulator
from scotopic.simulators.hardware import make_emulator
from scotopic.simulators.world import World

_REMEMBERED_RUNS = 8
_MASKS_AT_ONCE = 24
_ENTRY = np.dtype([("exposure_us", "i8"), ("dark_us", "i8")])
_RUN = np.dtype([("number", "i8"), ("start_s", "f8"), ("stop_s", "f8"), ("first", "i8"), ("total", "i8")])
_SEQUENCER = np.dtype(
    [
        ("powered_s", "f8"),
        ("running", "?"),
        ("entries", "i8"),
        ("resume_at", "i8"),
        ("runs", "i8"),
    ]
)

now_s = time.perf_counter
"""The bench's clock, which all processes share."""


def scene_settings(world: World) -> SinglePixelSceneSettings:
    scene = world.rig.scene
    assert isinstance(scene, SinglePixelSceneSettings)
    return scene


@dataclass(frozen=True)
class Progress:
    """Where a run stands at each of several times."""

    active: NDArray[np.bool_]
    position: NDArray[np.int64]
    """Patterns shown before this one."""
    entry: NDArray[np.int64]
    phase_us: NDArray[np.float64]
    """Time since this pattern's exposure began."""


@dataclass(frozen=True)
class Masks:
    """What some entries of the table show, as a grid of rectangles whose edges are counted in mirrors."""

    entries: NDArray[np.intp]
    is_on: NDArray[np.uint8]
    row_edges: NDArray[Any]
    column_edges: NDArray[Any]


class Projection:
    """A table of exposures in `World`, which a sequencer runs through on a clock of its own."""

    def __init__(self, world: World, name: str = "dmd") -> None:
        self._world, self._name = world, name
        self._masks_path = world.folder / f"{name}-masks.npy"
        self.sequencer = world.array(f"{name}-sequencer", _SEQUENCER)
        self.table = world.array(f"{name}-table", _ENTRY, (self.settings.capabilities.pattern_memory,))
        self._runs = world.array(f"{name}-runs", _RUN, (_REMEMBERED_RUNS,))

    @property
    def settings(self) -> ProjectorSettings:
        return self._world.rig.device(self._name, ProjectorSettings)

    def power_up(self) -> None:
        self.stop()
        self.table[:] = 0
        self.sequencer["entries"], self.sequencer["powered_s"] = 0, now_s()

    def load(self, masks: NDArray[np.uint8], exposure_us: int, dark_us: int) -> None:
        """Hold (count, H, W) masks of 0 and 1, which fill the rig's region."""
        self.stop()
        np.save(self._masks_path, masks)
        self.table[np.arange(len(masks))] = exposure_us, dark_us
        self.table["dark_us"][len(masks) - 1] += exposure_us + dark_us  # A loop's pause.
        self.sequencer["entries"] = len(masks)

    def start(self, total: int) -> None:
        """After a short latency, show `total` exposures, going round the table. 0 means no end."""
        number = int(self.sequencer["runs"]) + 1
        latency_s = np.random.default_rng([scene_settings(self._world).seed, number - 1]).uniform(1e-3, 3e-3)
        run = number, now_s() + latency_s, np.inf, self.sequencer["resume_at"], total
        self._runs[number % _REMEMBERED_RUNS] = run
        self.sequencer["runs"], self.sequencer["running"] = number, True

    def stop(self, *, pause: bool = False) -> None:
        if self.sequencer["running"]:
            at = self._progress_now()
            self.sequencer["resume_at"] = at.position[0] if at.active[0] else 0
            self.last_run["stop_s"], self.sequencer["running"] = now_s(), False
        if not pause:
            self.sequencer["resume_at"] = 0

    def masks(self) -> Iterator[Masks]:
        """Every entry's mask, a few at a time."""
        region, masks = self.settings, np.load(self._masks_path)
        rows = region.region_top_px + np.linspace(0, region.region_height_px, masks.shape[1] + 1)
        columns = region.region_left_px + np.linspace(0, region.region_width_px, masks.shape[2] + 1)
        for entries in np.array_split(np.arange(len(masks)), -(-len(masks) // _MASKS_AT_ONCE)):
            yield Masks(entries, masks[entries], rows, columns)

    def steady_share(self) -> float | None:
        """The share of all light that passes while the mirrors ignore the table, as parked ones do."""
        return None

    def marker(self, times_s: NDArray[np.float64]) -> NDArray[np.bool_]:
        """High during each exposure, so without a break when there is no dark time."""
        return self._pulses(times_s, 0, self.entries["exposure_us"])

    def _pulses(self, times_s: NDArray[np.float64], rise_us: int, falls_us: Any) -> NDArray[np.bool_]:
        high = np.zeros(len(times_s), bool)
        for run in self.runs_since(times_s[0]):
            at = self.progress(run, times_s)
            pulse = at.active & (at.phase_us >= rise_us) & (at.phase_us < falls_us[at.entry])
            if self._world.has_fault(self._name, "missed-pulse"):
                pulse &= at.entry != len(self.entries) // 3
            if self._world.has_fault(self._name, "extra-pulse"):
                share = at.phase_us / self.entries["exposure_us"][at.entry]
                pulse &= (at.entry != len(self.entries) * 2 // 3) | (np.abs(share - 0.5) > 0.15)
            high |= pulse
        return high

    @property
    def entries(self) -> NDArray[Any]:
        return self.table[: int(self.sequencer["entries"])]

    @property
    def last_run(self) -> Any:
        return self._runs[int(self.sequencer["runs"]) % _REMEMBERED_RUNS]

    @property
    def slowness(self) -> float:
        """Of the projector's clock against the bench's."""
        return 1 + scene_settings(self._world).clock_error_ppm * 1e-6

    def runs_since(self, time_s: float) -> NDArray[Any]:
        """Copies of the runs that had not been stopped by then."""
        runs: NDArray[Any] = self._runs[(self._runs["stop_s"] > time_s) & (self.sequencer["entries"] > 0)]
        return runs

    def is_showing(self) -> bool:
        return bool(self.sequencer["running"] and self._progress_now().active[0])

    def entry_starts_us(self) -> NDArray[np.int64]:
        """From the start of a pass, followed by its end."""
        starts: NDArray[np.int64] = np.r_[0, np.cumsum(self.entries["exposure_us"] + self.entries["dark_us"])]
        return starts

    def progress(self, run: Any, times_s: NDArray[np.float64]) -> Progress:
        starts_us, count, total = self.entry_starts_us(), len(self.entries), int(run["total"])
        earlier_passes, first_entry = divmod(int(run["first"]), count)
        elapsed_us = np.maximum(times_s - run["start_s"], 0) * 1e6 / self.slowness + starts_us[first_entry]
        passes = np.floor(elapsed_us / starts_us[-1])
        within_us = np.maximum(elapsed_us - passes * starts_us[-1], 0)
        entry = np.searchsorted(starts_us[1:-1].astype(np.float64), within_us, "right")
        position = (passes.astype(np.int64) + earlier_passes) * count + entry
        active = (times_s >= run["start_s"]) & (times_s < run["stop_s"]) & ((position < total) | (total == 0))
        return Progress(active, position, entry, within_us - starts_us[entry])

    def _progress_now(self) -> Progress:
        return self.progress(self.last_run, np.array([max(now_s(), self.last_run["start_s"])]))


class ProjectorEmulator(Emulator):
    """The base of every projector's emulator. As it stands, it gives the driver its `Projection` as link."""

    @cached_property
    def projection(self) -> Projection:
        return Projection(self.world, self.name)

    def serve(self, cleanup: ExitStack) -> None:
        self.projection.power_up()

    def connect(self) -> Any:
        return self.projection

    def is_safe(self) -> bool:
        return not self.projection.is_showing()


def projection_of(world: World) -> Projection:
    emulator = make_emulator(world, "dmd")
    if not isinstance(emulator, ProjectorEmulator):
        raise RigError("devices.dmd: the scene cannot see this emulator; derive it from ProjectorEmulator")
    return emulator.projection
