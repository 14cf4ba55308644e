"""A Micro-Manager core that holds one device."""

import os
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from scotopic.config.errors import DeviceError, RigError
from scotopic.config.frames import Meta
from scotopic.config.integral.micro_manager import MicroManagerSettings
from scotopic.drivers.traffic import traced
from scotopic.drivers.vendor_package import import_vendor_package

# The core has no error codes, and these are all that its C++ exceptions become.
_CORE_ERRORS = (RuntimeError, ValueError, OSError, IndexError)
_CHECK_DEVICE = "Check its power and cable, and try the same in Micro-Manager."
_CHECK_FILE = "Check `config_file` and `label`."
_CHECK_INSTALLATION = (
    "Close Micro-Manager, which holds the device, and check `adapter_folder`. The fourth number of "
    "pymmcore's version must be the Device API version that Micro-Manager shows under Help, About."
)
_CHECK_PROPERTY = "Use a name and a value that Micro-Manager's Device Property Browser shows."


class Installation(NamedTuple):
    """An emulator's link is one of these."""

    core_class: Any
    adapter_folder: Path
    config_file: Path


def import_core_class() -> Any:
    return import_vendor_package("pymmcore", "scotopic[micro-manager]").CMMCore


def describe_core() -> list[str]:
    core = import_core_class()()
    return [f"{core.getVersionInfo()}, {core.getAPIVersionInfo()}"]


class Core:
    def __init__(self, settings: MicroManagerSettings, link: Installation | None, set_role: str) -> None:
        """`set_role` is the call that makes the device the core's camera or stage."""
        found = link or Installation(import_core_class(), settings.adapter_folder, settings.config_file)
        self._label = settings.label
        self._core = found.core_class()
        self._core.enableStderrLog(False)
        try:
            self._load(settings, found)
            self.call(set_role, self._label, advice="Give the `label` of a device of the right type.")
            for name, value in settings.properties.items():
                self.set(name, value)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        with suppress(DeviceError):
            self.call("unloadAllDevices")

    def call(self, method: str, *arguments: object, advice: str = _CHECK_DEVICE) -> Any:
        try:
            return traced(getattr(self._core, method), method)(*arguments)
        except _CORE_ERRORS as error:
            reason = " ".join(str(error).split()).rstrip(".")
            raise DeviceError(f"Micro-Manager failed in {method} ({reason:.500})", advice) from error

    def get(self, name: str) -> str:
        return str(self.call("getProperty", self._label, name, advice=_CHECK_PROPERTY))

    def set(self, name: str, value: str | float) -> None:
        """The core ignores a write to a read-only property, so that is refused here."""
        if self.call("isPropertyReadOnly", self._label, name, advice=_CHECK_PROPERTY):
            raise DeviceError(f"the property {name} is read-only", _CHECK_PROPERTY)
        self.call("setProperty", self._label, name, str(value), advice=_CHECK_PROPERTY)
        self.call("waitForDevice", self._label)

    def identity(self) -> Meta:
        return {
            "model": self.call("getDeviceName", self._label),
            "adapter": self.call("getDeviceLibrary", self._label),
            "core": self.call("getVersionInfo"),
        }

    def answers(self) -> Meta:
        names = self.call("getDevicePropertyNames", self._label)
        return {"properties": ", ".join(f"{name} = {self.get(name)}" for name in names)}

    def _load(self, settings: MicroManagerSettings, installation: Installation) -> None:
        try:
            part = settings.part(installation.config_file)
        except RigError as error:
            raise DeviceError(str(error), _CHECK_FILE) from None
        adapters, paths = str(installation.adapter_folder), os.environ.get("PATH", "")
        if adapters not in paths.split(os.pathsep):
            # Windows looks there for the makers' libraries that lie beside the adapters.
            os.environ["PATH"] = paths + os.pathsep + adapters
        self.call("setDeviceAdapterSearchPaths", [adapters])
        with tempfile.TemporaryDirectory(prefix="scotopic-") as folder:
            path = Path(folder, "part.cfg")
            path.write_bytes(part.to_bytes())
            self.call("loadSystemConfiguration", str(path), advice=_CHECK_INSTALLATION)
        # A shutter that the device depends on may guard a laser, and must not open for a picture.
        self.call("setAutoShutter", False)
