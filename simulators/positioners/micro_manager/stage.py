"""Micro-Manager's demo stage, which the simulated carriage follows."""

import math
from contextlib import ExitStack
from typing import Any, ClassVar

import numpy as np

from scotopic.config.integral.micro_manager import MicroManagerStageSettings
from scotopic.simulators.emulator import Emulator
from scotopic.simulators.micro_manager import DemoCore
from scotopic.simulators.positioners.carriage import Carriage, scene_settings
from scotopic.simulators.positioners.stage import AXES


class MicroManagerStageEmulator(Emulator):
    faults: ClassVar[tuple[str, ...]] = ("unplugged", "hung")

    def serve(self, cleanup: ExitStack) -> None:
        settings = self.world.rig.device(self.name, MicroManagerStageSettings)
        for axis, (low_mm, high_mm) in enumerate((settings.x_travel_mm, settings.y_travel_mm)):
            Carriage(self.world).place((low_mm, high_mm), low_mm + 0.4 * (high_mm - low_mm), axis)

    def connect(self) -> Any:
        return _StageCore.installation(self)

    def is_safe(self) -> bool:
        return not any(map(Carriage(self.world).is_moving, AXES))


class _StageCore(DemoCore):
    demo_device = "DXYStage"
    settings: MicroManagerStageSettings

    def on_load_system_configuration(self, path: str) -> None:
        """The demo stage starts at zero in each process, and real hardware stays where it was."""
        self.core.loadSystemConfiguration(path)
        self._carriage = Carriage(self.emulator.world)
        self._random = np.random.default_rng([scene_settings(self.emulator.world).seed, 1])
        self.core.setAdapterOriginXY(self.settings.label, *(1000 * self._carriage.motor_mm(a) for a in AXES))
        self.core.setProperty(self.settings.label, "Velocity", str(self.settings.speed_mm_per_s))

    def on_set_property(self, label: str, name: str, value: str) -> None:
        super().on_set_property(label, name, value)
        if name == self.settings.speed_property:
            self.core.setProperty(label, "Velocity", value)

    def on_set_xy_position(self, label: str, *target_um: float) -> None:
        distance_mm = math.dist(self.core.getXYPosition(label), target_um) / 1000
        duration_s = distance_mm / float(self.core.getProperty(label, "Velocity"))
        self.core.setXYPosition(label, *target_um)
        spread_mm = scene_settings(self.emulator.world).stage_error_mm
        for axis in AXES:
            self._carriage.drive(axis, target_um[axis] / 1000, duration_s, self._random.normal(0, spread_mm))

    def on_device_busy(self, label: str) -> bool:
        return bool(self.core.deviceBusy(label)) or any(map(self._carriage.is_moving, AXES))

    def on_stop(self, label: str) -> None:
        self.core.stop(label)
        for axis, position_um in enumerate(self.core.getXYPosition(label)):
            self._carriage.drive(axis, position_um / 1000, 0)
