"""Micro-Manager's hardware configuration files, and the part of one that a single device needs."""

from collections.abc import Iterable
from pathlib import Path

from scotopic.config.errors import RigError

_MAX_BYTES = 4 << 20
_CORE_LINES = (["Property", "Core", "Initialize"], ["Property", "Core", "TimeoutMs"])
_DEVICE_COMMANDS = ("Device", "Property", "Parent", "Delay", "Label", "FocusDirection")
_STARTUP = ["ConfigGroup", "System", "Startup"]


class DevicePart:
    """Some devices, with their hubs and whatever their properties name, such as a serial port.

    Loading a whole file would open every port, and switch on shutters and lamps that nobody guards. A stage
    also lives in another process than the camera, and a port opens only once.
    """

    def __init__(self, path: Path, labels: Iterable[str]) -> None:
        lines = _read_lines(path)
        present = [line[1] for line in lines if line[0] == "Device"]
        self._needed = set(labels)
        if absent := self._needed.difference(present):
            raise RigError(f"{path} has no device {min(absent)!r}, but only {', '.join(present) or 'none'}")
        while True:
            self._lines = [line for line in lines if self._is_needed(line)]
            named = {line[-1] for line in self._lines if line[0] in ("Property", "Parent", "ConfigGroup")}
            if not (further := named.intersection(present) - self._needed):
                break
            self._needed |= further

    @property
    def ports(self) -> set[str]:
        return {
            line[-1] for line in self._lines if line[0] == "Property" and line[2] == "Port"
        } & self._needed

    def to_bytes(self) -> bytes:
        return "".join(",".join(line) + "\n" for line in self._lines).encode(errors="surrogateescape")

    def _is_needed(self, line: list[str]) -> bool:
        if line[:3] == _STARTUP:
            return not self._needed.isdisjoint(line[3:4])
        return line[:3] in _CORE_LINES or (line[0] in _DEVICE_COMMANDS and line[1] in self._needed)


def _read_lines(path: Path) -> list[list[str]]:
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise RigError(f"{path} is too large to be a configuration file")
        # Files are in the encoding of the system that wrote them, and the core gets the same bytes.
        text = path.read_text(encoding="utf-8-sig", errors="surrogateescape")
    except OSError as error:
        raise RigError(f"{path} cannot be read ({error.strerror})") from None
    return [line.split(",") for line in text.split("\n") if line.count(",") >= 2]
