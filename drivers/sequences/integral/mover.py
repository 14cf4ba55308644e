"""Takes the stage to a place, with the watchdog told of every step."""

import math

from scotopic.config.errors import DeviceError
from scotopic.config.integral.devices import PositionerSettings, Span
from scotopic.config.integral.mounting import Point
from scotopic.config.integral.view import STAGE
from scotopic.drivers.kinds.positioner import CLEAR_THE_WAY, Positioner, PositionerStatus
from scotopic.drivers.sequences.integral.scan_path import approach
from scotopic.drivers.sequences.sequence import Session

_POLL_INTERVAL_S = 0.02
_STAGE_CALL_S = 5.0


class Mover:
    def __init__(self, session: Session, stage: Positioner[PositionerSettings]) -> None:
        self.progress = 0.0
        self._session = session
        self._stage = stage
        self._approached_mm: Point | None = None

    def travel_mm(self) -> list[Span]:
        self._expect("checking")
        return [(low_mm, high_mm) for low_mm, high_mm in self._stage.travel_mm()]

    def home_if_needed(self) -> None:
        if not self._poll("checking")["homed"]:
            self._stage.start_homing()
            self._await_rest("homing")
            self._approached_mm = None

    def go_to(self, target_mm: Point, backlash_mm: float, settle_s: float) -> None:
        for waypoint_mm in approach(self._approached_mm, target_mm, backlash_mm):
            self._expect("moving")
            self._stage.start_move(*waypoint_mm)
            self._verified_mm(self._await_rest("moving"), waypoint_mm)
        # A move with no take-up may have ended downwards.
        self._approached_mm = target_mm if backlash_mm else None
        self._session.expect(STAGE, "settling", settle_s + _STAGE_CALL_S, self.progress)
        self._session.wait(settle_s)

    def position_near(self, target_mm: Point) -> Point:
        """Where the stage is now. It is a fault if that is not the target."""
        return self._verified_mm(self._poll("checking"), target_mm)

    def _await_rest(self, activity: str) -> PositionerStatus:
        # The driver holds the deadline of the motion as a whole.
        while True:
            self._session.wait(_POLL_INTERVAL_S)
            if not (status := self._poll(activity))["moving"]:
                return status

    def _verified_mm(self, status: PositionerStatus, target_mm: Point) -> Point:
        x_mm, y_mm = status["position_mm"]
        tolerance_mm = self._stage.settings.tolerance_mm
        if (error_mm := math.dist((x_mm, y_mm), target_mm)) > tolerance_mm:
            raise DeviceError(
                f"the stage is {error_mm:.3f} mm from x = {target_mm[0]:g}, y = {target_mm[1]:g}",
                f"{CLEAR_THE_WAY} If its steps are that coarse, raise `tolerance_mm`.",
                STAGE,
            )
        return x_mm, y_mm

    def _poll(self, activity: str) -> PositionerStatus:
        self._expect(activity)
        return self._stage.poll()

    def _expect(self, activity: str) -> None:
        reply_timeout_s = self._stage.settings.reply_timeout_s
        self._session.expect(STAGE, activity, _STAGE_CALL_S + 6 * reply_timeout_s, self.progress)
