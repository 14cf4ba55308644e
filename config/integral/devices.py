"""Settings of cameras and positioners: what each kind declares, then each model."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from scotopic.config.settings import LIVE, DeviceSettings


def _ascending(span: tuple[float, float]) -> tuple[float, float]:
    if span[0] >= span[1]:
        raise ValueError(f"{list(span)} is empty; write [lowest, highest]")
    return span


Span = Annotated[tuple[float, float], AfterValidator(_ascending)]


class CameraSettings(DeviceSettings):
    """What all cameras have. A model narrows the bounds of `exposure_s` to what it can do."""

    device_kind = "camera"
    has_mechanical_shutter: ClassVar[bool] = False
    """Whether every picture wears the camera, so that a live view must be sparing."""

    exposure_s: Annotated[float, LIVE] = Field(0.2, ge=1e-4, le=3600)
    """Exposure time. Views carry the value that the camera reports."""
    focal_length_mm: float = Field(50.0, gt=0, le=2000)
    """Distance from lens to sensor. Focused at 530 mm, a 50 mm lens has 55 mm."""
    sensor_width_mm: float = Field(gt=0, le=100)
    """Width of the area that a view shows: its columns times their pitch."""
    transfer_timeout_s: float = Field(30.0, ge=1, le=600)
    """Time allowed beyond the exposure for one photograph, before the camera counts as hung."""

    @property
    def view_shape(self) -> tuple[int, ...] | None:
        """(H, W) or (H, W, 3) of the largest view, if that is known before the camera is opened."""
        return None

    @property
    def unit(self) -> str:
        """`count` for the sensor's own values, with their noise, or `full scale` for processed pictures."""
        return "count"

    @property
    def patience_s(self) -> float:
        """The longest that a call to the camera takes, apart from the exposure."""
        return self.transfer_timeout_s

    @property
    def live_interval_s(self) -> float:
        """The least time between two pictures of a live view."""
        # A mechanical shutter lasts some 200,000 pictures, which a forgotten live view takes in five days.
        return 2.0 if self.has_mechanical_shutter else 0.1

    @property
    def shortest_exposure_s(self) -> float:
        return float(self.model_json_schema()["properties"]["exposure_s"].get("minimum", 1e-4))

    @property
    def gain_fields(self) -> list[str]:
        """The settings that a measured gain or dark frame depends on. By default, all that a model adds."""
        return [name for name in type(self).model_fields if name not in CameraSettings.model_fields]


class PositionerSettings(DeviceSettings):
    """What all positioners have. Positions are in the controller's own coordinates."""

    device_kind = "positioner"

    x_travel_mm: Span | None = None
    """[lowest, highest] x that is free of obstacles. The controller's own limits apply as well."""
    y_travel_mm: Span | None = None
    """[lowest, highest] y that is free of obstacles. The controller's own limits apply as well."""
    tolerance_mm: float = Field(0.01, gt=0, le=1)
    """A move that ends further than this from its target is a fault."""
    reply_timeout_s: float = Field(0.5, ge=0.05, le=10)
    """How long the controller may take to answer."""

    def usable_travel_mm(self, axis: int, controller_mm: Span) -> Span:
        """What both these settings and the controller allow along x (0) or y (1)."""
        low_mm, high_mm = (self.x_travel_mm, self.y_travel_mm)[axis] or controller_mm
        return max(low_mm, controller_mm[0]), min(high_mm, controller_mm[1])


class GphotoSettings(CameraSettings):
    """A Canon EOS or a Sony alpha on USB, with its mode dial on M."""

    has_mechanical_shutter = True

    port: str | None = Field(None, max_length=100)
    """The camera's gphoto2 port, such as `usb:001,004`. Needed only with several cameras."""
    exposure_s: Annotated[float, LIVE] = Field(0.2, ge=1 / 4000, le=30)
    """Shutter time. The camera takes the nearest of its steps, and views carry that value."""
    iso: Annotated[int, LIVE] = Field(400, ge=32, le=409_600)
    """Sensitivity. The camera takes the nearest of its steps, and views carry that value."""
    image_format: Literal["raw", "jpeg"] = "raw"
    """`raw` gives sensor counts. `jpeg` is linearised as sRGB, which is only roughly right."""
    electrons_per_count_at_iso_100: float | None = Field(None, gt=0, le=1000)
    """Gain of one photosite in raw files, if it has been measured."""
    busy_timeout_s: float = Field(5.0, ge=0, le=120)
    """How long to keep asking a camera that says it is busy."""

    @property
    def unit(self) -> str:
        return "count" if self.image_format == "raw" else "full scale"

    @property
    def patience_s(self) -> float:
        return self.busy_timeout_s + self.transfer_timeout_s

    @property
    def gain_fields(self) -> list[str]:
        return ["iso", "image_format"]


class D850Settings(GphotoSettings):
    """A Nikon D850 on USB, with its mode dial on M."""

    exposure_s: Annotated[float, LIVE] = Field(0.2, ge=1 / 8000, le=30)
    """Shutter time. The camera takes the nearest of its third-stop steps, and views carry that value."""
    iso: Annotated[int, LIVE] = Field(400, ge=32, le=51200)
    """Sensitivity. The camera takes the nearest of its third-stop steps, and views carry that value."""
    sensor_width_mm: float = Field(35.9, gt=0, le=100)
    """Width of the image area in use: 35.9 for FX, or 23.5 for DX."""

    @property
    def view_shape(self) -> tuple[int, ...]:
        return 2752, 4128, 3


class StageSettings(PositionerSettings):
    """An XY stage whose controller homes it and takes a speed."""

    speed_mm_per_s: Annotated[float, LIVE] = Field(5.0, ge=0.01, le=500)
    """Speed of moves between views."""
    homing_timeout_s: float = Field(120.0, gt=0, le=1800)
    """Homing that takes longer is stopped."""


class SerialStageSettings(StageSettings):
    """A stage on a plain serial port."""

    port: str = Field(min_length=1, max_length=200)
    """Serial port, such as `COM4` or `/dev/ttyUSB0`."""
    baud_rate: int = Field(115200, ge=1200, le=1_000_000)
    """Speed of the serial link."""


class GrblSettings(SerialStageSettings):
    """A stage run by GRBL 1.1 with homing switches. Positions are its machine coordinates."""


class ZaberSettings(SerialStageSettings):
    """Two Zaber axes that speak the ASCII protocol, on one controller or two chained ones."""

    microstep_um: float = Field(gt=0, le=1000)
    """Length of one microstep, from the stage's data sheet. Both axes must share it."""
    x_address: tuple[Annotated[int, Field(ge=1, le=99)], Annotated[int, Field(ge=1, le=9)]] = (1, 1)
    """[device, axis] of x."""
    y_address: tuple[Annotated[int, Field(ge=1, le=99)], Annotated[int, Field(ge=1, le=9)]] = (1, 2)
    """[device, axis] of y. A second, chained device is [2, 1]."""

    @model_validator(mode="after")
    def _two_axes(self) -> Self:
        if self.x_address == self.y_address:
            raise ValueError("x_address and y_address are the same; give each axis its own")
        return self


class Esp301Settings(StageSettings):
    """Two axes of a Newport ESP301 or ESP302."""

    resource: str = Field(min_length=1, max_length=200)
    """VISA resource, such as `ASRL/dev/ttyUSB0::INSTR`, `ASRL3::INSTR` or `TCPIP::esp302::5001::SOCKET`."""
    baud_rate: Literal[19200, 921600] = 19200
    """19200 on RS-232, which also uses RTS/CTS, or 921600 on USB."""
    x_axis: int = Field(1, ge=1, le=3)
    """Controller axis of x."""
    y_axis: int = Field(2, ge=1, le=3)
    """Controller axis of y."""

    @model_validator(mode="after")
    def _two_axes(self) -> Self:
        if self.x_axis == self.y_axis:
            raise ValueError("x_axis and y_axis are the same; give each its own")
        return self
