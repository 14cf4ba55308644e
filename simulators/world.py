"""The state of a simulated bench. It lives in a folder, so like real hardware it outlives any process."""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np
from filelock import BaseFileLock, FileLock
from numpy.typing import DTypeLike, NDArray

from scotopic.config.rig import Rig
from scotopic.config.rig_parser import parse_rig


class World:
    """Shared memory, notes, injected faults and exclusive claims, for every process that opens `folder`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._rig_revision = self.array("rig-revision", np.int64, (1,))
        self._rig: tuple[int, Rig] | None = None

    @property
    def rig(self) -> Rig:
        """The current rig. It is cheap to read, and stays the same object until a setting changes."""
        revision = int(self._rig_revision[0])
        if self._rig is None or self._rig[0] != revision:
            self._rig = revision, parse_rig(self.get(f"rig-{revision}"))
        return self._rig[1]

    def set_rig(self, rig: Rig) -> None:
        # A new file each time: Windows cannot replace one that another process is reading.
        self.put(f"rig-{self._rig_revision[0] + 1}", rig.to_document())
        self._rig_revision[0] += 1

    def array(self, name: str, dtype: DTypeLike, shape: tuple[int, ...] = ()) -> NDArray[Any]:
        """A shared array, zero at first. With a structured dtype and no shape it serves as a record."""
        path = self.folder / f"{name}.bin"
        size_bytes = np.dtype(dtype).itemsize * int(np.prod(shape))
        with path.open("ab") as file:
            if file.tell() < size_bytes:
                file.truncate(size_bytes)
        return np.asarray(np.memmap(path, dtype, "r+", shape=shape or (1,))).reshape(shape)

    def put(self, name: str, value: Any) -> None:
        """Leave a JSON note, such as a server's address, before its readers start."""
        (self.folder / f"{name}.json").write_text(json.dumps(value), encoding="utf-8")

    def get(self, name: str) -> Any:
        return json.loads((self.folder / f"{name}.json").read_bytes())

    def claim(self, device: str) -> BaseFileLock:
        """The lock behind an exclusive open. The system frees it when its holder dies."""
        return FileLock(self.folder / f"{device}.lock", timeout=0, thread_local=False)

    def inject(self, device: str, fault: str) -> None:
        """Make a device misbehave until `repair`. Each emulator lists its `faults`."""
        (self.folder / f"{device}.{fault}.fault").touch()

    def repair(self) -> None:
        for path in self.folder.glob("*.fault"):
            path.unlink(missing_ok=True)

    def has_fault(self, device: str, fault: str) -> bool:
        # Emulators ask thousands of times a second, and pathlib costs more than the system call.
        return os.access(f"{self.folder}/{device}.{fault}.fault", os.F_OK)
