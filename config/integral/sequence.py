"""Settings of the scan."""

import math
from typing import Annotated, Self

from pydantic import Field, model_validator

from scotopic.config.errors import RigError
from scotopic.config.integral.devices import CameraSettings, PositionerSettings, Span
from scotopic.config.integral.geometry import Geometry
from scotopic.config.integral.mounting import Direction, check_perpendicular
from scotopic.config.integral.scene import IntegralSceneSettings
from scotopic.config.integral.view import CAMERA, STAGE
from scotopic.config.rig import Rig
from scotopic.config.settings import LIVE, Settings

_USUAL_VIEW_SHAPE = (2048, 2048)


class IntegralSequenceSettings(Settings):
    """Synthetic aperture integral imaging: one camera, stepped over a grid."""

    rows: Annotated[int, LIVE] = Field(5, ge=1, le=64)
    """Views from top to bottom."""
    columns: Annotated[int, LIVE] = Field(5, ge=1, le=64)
    """Views from left to right."""
    pitch_mm: Annotated[float, LIVE] = Field(2.0, ge=0.001, le=500)
    """Distance between neighbouring views."""
    centre_mm: tuple[float, float] | None = None
    """Stage [x, y] of the centre of the grid. The default is the middle of the travel."""
    camera_right: Direction = "+x"
    """The stage direction that carries the camera to its right. Columns count this way."""
    camera_down: Direction = "+y"
    """The stage direction that carries the camera towards the bottom of its picture. Rows count this way."""
    backlash_mm: Annotated[float, LIVE] = Field(0.2, ge=0, le=10)
    """Every view is approached from at least this far below in x and y. Make it exceed the stage's play."""
    settle_s: Annotated[float, LIVE] = Field(0.5, ge=0, le=60)
    """Pause between a move and the exposure, for vibration to die down."""
    retries: Annotated[int, LIVE] = Field(2, ge=0, le=10)
    """Further tries at a failed view, before it is marked missing."""
    max_missing_in_a_row: int = Field(5, ge=1, le=10_000)
    """So many missing views, one after the other, end the session."""
    live_view: Annotated[bool, LIVE] = False
    """For aligning: stay in one place and take picture after picture, each of which is a cycle."""
    jog_mm: Annotated[tuple[float, float], LIVE] = (0.0, 0.0)
    """Where the live view stands, as stage [x, y] from the centre of the grid."""

    @model_validator(mode="after")
    def _two_axes(self) -> Self:
        check_perpendicular(self.camera_right, self.camera_down)
        return self

    def geometry(self, camera: CameraSettings) -> Geometry:
        return Geometry(
            rows=self.rows,
            columns=self.columns,
            pitch_mm=self.pitch_mm,
            focal_length_mm=camera.focal_length_mm,
            sensor_width_mm=camera.sensor_width_mm,
        )

    def centre_on(self, axis: int, travel_mm: Span) -> float:
        """The grid's centre along x (0) or y (1)."""
        return self.centre_mm[axis] if self.centre_mm else sum(travel_mm) / 2

    def jogged_on(self, axis: int, travel_mm: Span) -> float:
        """Where the live view is asked to stand along x (0) or y (1)."""
        return round(self.centre_on(axis, travel_mm) + self.jog_mm[axis], 6)

    def overrun(self, axis: int, travel_mm: Span) -> str:
        """How the scan, with its take-up moves, would leave the travel of an axis. Empty if it fits."""
        name = "xy"[axis]
        views = self.columns if self.camera_right[1] == name else self.rows
        centre_mm, reach_mm = self.centre_on(axis, travel_mm), (views - 1) * self.pitch_mm / 2
        low_mm, high_mm = round(centre_mm - reach_mm - self.backlash_mm, 6), round(centre_mm + reach_mm, 6)
        if travel_mm[0] <= low_mm and high_mm <= travel_mm[1]:
            return ""
        return (
            f"the scan needs {name} from {low_mm:g} to {high_mm:g} mm, backlash included, "
            f"but the travel is {travel_mm[0]:g} to {travel_mm[1]:g} mm"
        )

    def view_shape(self, rig: Rig) -> tuple[int, ...] | None:
        """The largest view that the rig gives, if its settings tell."""
        if isinstance(rig.scene, IntegralSceneSettings):
            return rig.scene.height_px, rig.scene.width_px, 3
        return rig.device(CAMERA, CameraSettings).view_shape

    def raw_block_bytes(self, rig: Rig) -> int:
        return 4 * math.prod(self.view_shape(rig) or _USUAL_VIEW_SHAPE)

    def resume_keys(self, rig: Rig) -> list[str]:
        grid = ("rows", "columns", "pitch_mm", "centre_mm", "camera_right", "camera_down", "live_view")
        camera = ("driver", "exposure_s", "focal_length_mm", "sensor_width_mm")
        return [
            *(f"sequence.{name}" for name in grid),
            *(
                f"devices.{CAMERA}.{name}"
                for name in (*camera, *rig.device(CAMERA, CameraSettings).gain_fields)
            ),
        ]

    def check_rig(self, rig: Rig) -> None:
        rig.device(CAMERA, CameraSettings)
        stage = rig.device(STAGE, PositionerSettings)
        rig.refuse_other_devices(CAMERA, STAGE)
        for axis, travel_mm in enumerate((stage.x_travel_mm, stage.y_travel_mm)):
            if travel_mm and (problem := self.overrun(axis, travel_mm)):
                raise RigError(f"sequence.pitch_mm: {problem}; shrink the grid or move sequence.centre_mm")
            if travel_mm and not travel_mm[0] <= self.jogged_on(axis, travel_mm) <= travel_mm[1]:
                low_mm, high_mm = (end_mm - self.centre_on(axis, travel_mm) for end_mm in travel_mm)
                raise RigError(
                    f"sequence.jog_mm: {self.jog_mm[axis]:g} leaves the travel; "
                    f"keep {'xy'[axis]} from {low_mm:g} to {high_mm:g} mm"
                )
        if self.pitch_mm <= 2 * stage.tolerance_mm:
            raise RigError(
                f"sequence.pitch_mm: {self.pitch_mm:g} mm is within the stage's error of "
                f"{stage.tolerance_mm:g} mm either way; raise it, or lower devices.stage.tolerance_mm"
            )
