"""The mechanics of the XY stage, in shared memory, so that any process sees where it is right now."""

import time

import numpy as np

from scotopic.config.integral.devices import Span
from scotopic.config.integral.mounting import UNIT_VECTORS, Point
from scotopic.config.integral.scene import IntegralSceneSettings
from scotopic.simulators.world import World

_RING_DOWN_S = 0.05
_RING_HZ = 12.0
_AXIS = np.dtype(
    [
        (name, np.float64)
        for name in ("low_mm", "high_mm", "from_mm", "to_mm", "start_s", "end_s", "carriage_mm", "error_mm")
    ]
)


def scene_settings(world: World) -> IntegralSceneSettings:
    scene = world.rig.scene
    assert isinstance(scene, IntegralSceneSettings)
    return scene


class Carriage:
    """Each motor moves at constant speed. The carriage follows it with play, and lands with an error."""

    def __init__(self, world: World) -> None:
        self._world = world
        self._axes = world.array("carriage", _AXIS, (2,))

    def place(self, travel_mm: Span, motor_mm: float, axis: int | slice = slice(None)) -> None:
        self._axes[axis] = (*travel_mm, motor_mm, motor_mm, 0, 0, motor_mm, 0)

    def travel_mm(self, axis: int) -> Span:
        return float(self._axes[axis]["low_mm"]), float(self._axes[axis]["high_mm"])

    def is_moving(self, axis: int) -> bool:
        return bool(time.monotonic() < self._axes[axis]["end_s"])

    def motor_mm(self, axis: int, after_s: float = 0.0) -> float:
        state = self._axes[axis]
        at_s = time.monotonic() + after_s
        if at_s >= state["end_s"]:
            return float(state["to_mm"])
        return float(np.interp(at_s, (state["start_s"], state["end_s"]), (state["from_mm"], state["to_mm"])))

    def drive(self, axis: int, to_mm: float, duration_s: float, error_mm: float | None = None) -> None:
        """Replace the motion in progress."""
        state, now_s = self._axes[axis], time.monotonic()
        from_mm, carriage_mm = self.motor_mm(axis), self._carriage_mm(axis)
        state["end_s"] = now_s + duration_s
        state["start_s"], state["carriage_mm"] = now_s, carriage_mm
        state["from_mm"], state["to_mm"] = from_mm, to_mm
        if error_mm is not None:
            state["error_mm"] = error_mm

    def true_position_mm(self) -> Point:
        resting_s = max(time.monotonic() - self._axes["end_s"].max(), 0)
        sway = np.exp(-resting_s / _RING_DOWN_S) * np.cos(2 * np.pi * _RING_HZ * resting_s)
        errors_mm = self._axes["error_mm"] + scene_settings(self._world).vibration_mm * sway
        x_mm, y_mm = (self._carriage_mm(axis) + float(errors_mm[axis]) for axis in (0, 1))
        return x_mm, y_mm

    def viewpoint_mm(self, position_mm: Point) -> Point:
        """The camera's (down, right) from the axis of the scene, which faces the middle of the travel."""
        scene = scene_settings(self._world)
        offset_mm = np.subtract(position_mm, [sum(self.travel_mm(axis)) / 2 for axis in (0, 1)])
        down_mm, right_mm = (offset_mm @ UNIT_VECTORS[way] for way in (scene.camera_down, scene.camera_right))
        turned_mm = complex(right_mm, down_mm) * np.exp(1j * np.radians(scene.rotation_deg))
        return float(turned_mm.imag), float(turned_mm.real)

    def _carriage_mm(self, axis: int) -> float:
        # Pushed upwards it keeps level with the motor. Pulled back, it trails by the play.
        motor_mm, play_mm = self.motor_mm(axis), scene_settings(self._world).backlash_mm
        return min(max(float(self._axes[axis]["carriage_mm"]), motor_mm), motor_mm + play_mm)
