"""The tank as the simulated camera sees it now."""

import math
from collections.abc import Mapping
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from scotopic.config.frames import Output
from scotopic.config.lidar.scene import LidarSceneSettings
from scotopic.config.lidar.sequence import parts_of
from scotopic.simulators.emulator import Scene
from scotopic.simulators.lidar import water
from scotopic.simulators.lidar.objects import LABELS, WHOLE_FIELD, Field, View, look
from scotopic.simulators.world import World

_POSES_PER_S = 30
_PIXELS_AT_FULL_RATE = 48 * 64
"""A larger picture moves in fewer steps, since each takes longer to work out."""
_HALF_DEPTH_M = 0.4
_HALF_FIELD_DEG = 3.0
"""The objects lie within this angle of where a scan's mirrors rest."""


@lru_cache(maxsize=2)
def tank_at(
    settings: LidarSceneSettings, shape: tuple[int, int], pose: int, field: Field = WHOLE_FIELD
) -> tuple[View, water.Echoes]:
    near_m, far_m = settings.objects_range_m - _HALF_DEPTH_M, settings.objects_range_m + _HALF_DEPTH_M
    far_m = settings.wall_range_m if settings.target == "wall" else far_m
    view = look(settings.target, shape, settings.seed, pose / _POSES_PER_S, near_m, far_m, field)
    return view, water.echoes_of(view, settings.attenuation_per_m)


class LidarScene(Scene):
    """Its clock runs with the frames that are read, so the truth matches them however late the reader is."""

    def __init__(self, world: World) -> None:
        super().__init__(world)
        self._time_s: NDArray[np.float64] = world.array("tank-time", np.float64)
        self._pass_time_s: NDArray[np.float64] = world.array("tank-pass-time", np.float64)
        self.detections_per_frame: NDArray[np.float64] = world.array("tank-exposure", np.float64)
        """For an echo of strength 1, in the newest frame of an array, or for each pulse of a scan."""

    @property
    def settings(self) -> LidarSceneSettings:
        settings = self.world.rig.scene
        assert isinstance(settings, LidarSceneSettings)
        return settings

    @property
    def pose(self) -> int:
        return self._pose_at(float(self._time_s))

    @property
    def shape(self) -> tuple[int, int]:
        return parts_of(self.world.rig).shape

    @property
    def sight(self) -> tuple[LidarSceneSettings, tuple[int, int], int, Field]:
        """The arguments of `tank_at`."""
        field = WHOLE_FIELD
        if mirrors := parts_of(self.world.rig).mirrors:
            left, top, width, height = (angle_deg / _HALF_FIELD_DEG for angle_deg in mirrors.region_deg)
            field = left, top, width, height
        return self.settings, self.shape, self.pose, field

    def _pose_at(self, time_s: float) -> int:
        step = math.ceil(math.prod(self.shape) / _PIXELS_AT_FULL_RATE)
        return int(time_s * _POSES_PER_S) // step * step

    def keep_as_truth(self) -> None:
        """In the middle of a pass, since the next has begun by the time that its truth is asked for."""
        self._pass_time_s[()] = self._time_s

    def advance(self, duration_s: float) -> None:
        self._time_s += duration_s * self.settings.motion_speed

    def truth(self) -> Mapping[str, Output]:
        parts, (settings, shape, pose, field) = parts_of(self.world.rig), self.sight
        exposures = float(parts.frames_per_cycle)
        if parts.mirrors:
            pose = self._pose_at(float(self._pass_time_s))
            exposures = parts.frame_time_us * 1e6 / parts.laser_period_ps
        range_m, direct, labels = water.main_surface(*tank_at(settings, shape, pose, field))
        photons = direct * self.detections_per_frame * exposures
        return {
            "depth_m": Output(range_m, "m"),
            "intensity": Output(photons.astype(np.float32), "photons"),
            "labels": Output(labels, meta={"names": LABELS}),
        }
