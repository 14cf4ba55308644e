"""Calibration results of a rig. Each is a numbered file, and the highest number is in force."""

import json
import os
import re
import shutil
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote
from zipfile import BadZipFile

import numpy as np

from scotopic.client.header import encode_header
from scotopic.config.data_folder import data_folder
from scotopic.config.durable import sync_file, sync_folder
from scotopic.config.errors import ScotopicError
from scotopic.config.frames import Meta, Output

CALIBRATION_FORMAT_VERSION = 1
_FILE_NAME = re.compile(r"(?P<name>\w+)\.(?P<revision>\d+)\.npz")


class Launch(NamedTuple):
    """What is known of a rig's file from its last launch. It is empty for a rig that has had none."""

    source: str
    rig: Meta
    renamed_to: str = ""
    """The rig that took these calibrations over when the file had gone."""


class CalibrationStore:
    def __init__(self, rig_name: str, *, simulated: bool) -> None:
        self.rig_name, self.simulated = rig_name, simulated
        self._prefix = "simulated-" if simulated else "real-"
        self.folder = data_folder("calibrations") / f"{self._prefix}{quote(rig_name, safe='')}"
        self._launch_file = self.folder.with_name(f"{self.folder.name}.rig.json")

    def save(self, name: str, result: Output) -> Path:
        """Add the next revision of `name`. Earlier ones stay, so deleting a file goes back one."""
        self.folder.mkdir(exist_ok=True)
        revision = self.newest().get(name, (0,))[0] + 1
        meta = {**result.meta, "revision": revision, "calibrated_time_s": time.time()}
        header = {"version": CALIBRATION_FORMAT_VERSION, "unit": result.unit, "meta": meta}
        path = self.folder / f"{name}.{revision:04}.npz"
        draft = path.with_suffix(".part")
        with draft.open("wb") as file:
            np.savez(file, data=result.data, header=np.frombuffer(encode_header(header), np.uint8))
            sync_file(file)
        draft.replace(path)
        sync_folder(self.folder)
        return path

    def load(self) -> dict[str, Output]:
        """The calibrations in force, by name."""
        return {name: read_calibration(path) for name, (_, path) in self.newest().items()}

    def newest(self) -> dict[str, tuple[int, Path]]:
        """The highest revision of each calibration, and its file."""
        matches = filter(None, (_FILE_NAME.fullmatch(path.name) for path in self.folder.glob("*.npz")))
        found = sorted((match["name"], int(match["revision"]), match.string) for match in matches)
        return {name: (revision, self.folder / file_name) for name, revision, file_name in found}

    def last_launch(self) -> Launch:
        with suppress(OSError, ValueError, TypeError):
            return Launch(**json.loads(self._launch_file.read_bytes()))
        return Launch("", {})

    def note_launch(self, launch: Launch) -> None:
        if launch != self.last_launch():
            self._launch_file.write_bytes(encode_header(launch._asdict()))

    def others(self) -> list["CalibrationStore"]:
        """Those of other rigs that hold anything, real or simulated like this one, the last changed first."""
        folders = sorted(self.folder.parent.glob(f"{self._prefix}*/"), key=os.path.getmtime, reverse=True)
        names = (unquote(folder.name.removeprefix(self._prefix)) for folder in folders)
        stores = (CalibrationStore(name, simulated=self.simulated) for name in names)
        return [store for store in stores if store.newest()]

    def copy_from(self, other: "CalibrationStore") -> None:
        shutil.copytree(other.folder, self.folder, dirs_exist_ok=True)


def read_calibration(path: Path) -> Output:
    try:
        with np.load(path) as stored:
            header = json.loads(stored["header"].tobytes())
            if header["version"] != CALIBRATION_FORMAT_VERSION:
                raise ScotopicError(f"{path} has calibration format {header['version']}; upgrade Scotopic")
            return Output(stored["data"], header["unit"], header["meta"])
    except (ValueError, LookupError, EOFError, BadZipFile) as error:
        raise ScotopicError(f"{path} is damaged ({error}); delete it and calibrate again") from error
