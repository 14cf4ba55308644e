"""From the projector's mirrors, through the tank, to the light on the photodiode."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from scotopic.config.rig import Rig
from scotopic.config.single_pixel.scene import ORBIT_S
from scotopic.simulators.single_pixel.projection import Masks, projection_of, scene_settings
from scotopic.simulators.single_pixel.scene import scene_shape
from scotopic.simulators.single_pixel.targets import overlaps, target_image
from scotopic.simulators.single_pixel.water import Water
from scotopic.simulators.world import World

MIRROR_LEAK = 1e-3
"""Light from a mirror that is off, against one that is on."""
_KEYFRAMES = 120
"""A moving target is drawn so many times in an orbit, and the light is interpolated between them."""


class LightPath:
    """Light is a share of what an empty, even field would pass. The optics follow the DMD's region."""

    def __init__(self, world: World) -> None:
        self._world = world
        self.dmd = projection_of(world)
        self._state: tuple[Rig, int] | None = None
        self._whole = 0.0
        self._masks: list[tuple[Masks, NDArray[np.float32], NDArray[np.float32]]] = []
        self._levels = lru_cache(_KEYFRAMES)(self._keyframe_levels)
        self._sensitivity = lru_cache(2)(self._render)

    def light(self, times_s: NDArray[np.float64], time_constant_s: float) -> NDArray[np.float64]:
        """As a detector with one pole sees it."""
        self._refresh()
        if (share := self.dmd.steady_share()) is not None:
            return np.full(len(times_s), self._whole * share)
        light, entries = np.zeros(len(times_s)), self.dmd.entries
        exposures_us, periods_us = entries["exposure_us"], np.diff(self.dmd.entry_starts_us())

        def response(since_us: NDArray[np.float64], entry: NDArray[np.int64]) -> NDArray[np.float32]:
            off_us = np.maximum(since_us - exposures_us[entry], 0)
            # Far smaller powers would be denormal, and slow.
            powers = np.maximum(np.array([off_us, since_us], np.float32) * (-1e-6 / time_constant_s), -40)
            return np.asarray(np.subtract(*np.exp(powers)))

        for run in self.dmd.runs_since(times_s[0]):
            at = self.dmd.progress(run, times_s)
            if not at.active.any():
                continue
            before = at.entry - 1
            level, level_before = self._entry_levels(times_s, np.array([at.entry, before]))
            tail = level_before * response(at.phase_us + periods_us[before], before)
            light += at.active * (
                level * response(at.phase_us, at.entry) + tail * (at.position > run["first"])
            )
        total: NDArray[np.float64] = MIRROR_LEAK * self._whole + (1 - MIRROR_LEAK) * light
        return total

    def _refresh(self) -> None:
        """Forget the light once the scene has changed, or the mirrors may have."""
        rig, runs = self._world.rig, int(self.dmd.sequencer["runs"])
        if not self._state or self._state[0] is not rig:
            self._sensitivity.cache_clear()
            self._whole = float(self._sensitivity(0).mean())
        elif self._state[1] == runs:
            return
        self._state, self._masks = (rig, runs), []
        self._levels.cache_clear()

    def _entry_levels(self, times_s: NDArray[np.float64], entries: NDArray[np.int64]) -> NDArray[np.float64]:
        """The light of those entries, were they shown at those times."""
        scene = scene_settings(self._world)
        if scene.target != "moving":
            return self._levels(0)[entries]
        keyframes = (times_s - self.dmd.sequencer["powered_s"]) * (_KEYFRAMES / scene.orbit_s)
        earlier = np.floor(keyframes).astype(np.int64)
        table = np.array([self._levels(key % _KEYFRAMES) for key in range(earlier[0], earlier[-1] + 2)])
        places = (earlier - earlier[0]) * table.shape[1] + entries % table.shape[1]
        start, end = table.take(places), table.take(places + table.shape[1])
        levels: NDArray[np.float64] = start + (keyframes - earlier) * (end - start)
        return levels

    def _keyframe_levels(self, keyframe: int) -> NDArray[np.float64]:
        sensitivity, levels = self._sensitivity(keyframe), np.zeros(len(self.dmd.entries))
        self._masks = self._masks or [self._placed(masks, sensitivity.shape) for masks in self.dmd.masks()]
        for masks, down, across in self._masks:
            levels[masks.entries] = (
                np.tensordot(masks.is_on, down @ sensitivity @ across.T) / sensitivity.size
            )
        return levels

    def _placed(
        self, masks: Masks, shape: tuple[int, ...]
    ) -> tuple[Masks, NDArray[np.float32], NDArray[np.float32]]:
        """With how much of each scene pixel lies in each of their rows and columns."""
        region, (height, width) = self.dmd.settings, shape
        down = overlaps((masks.row_edges - region.region_top_px) * height / region.region_height_px, height)
        across = overlaps(
            (masks.column_edges - region.region_left_px) * width / region.region_width_px, width
        )
        return masks, down.astype(np.float32), across.astype(np.float32)

    def _render(self, keyframe: int) -> NDArray[np.float32]:
        scene = scene_settings(self._world)
        target = target_image(scene.target, scene_shape(self._world.rig), keyframe / _KEYFRAMES * ORBIT_S)
        return Water(scene.turbidity_ntu).sensitivity(target).astype(np.float32)
