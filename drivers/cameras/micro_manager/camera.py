"""Any camera that has a Micro-Manager adapter."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scotopic.config.errors import DeviceError
from scotopic.config.frames import Meta
from scotopic.config.integral.micro_manager import MicroManagerCameraSettings
from scotopic.config.integral.photo import Photo, bayer_cells
from scotopic.drivers.kinds.camera import Camera, PassingError
from scotopic.drivers.micro_manager import Core, describe_core

# Cameras round an exposure to their own steps.
_EXPOSURE_TOLERANCE = 0.1
_EXPOSURE_STEP_S = 5e-5


class MicroManagerCamera(Camera[MicroManagerCameraSettings]):
    _core: Core | None = None

    @classmethod
    def discover(cls, link: Any = None) -> list[str]:
        return describe_core()

    def open(self) -> None:
        self._core = core = Core(self.settings, self.link, "setCameraDevice")
        try:
            self._properties = {name: core.get(name) for name in self.settings.properties}
            self.configure(self.settings)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        if self._core:
            self._core.close()
            self._core = None

    def configure(self, settings: MicroManagerCameraSettings) -> None:
        self._opened.call("setExposure", 1000 * settings.exposure_s)
        self.check()
        # An exposure that is out of range is ignored without a word.
        kept_s = self._exposure_s
        if not math.isclose(
            kept_s, settings.exposure_s, rel_tol=_EXPOSURE_TOLERANCE, abs_tol=_EXPOSURE_STEP_S
        ):
            raise DeviceError(
                f"the camera keeps its exposure at {kept_s:g} s instead of {settings.exposure_s:g} s",
                "Choose one that it can take, and turn off automatic exposure in `properties`.",
            )
        self.settings = settings

    def identity(self) -> Meta:
        return self._opened.identity()

    def readback(self) -> Meta:
        return {"exposure_s": self._exposure_s, "properties": self._properties}

    def check(self) -> None:
        self._exposure_s: float = self._opened.call("getExposure") / 1000

    def capture(self) -> Photo:
        core, settings = self._opened, self.settings
        self.check()
        try:
            # After a failed snap the core may still hold the picture before, so it must not be asked.
            core.call("snapImage")
            values = _unpacked(core.call("getImage"), core.call("getNumberOfComponents"))
        except DeviceError as error:
            raise PassingError(error.problem, error.advice) from error
        saturation_level = settings.saturation_level or 2.0 ** core.call("getImageBitDepth") - 1
        if saturation_level <= settings.black_level:
            raise DeviceError(
                f"the camera saturates at {saturation_level:g}", "Put `black_level` below that."
            )
        if settings.bayer_pattern and values.ndim == 2:
            pixels = bayer_cells(values, ["RGB".index(colour) for colour in settings.bayer_pattern])
        else:
            pixels = values.astype(np.float32)
        pixels -= np.float32(settings.black_level)
        white_level = float(np.float32(saturation_level) - np.float32(settings.black_level))
        return Photo(pixels, white_level, is_raw=True)

    def answers(self) -> Meta:
        return self._opened.answers()

    @property
    def _opened(self) -> Core:
        if not self._core:
            raise DeviceError("the camera is closed", "Open it first.")
        return self._core


def _unpacked(image: NDArray[Any], components: int) -> NDArray[Any]:
    """Colour comes as one integer a pixel, with blue in its lowest part. Grey of 32 bits is a float."""
    if components == 1:
        return image.view(np.float32) if image.itemsize == 4 else image
    return image.view(f"u{image.itemsize // 4}").reshape(*image.shape, 4)[..., 2::-1]
