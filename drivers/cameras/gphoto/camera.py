"""The one driver of all bodies. What differs between makes is in `bodies`."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scotopic.config.errors import DeviceError, InputError
from scotopic.config.frames import Meta
from scotopic.config.integral.devices import GphotoSettings
from scotopic.config.integral.photo import Photo, decode_photo
from scotopic.drivers.cameras.gphoto.bodies import BODIES, Body
from scotopic.drivers.cameras.gphoto.connection import Connection, abilities_of, parse_choice
from scotopic.drivers.kinds.camera import Camera, PassingError
from scotopic.drivers.permissions import check_usb_access
from scotopic.drivers.vendor_package import import_vendor_package

_ISO, _BATTERY = "iso", "batterylevel"
_MOST_MARGIN_PX = 32
_FEWEST_STEPS = 4


class GphotoCamera(Camera[GphotoSettings]):
    _connection: Connection | None = None

    @classmethod
    def discover(cls, link: Any = None) -> list[str]:
        library = link or _import_gphoto2()
        cameras = list(library.Camera.autodetect())
        for model, _ in cameras:
            abilities = abilities_of(library, model)
            check_usb_access(abilities.usb_vendor, abilities.usb_product)
        return [f"{model} on {port}" for model, port in cameras]

    def open(self) -> None:
        # Loaded now, so that the first view does not wait for the decoders.
        from scotopic.config.integral import picture_files, raw_files  # noqa: F401

        body, settings = self._body, self.settings
        camera = Connection(self.link or _import_gphoto2(), body.make, settings.port, settings.busy_timeout_s)
        self._connection = camera
        try:
            for name, values in body.manual.items():
                self._set_if_offered(name, values)
            if not self._set_if_offered(body.format, body.formats[settings.image_format]):
                raise DeviceError(
                    f"the {camera.model} offers no {settings.image_format} format as {body.format}",
                    "Put it in mode M, and check the rig's `driver` and `image_format`.",
                )
            if settings.image_format == "jpeg":
                for name, values in body.jpeg_size.items():
                    self._set_if_offered(name, values)
            self._tells_battery = camera.has(_BATTERY)
            self.configure(settings)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def configure(self, settings: GphotoSettings) -> None:
        self._set_nearest(self._body.shutter, settings.exposure_s)
        self._set_nearest(_ISO, settings.iso)
        self.settings = settings
        self.check()

    def identity(self) -> Meta:
        return {"model": self._opened.model, "port": self._opened.port}

    def readback(self) -> Meta:
        return self._readback

    def check(self) -> None:
        """Also follows the camera's own dials, so that views carry what was really used."""
        battery = {"battery": self._opened.get(_BATTERY)} if self._tells_battery else {}
        exposure_s, iso = self._number(self._body.shutter), round(self._number(_ISO))
        self._readback = {"exposure_s": exposure_s, "iso": iso, **battery}

    def capture(self) -> Photo:
        self.check()
        data, name = self._opened.capture()
        try:
            photo = decode_photo(data, name)
        except InputError as error:
            raise PassingError(f"{name} arrived damaged", "Try another USB cable.") from error
        if photo.is_raw != (self.settings.image_format == "raw"):
            raise DeviceError(f"the camera sent {name}, in another format", "Leave its file format alone.")
        white_level = photo.white_level
        if self._body.white_levels:
            white_level = min(white_level, self._body.white_levels[white_level >= 4096])
        if photo.is_raw and (gain_at_100 := self.settings.electrons_per_count_at_iso_100):
            gain = gain_at_100 * 100 / self.readback()["iso"]
            # Green is the mean of two photosites.
            photo = replace(photo, electrons_per_count=(gain, 2 * gain, gain))
        return replace(photo, pixels=self._image_area(photo.pixels), white_level=white_level)

    def answers(self) -> Meta:
        photo = decode_photo(*self._opened.capture())
        rows, columns = photo.pixels.shape[:2]
        modes = (f"{name} {self._opened.get(name)}" for name in self._body.manual if self._opened.has(name))
        return {
            "file as decoded": f"{rows} x {columns} pixels, saturated from {photo.white_level:g}",
            "modes": ", ".join(modes),
        }

    def _image_area(self, pixels: NDArray[np.float32]) -> NDArray[np.float32]:
        """Without the margins of a raw file, which would make its pixels seem narrower than they are."""
        for height, width in self._body.image_areas_px:
            top, left = (pixels.shape[0] - height) // 2, (pixels.shape[1] - width) // 2
            if 0 <= min(top, left) <= max(top, left) <= _MOST_MARGIN_PX // 2:
                width_mm = width * self._body.pixel_pitch_mm
                if not math.isclose(width_mm, self.settings.sensor_width_mm, rel_tol=0.05):
                    raise DeviceError(
                        f"the camera's image area is {width_mm:.1f} mm wide, so depths would be wrong",
                        "Set `sensor_width_mm` to that, or choose another image area on the camera.",
                    )
                return np.ascontiguousarray(pixels[top : top + height, left : left + width])
        return pixels

    @property
    def _body(self) -> Body:
        return BODIES[self.settings.driver]

    @property
    def _opened(self) -> Connection:
        if not self._connection:
            raise DeviceError("the camera is closed", "Open it first.")
        return self._connection

    def _set_if_offered(self, name: str, values: tuple[str, ...]) -> bool:
        choices = self._opened.choices(name) if self._opened.has(name) else []
        if offered := [value for value in values if value in choices]:
            self._opened.set(name, offered[0], self._body.lag_s)
        return bool(offered)

    def _set_nearest(self, name: str, wanted: float) -> None:
        choices = self._opened.choices(name)
        if len(choices) < _FEWEST_STEPS:
            choices += self._body.unlisted_steps.get(name, "").split()
        numbers = {text: number for text in choices if (number := parse_choice(text))}
        if not numbers:
            raise DeviceError(f"the camera offers no values for {name}", "Put it in mode M.")
        nearest = min(numbers, key=lambda text: abs(math.log(numbers[text] / wanted)))
        self._opened.set(name, nearest, self._body.lag_s)

    def _number(self, name: str) -> float:
        text = self._opened.get(name)
        if (number := parse_choice(text)) is None:
            raise DeviceError(f"{name} was turned to {text!r}", "Leave the camera's dials alone.")
        return number


def _import_gphoto2() -> Any:
    return import_vendor_package("gphoto2", "gphoto2", "It has no Windows build: use Linux or macOS.")
