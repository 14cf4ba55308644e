"""A camera behind python-gphoto2: connection, settings as text, and files as bytes."""

import re
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from scotopic.config.errors import DeviceError
from scotopic.drivers.kinds.camera import PassingError
from scotopic.drivers.permissions import explaining_usb_denial
from scotopic.drivers.traffic import traced, traffic

_Result = TypeVar("_Result")

_BAD_PARAMETERS, _NOT_FOUND, _BUSY = -2, -105, -110
_PLUG_IN = "Check that it is on, charged and plugged in."
_FATAL = {
    -3: ("the camera's storage is full", "Empty its card, and switch it off and on."),
    -52: ("the camera is gone from USB", _PLUG_IN),
    -53: (
        "another program holds the camera",
        "Close it. On a Linux desktop, stop gvfs-gphoto2-volume-monitor.",
    ),
    _NOT_FOUND: ("no camera was found", _PLUG_IN),
}
_RESTART = "Check the cable, and switch the camera off and on."
_PASSING = {
    -1: ("the camera refused", "Set the lens to manual focus and the release mode to single."),
    -7: ("the link to the camera failed", _RESTART),
    -10: ("the camera does not answer", _RESTART),
    _BUSY: ("the camera stays busy", "Close its menus and live view, or raise `busy_timeout_s`."),
}
_MAX_EVENTS = 200


def parse_choice(text: str) -> float | None:
    """The number in a choice such as `10/25`, `0.4` or `400`. None for words such as `Bulb`."""
    match = re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]{1,9})?)(?:/([1-9][0-9]{0,8}))?", text)
    return (float(match[1]) / int(match[2] or 1) or None) if match else None


def abilities_of(library: Any, model: str) -> Any:
    models = library.CameraAbilitiesList()
    models.load()
    return models[models.lookup_model(model)]


class Connection:
    """`library` is the gphoto2 package or a stand-in for it. Without a `port`, `make` chooses."""

    def __init__(self, library: Any, make: str, port: str | None, busy_timeout_s: float) -> None:
        self._gp = library
        self._busy_timeout_s = busy_timeout_s
        self._camera = library.Camera()
        self.model, self.port = self._choose(make, port)
        if "(MTP mode)" in self.model:
            raise DeviceError(
                f"the {self.model} cannot take pictures", "Set its USB connection to PC Remote."
            )
        abilities = self._call(self._select)
        with explaining_usb_denial(abilities.usb_vendor, abilities.usb_product):
            self._call(self._camera.init)

    def close(self) -> None:
        with suppress(self._gp.GPhoto2Error):
            traced(self._camera.exit)()

    def has(self, name: str) -> bool:
        return self._find_widget(name) is not None

    def get(self, name: str) -> str:
        return str(traced(self._widget(name).get_value)())

    def choices(self, name: str) -> list[str]:
        choices = list(self._widget(name).get_choices())
        traffic.debug("-> choices of %s = %r", name, choices)
        return choices

    def set(self, name: str, value: str, lag_s: float = 0.0) -> None:
        """The camera ignores or rounds some values without a word, so each is read back within `lag_s`."""
        widget = self._widget(name)
        if traced(widget.get_value)() == value:
            return
        if not traced(widget.get_readonly)():
            traced(widget.set_value)(value)
            self._call(self._camera.set_single_config, name, widget)
        deadline_s = time.monotonic() + lag_s
        while (parse_choice(kept := self.get(name)) or kept) != (parse_choice(value) or value):
            if time.monotonic() >= deadline_s:
                raise DeviceError(
                    f"the camera keeps {name} at {kept!r} instead of {value!r}",
                    "Put it in mode M, and make this setting on the camera itself.",
                )
            time.sleep(0.1)

    def capture(self) -> tuple[bytes, str]:
        """Take a picture, and return its file and name. Nothing is left on the camera."""
        path = self._call(self._camera.capture, self._gp.GP_CAPTURE_IMAGE)
        try:
            file = self._call(self._camera.file_get, path.folder, path.name, self._gp.GP_FILE_TYPE_NORMAL)
            return bytes(file.get_data_and_size()), path.name
        finally:
            # A failure here shows at the next call, and must not cost this picture.
            with suppress(self._gp.GPhoto2Error):
                traced(self._camera.file_delete)(path.folder, path.name)
                self._drain_events()

    def _drain_events(self) -> None:
        for _ in range(_MAX_EVENTS):
            kind, path = traced(self._camera.wait_for_event)(1)
            if kind == self._gp.GP_EVENT_TIMEOUT:
                return
            # The further pictures of a burst would pile up in memory. Files on the card have other names.
            if kind == self._gp.GP_EVENT_FILE_ADDED and path.name.startswith("capt"):
                traced(self._camera.file_delete)(path.folder, path.name)

    def _choose(self, make: str, port: str | None) -> tuple[str, str]:
        found = [(str(model), str(at)) for model, at in self._call(self._gp.Camera.autodetect)]
        traffic.debug("-> cameras = %r", found)
        if not found:
            raise DeviceError(*_FATAL[_NOT_FOUND])
        fitting = [(model, at) for model, at in found if (at == port if port else make in model)]
        if len(fitting) != 1:
            listing = ", ".join(f"{model} on {at}" for model, at in found)
            raise DeviceError(
                f"cannot choose a camera among {listing}", "Check the rig's `driver`, or set `port`."
            )
        return fitting[0]

    def _select(self) -> Any:
        abilities, ports = abilities_of(self._gp, self.model), self._gp.PortInfoList()
        ports.load()
        self._camera.set_abilities(abilities)
        self._camera.set_port_info(ports[ports.lookup_path(self.port)])
        return abilities

    def _widget(self, name: str) -> Any:
        if (widget := self._find_widget(name)) is None:
            raise DeviceError(f"the {self.model} has no setting {name}", "Check the rig's `driver`.")
        return widget

    def _find_widget(self, name: str) -> Any:
        try:
            return self._call(self._camera.get_single_config, name)
        except DeviceError as error:
            if getattr(error.__cause__, "code", None) != _BAD_PARAMETERS:
                raise
            return None

    def _call(self, function: Callable[..., _Result], *arguments: Any) -> _Result:
        deadline_s = time.monotonic() + self._busy_timeout_s
        while True:
            try:
                return traced(function)(*arguments)
            except self._gp.GPhoto2Error as error:
                if error.code != _BUSY or time.monotonic() > deadline_s:
                    kind = DeviceError if error.code in _FATAL else PassingError
                    problem, advice = (_FATAL | _PASSING).get(error.code, ("the camera failed", _RESTART))
                    raise kind(f"{problem} (gphoto2 {error})", advice) from error
            time.sleep(0.1)
