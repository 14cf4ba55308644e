"""The scans in the data folder, and the one that the console runs. It outlives a page."""

import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from scotopic.client.scan_process import ScanProcess
from scotopic.config.data_folder import data_folder
from scotopic.config.errors import InputError, ScotopicError
from scotopic.daemon.supervisor.requests import FILE_NAME


def scan_names() -> list[str]:
    """Newest first."""
    paths = [path for path in data_folder("scans").glob("*.h5") if path.is_file() and not path.is_symlink()]
    return [path.stem for path in sorted(paths, key=lambda path: -path.stat().st_mtime)]


def scan_path(name: str) -> Path:
    if not FILE_NAME.match(name) or (path := data_folder("scans") / f"{name}.h5").is_symlink():
        raise InputError("Name: give a plain file name, such as turbidity-1")
    return path


class ScanRun:
    def __init__(self, name: str, axes: Sequence[str], options: Mapping[str, Any]) -> None:
        self.name = name
        self.progress: dict[str, Any] | None = None
        self.problem = ""
        self._process = ScanProcess(axes, {**options, "output": scan_path(name), "live-only": True})
        self._thread = threading.Thread(target=self._follow, daemon=True)
        self._thread.start()

    @property
    def running(self) -> bool:
        return self._thread.is_alive()

    def cancel(self) -> None:
        self._process.cancel()

    def _follow(self) -> None:
        try:
            said = "\n".join(self._process.follow(lambda progress: setattr(self, "progress", progress)))
        except ScotopicError as error:
            said = str(error)
        path = scan_path(self.name)
        self.problem = said.replace(str(path), path.name).replace("--resume", "Resume")
