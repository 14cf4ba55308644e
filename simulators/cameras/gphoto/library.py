"""The parts of the gphoto2 package that surround its `Camera`, for machines with or without the package."""

from dataclasses import dataclass
from typing import NamedTuple

PORT = "usb:001,004"

_ERROR_TEXTS = {
    -1: "Unspecified error",
    -2: "Bad parameters",
    -3: "Out of memory",
    -7: "I/O problem",
    -10: "Timeout reading from or writing to the port",
    -52: "Could not find the requested device on the USB port",
    -53: "Could not claim the USB device",
    -105: "Unknown model",
    -108: "File not found",
    -110: "I/O in progress",
}


class GPhoto2Error(Exception):
    def __init__(self, code: int) -> None:
        super().__init__(f"[{code}] {_ERROR_TEXTS[code]}")
        self.code = code


class FilePath(NamedTuple):
    folder: str
    name: str


@dataclass(frozen=True)
class CameraFile:
    data: bytes

    def get_data_and_size(self) -> memoryview:
        return memoryview(self.data)


class Entry(NamedTuple):
    """No real device has these numbers, so that none is ever looked at for an emulator."""

    usb_vendor: int = 0
    usb_product: int = 0


class Catalogue(list[Entry]):
    """A `CameraAbilitiesList` or a `PortInfoList`, empty until loaded."""

    def load(self) -> None:
        self[:] = [Entry()]

    def lookup_model(self, name: str) -> int:
        if not self:
            raise GPhoto2Error(-105)
        return 0

    lookup_path = lookup_model


class Library:
    """Stands in for the package itself."""

    GP_CAPTURE_IMAGE = 0
    GP_FILE_TYPE_NORMAL = 1
    GP_EVENT_UNKNOWN, GP_EVENT_TIMEOUT, GP_EVENT_FILE_ADDED = 0, 1, 2
    GP_EVENT_CAPTURE_COMPLETE = 4
    GPhoto2Error = GPhoto2Error
    CameraAbilitiesList = PortInfoList = Catalogue

    def __init__(self, camera_class: type) -> None:
        self.Camera = camera_class
