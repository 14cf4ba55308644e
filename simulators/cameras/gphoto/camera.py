"""A body as gphoto2's `Camera` shows it, photographing the scene from where the stage really is."""

import time
from collections import deque
from typing import Any, ClassVar

import numpy as np
from filelock import Timeout
from numpy.typing import NDArray

from scotopic.simulators.cameras.camera import CameraEmulator
from scotopic.simulators.cameras.gphoto.library import PORT, CameraFile, FilePath, GPhoto2Error, Library
from scotopic.simulators.cameras.gphoto.menu import Menu, Widget
from scotopic.simulators.positioners.carriage import scene_settings

_LINK_ERRORS = {"unplugged": -52, "silent": -10, "garbled": -7}
_CAPTURE_ERRORS = {"busy": -110, "refuses": -1, "card-full": -3}
# At full size a D850's raw file holds more photosites than the image area: 8288 columns for 8256.
_MARGINS: dict[tuple[int, ...], Any] = {(5504, 8256): ((8, 8), (16, 16))}


class GphotoEmulator(CameraEmulator):
    faults: ClassVar[tuple[str, ...]] = (
        *_LINK_ERRORS,
        *_CAPTURE_ERRORS,
        "hung",
        "claimed",
        "refuses-every-second",
        "truncated",
    )

    def connect(self) -> Any:
        return Library(type("Camera", (Camera,), {"emulator": self}))

    def white(self) -> float:
        from scotopic.simulators.integral.sensor import BLACK_LEVEL, SATURATION_LEVEL, Sensor

        menu, scene = Menu(self.world), scene_settings(self.world)
        counts = scene.white_electrons(menu.exposure_s()) / Sensor(scene).electrons_per_count(menu.iso())
        return counts / (SATURATION_LEVEL - BLACK_LEVEL) if menu.suffixes() == ["jpg"] else counts


class Camera:
    emulator: ClassVar[GphotoEmulator]

    def __init__(self) -> None:
        world = self.emulator.world
        self._menu = Menu(world)
        self._claim = world.claim(self.emulator.name)
        self._shots = world.array("camera-shots", np.int64, (1,))
        self._files: dict[FilePath, bytes] = {}
        self._events: deque[tuple[int, object]] = deque(maxlen=1000)
        self._releases = 0

    @classmethod
    def autodetect(cls) -> list[tuple[str, str]]:
        return [] if cls.emulator.has_fault("unplugged") else [(Menu(cls.emulator.world).body.model, PORT)]

    def set_abilities(self, abilities: object) -> None:
        """There is only one camera to choose."""

    set_port_info = set_abilities

    def init(self) -> None:
        # Here, so that only the process that photographs loads numba.
        from scotopic.simulators.integral.scene import IntegralScene

        if self.emulator.has_fault("unplugged"):
            raise GPhoto2Error(-105)
        if self.emulator.has_fault("claimed"):
            raise GPhoto2Error(-53)
        try:
            self._claim.acquire()
        except Timeout:
            raise GPhoto2Error(-53) from None
        self._scene = IntegralScene(self.emulator.world)
        # Paints the objects and compiles the kernels, so that the first photograph is as quick as the rest.
        self._expose(0)

    def exit(self) -> None:
        self._claim.release(force=True)

    def get_single_config(self, name: str) -> Widget:
        self._fail_if(_LINK_ERRORS)
        try:
            return self._menu.widget(name)
        except KeyError:
            raise GPhoto2Error(-2) from None

    def set_single_config(self, name: str, widget: Widget) -> None:
        self._fail_if(_LINK_ERRORS)
        try:
            self._menu.store(name, widget.value)
        except (KeyError, ValueError):
            raise GPhoto2Error(-2) from None

    def capture(self, kind: int) -> FilePath:
        end_s = time.monotonic() + self._menu.exposure_s()
        self._fail_if(_LINK_ERRORS | _CAPTURE_ERRORS)
        self._releases += 1
        # Autofocus finds nothing in the dark.
        focuses = self._reads("autofocus", "On") or self._reads("focusmode", "AF-C")
        if focuses or (self._releases % 2 == 0 and self.emulator.has_fault("refuses-every-second")):
            raise GPhoto2Error(-1)
        shot = int(self._shots[0])
        self._shots[0] += 1
        mosaic = self._expose(shot)
        paths = [self._keep(shot, suffix, self._file(mosaic, suffix)) for suffix in self._menu.suffixes()]
        self._events.append((Library.GP_EVENT_UNKNOWN, "PTP Property d1b1 changed"))
        self._events.extend((Library.GP_EVENT_FILE_ADDED, path) for path in paths[1:])
        self._events.append((Library.GP_EVENT_CAPTURE_COMPLETE, None))
        time.sleep(max(end_s - time.monotonic(), 0))
        return paths[0]

    def file_get(self, folder: str, name: str, kind: int) -> CameraFile:
        data = self._files[self._existing(folder, name)]
        return CameraFile(data[: len(data) // 2] if self.emulator.has_fault("truncated") else data)

    def file_delete(self, folder: str, name: str) -> None:
        del self._files[self._existing(folder, name)]

    def wait_for_event(self, timeout_ms: int) -> tuple[int, object]:
        self._fail_if(_LINK_ERRORS)
        if self._events:
            return self._events.popleft()
        time.sleep(timeout_ms / 1000)
        return Library.GP_EVENT_TIMEOUT, None

    def _expose(self, shot: int) -> NDArray[np.uint16]:
        from scotopic.simulators.integral.sensor import Sensor

        sensor = Sensor(scene_settings(self.emulator.world))
        return sensor.expose(self._scene.reflectance(), self._menu.exposure_s(), self._menu.iso(), shot)

    def _file(self, mosaic: NDArray[np.uint16], suffix: str) -> bytes:
        from scotopic.simulators.integral.photo_files import jpeg_file, raw_file

        if suffix == "jpg":
            return jpeg_file(mosaic)
        margins = _MARGINS.get(mosaic.shape, 0) if suffix == "nef" else 0
        return raw_file(np.pad(mosaic, margins, "reflect"), self._menu.body.stated_white_level)

    def _reads(self, name: str, *values: str) -> bool:
        return name in self._menu.body.menu and self._menu[name] in values

    def _keep(self, shot: int, suffix: str, data: bytes) -> FilePath:
        if len(self._files) >= 8:
            raise GPhoto2Error(-3)
        path = FilePath("/", f"capt{shot % 10_000:04d}.{suffix}")
        if self._reads("capturetarget", "Memory card", "card"):
            path = FilePath("/store_00010001/DCIM/100PHOTO", f"DSC_{shot % 10_000:04d}.{suffix.upper()}")
        self._files[path] = data
        return path

    def _existing(self, folder: str, name: str) -> FilePath:
        self._fail_if(_LINK_ERRORS)
        if (folder, name) not in self._files:
            raise GPhoto2Error(-108)
        return FilePath(folder, name)

    def _fail_if(self, codes: dict[str, int]) -> None:
        self.emulator.hang_if_told()
        for fault, code in codes.items():
            if self.emulator.has_fault(fault):
                raise GPhoto2Error(code)
