"""Settings of a camera and of a stage that Micro-Manager's adapters drive."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from scotopic.config.errors import RigError
from scotopic.config.integral.devices import CameraSettings, Span, StageSettings
from scotopic.config.integral.micro_manager_file import DevicePart
from scotopic.config.integral.view import CAMERA, STAGE
from scotopic.config.rig import Rig
from scotopic.config.settings import DeviceSettings, RigPath

_Label = Annotated[str, Field(pattern=r"^[^,\r\n]{1,100}$")]


class MicroManagerSettings(DeviceSettings):
    """One device of a Micro-Manager installation."""

    adapter_folder: RigPath
    """The folder in which Micro-Manager is installed."""
    config_file: RigPath
    """A `.cfg` file from its Hardware Configuration Wizard."""
    label: _Label
    """The device's name in that file. Only this device is opened, with its hub and its port."""
    also_load: tuple[_Label, ...] = ()
    """Further devices of that file that it needs, such as a controller that is not marked as its hub."""
    properties: dict[str, str | int | float] = Field(default_factory=dict, max_length=200)
    """Properties to set, in order, as Micro-Manager's Device Property Browser names them."""

    def part(self, config_file: Path | None = None) -> DevicePart:
        return DevicePart(config_file or self.config_file, (self.label, *self.also_load))

    def hardware_id(self) -> str:
        return repr([self.driver, str(self.config_file.resolve()), self.label])


class MicroManagerCameraSettings(MicroManagerSettings, CameraSettings):
    """A camera with a Micro-Manager adapter. Its pictures must be linear in light, so turn off any gamma."""

    black_level: float = Field(0.0, ge=0, le=1e9)
    """The camera's value for no light, which is subtracted. Its data sheet may call it the offset."""
    saturation_level: float | None = Field(None, gt=0, le=1e12)
    """The camera's value for a saturated pixel. The default is the largest that its bit depth holds."""
    bayer_pattern: Literal["RGGB", "GRBG", "GBRG", "BGGR"] | None = None
    """For a colour camera that sends its mosaic: the colours of its first 2 x 2 pixels, row by row."""
    min_exposure_s: float = Field(0.001, ge=1e-4, le=1)
    """About the shortest exposure that the camera takes. The gain calibration starts from it."""

    @property
    def shortest_exposure_s(self) -> float:
        return self.min_exposure_s

    @property
    def gain_fields(self) -> list[str]:
        return ["label", "properties", "black_level", "bayer_pattern"]


class MicroManagerStageSettings(MicroManagerSettings, StageSettings):
    """An XY stage with a Micro-Manager adapter."""

    x_travel_mm: Span
    """[lowest, highest] x that is free of obstacles. Micro-Manager does not tell a stage's limits."""
    y_travel_mm: Span
    """[lowest, highest] y that is free of obstacles."""
    speed_property: str | None = None
    """The property that takes the speed in mm/s. Without it, `speed_mm_per_s` only sets a move's deadline."""
    home: bool = False
    """Home before the first move. Only for adapters that return at once: one that blocks counts as hung."""

    def check_rig(self, rig: Rig) -> None:
        camera = rig.devices[CAMERA]
        if rig.simulated or not isinstance(camera, MicroManagerSettings):
            return
        try:
            shared = self.part().ports & camera.part().ports
        except RigError:
            return  # Opening the device tells what is wrong with its file.
        if shared:
            raise RigError(
                f"devices.{STAGE}: it shares the port {min(shared)} with the camera, but needs a process "
                "of its own so that it can always be stopped; connect the two separately"
            )
