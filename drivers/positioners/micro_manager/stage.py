"""Any XY stage that has a Micro-Manager adapter."""

from typing import Any

from scotopic.config.frames import Meta
from scotopic.config.integral.micro_manager import MicroManagerStageSettings
from scotopic.config.integral.mounting import Point
from scotopic.drivers.micro_manager import Core, describe_core
from scotopic.drivers.positioners.stage import Reading, XYStage


class MicroManagerStage(XYStage[MicroManagerStageSettings]):
    """It is polled, because the core's own wait gives up after 5 s and cannot be interrupted."""

    @classmethod
    def discover(cls, link: Any = None) -> list[str]:
        return describe_core()

    def answers(self) -> Meta:
        return self._core.answers()

    def _connect(self) -> None:
        self._core = Core(self.settings, self.link, "setXYStageDevice")

    def _disconnect(self) -> None:
        self._core.close()

    def _prepare(self) -> None:
        self._identity = self._core.identity()
        self._controller_travel_mm = self.settings.x_travel_mm, self.settings.y_travel_mm
        self._homed = not self.settings.home

    def _set_speed(self, speed_mm_per_s: float) -> float:
        if not (name := self.settings.speed_property):
            return speed_mm_per_s
        self._core.set(name, speed_mm_per_s)
        return float(self._core.get(name)) or speed_mm_per_s

    def _send_home(self) -> None:
        if self.settings.home:
            self._call("home")

    def _send_move(self, target_mm: Point) -> None:
        self._call("setXYPosition", 1000.0 * target_mm[0], 1000.0 * target_mm[1])

    def _read(self) -> Reading:
        # In this order, so that a position read at rest is the final one.
        moving = self._call("deviceBusy")
        x_um, y_um = self._call("getXYPosition")
        return Reading(moving, (x_um / 1000, y_um / 1000))

    def _send_stop(self) -> None:
        self._call("stop")

    def _confirm_stop(self) -> bool:
        return not self._call("deviceBusy")

    def _call(self, method: str, *arguments: float) -> Any:
        return self._core.call(method, self.settings.label, *arguments)
