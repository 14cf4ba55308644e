"""LASER OFF, kept as a file for each laser so that it outlasts the daemon."""

from collections.abc import Iterable
from pathlib import Path
from urllib.parse import quote

from scotopic.config.data_folder import data_folder
from scotopic.config.rig import Rig

LATCHED = "LASER OFF is latched, so nothing emits; once the beam path is safe, run `scotopic release`"


class LaserLatch:
    def __init__(self, rig: Rig, lasers: Iterable[str], emulators: Path | None = None) -> None:
        # Emulators that a daemon powers by itself go with it, and their latch too.
        folder = emulators or (None if rig.simulated else data_folder("safety"))
        # By driver alone, since two rig files can name one laser in different ways.
        names = [f"{quote(rig.devices[laser].driver, safe='')}.off" for laser in lasers]
        self._files = [folder / name for name in names] if folder else []
        self._is_set_here = False

    @property
    def is_set(self) -> bool:
        return self._is_set_here or any(file.exists() for file in self._files)

    def set(self) -> None:
        """It holds in this process even if the files cannot be written."""
        self._is_set_here = True
        for file in self._files:
            file.touch()
        self._is_set_here = not self._files

    def release(self) -> None:
        for file in self._files:
            file.unlink(missing_ok=True)
        self._is_set_here = False
