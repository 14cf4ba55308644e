"""Micro-Manager's demo camera, whose pictures are replaced by the scene's, as it cannot load any."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from scotopic.config.integral.micro_manager import MicroManagerCameraSettings
from scotopic.simulators.cameras.camera import CameraEmulator
from scotopic.simulators.micro_manager import DemoCore
from scotopic.simulators.positioners.carriage import scene_settings
from scotopic.simulators.world import World

_ISO = 400
"""The simulated sensor runs at the gain that it has at this ISO."""


class MicroManagerCameraEmulator(CameraEmulator):
    faults: ClassVar[tuple[str, ...]] = ("unplugged", "hung", "refuses")

    def __init__(self, name: str, world: World) -> None:
        super().__init__(name, world)
        settings = world.rig.device(name, MicroManagerCameraSettings)
        self.monochrome = not (settings.bayer_pattern or "RGB" in str(settings.properties.get("PixelType")))

    def connect(self) -> Any:
        return _CameraCore.installation(self)

    def white(self) -> float:
        from scotopic.simulators.integral.sensor import Sensor

        return super().white() / Sensor(scene_settings(self.world)).electrons_per_count(_ISO)


class _CameraCore(DemoCore):
    demo_device = "DCam"
    emulator: MicroManagerCameraEmulator
    settings: MicroManagerCameraSettings

    def on_set_camera_device(self, label: str) -> None:
        # Here, so that only the process that photographs loads numba.
        from scotopic.simulators.integral.scene import IntegralScene

        self.core.setCameraDevice(label)
        self.core.setProperty(label, "PixelType", "16bit")
        for name in ("OnCameraCCDXSize", "OnCameraCCDYSize"):
            self.core.setProperty(label, name, "16")  # Its own picture is never used.
        self._scene = IntegralScene(self.emulator.world)
        self._shots = self.emulator.world.array("camera-shots", np.int64, (1,))
        # Paints the objects and compiles the kernels, so that the first photograph is as quick as the rest.
        self._mosaic = self._expose()

    def on_snap_image(self) -> None:
        if self.emulator.has_fault("refuses"):
            raise RuntimeError(f'Error in device "{self.settings.label}": Camera snap failed (25)')
        self.core.snapImage()
        self._mosaic = self._expose()
        self._shots[0] += 1

    def on_get_image(self) -> Any:
        """The last picture, even after a snap that failed."""
        from scotopic.simulators.integral.sensor import BLACK_LEVEL, SATURATION_LEVEL

        pixel_type, settings, mosaic = self.core.getImage().dtype, self.settings, self._mosaic
        top = settings.saturation_level or 2 ** self.core.getImageBitDepth() - 1
        counts = np.where(mosaic < SATURATION_LEVEL, mosaic + (settings.black_level - BLACK_LEVEL), top)
        counts = counts.clip(0, top)
        red, green, other_green, blue = (counts[row::2, column::2] for row, column in np.ndindex(2, 2))
        if self.core.getNumberOfComponents() > 1:
            parts = np.stack([blue, green, red, np.zeros_like(red)], axis=-1)
            return parts.astype(f"u{pixel_type.itemsize // 4}").view(pixel_type)[..., 0]
        image = np.empty_like(counts) if settings.bayer_pattern else green
        sites = {"R": [red], "G": [green, other_green], "B": [blue]}
        for (row, column), colour in zip(np.ndindex(2, 2), settings.bayer_pattern or "", strict=False):
            image[row::2, column::2] = sites[colour].pop()
        return image.astype(np.float32 if pixel_type.itemsize == 4 else pixel_type).view(pixel_type)

    def _expose(self) -> NDArray[np.uint16]:
        from scotopic.simulators.integral.sensor import Sensor

        reflectance = self._scene.reflectance()
        if self.emulator.monochrome:
            reflectance[:] = reflectance.mean(axis=2, keepdims=True)
        sensor = Sensor(scene_settings(self.emulator.world))
        return sensor.expose(reflectance, self.core.getExposure() / 1000, _ISO, int(self._shots[0]))
