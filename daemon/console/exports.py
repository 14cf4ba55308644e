"""Exports that wait in the data folder until the browser has fetched them."""

import asyncio
import secrets
import shutil
from pathlib import Path
from zipfile import ZipFile

from fastapi import HTTPException
from fastapi.responses import FileResponse
from starlette.background import BackgroundTask

from scotopic.config.data_folder import data_folder
from scotopic.config.errors import ScotopicError
from scotopic.daemon.console.child_command import ChildCommand
from scotopic.daemon.console.recordings import PastSession, recording_path

_WITH_RAW = "Results and raw frames (.h5, large)"
_CALIBRATED = "Calibrated data, as methods get it (.h5)"
_OF_FRAMES: dict[str, list[str]] = {_WITH_RAW: [], _CALIBRATED: ["--calibrated"]}
_FORMATS = {
    "Results as NeXus (.h5)": ".h5",
    "Results as NumPy (.npz)": ".npz",
    "Results as TIFF (.tiff)": ".tiff",
    "Results for MATLAB (.mat)": ".mat",
    "Results as tables (.csv)": ".csv",
    "Film of the results (.mp4)": ".mp4",
    "Animation of the results (.gif)": ".gif",
    "Last picture (.png)": ".png",
    "Last point cloud (.ply)": ".ply",
}


def formats_for(session: PastSession) -> list[str]:
    """Only what this recording can give."""
    of_results = [choice for choice, suffix in _FORMATS.items() if suffix in session.result_suffixes]
    return of_results + list(_OF_FRAMES) * session.has_frames


class Exports:
    def __init__(self, daemon_port: int) -> None:
        self._folder = data_folder("exports") / f"console-{daemon_port}"
        self._command: ChildCommand | None = None
        self._waiting: dict[str, Path] = {}
        self.close()  # A console that was killed may have left files.

    async def make(self, name: str, choice: str) -> tuple[str, list[str]]:
        """Export a recording as `formats_for` offers. Returns where to fetch it, and any warnings."""
        if self._command and self._command.running:
            raise ScotopicError("another export is being made; try again when it is done")
        source, ticket = recording_path(name), secrets.token_hex(16)
        suffix, arguments = _FORMATS.get(choice, ".h5"), _OF_FRAMES.get(choice, ["--topic=result/"])
        path = self._folder / ticket / source.with_suffix(suffix).name
        path.parent.mkdir(parents=True)
        command = self._command = ChildCommand("export", str(source), f"--output={path}", *arguments)
        while command.running:
            await asyncio.sleep(0.1)
        if command.process.returncode:
            shutil.rmtree(path.parent, ignore_errors=True)
            raise ScotopicError(command.last_words().replace(str(path), path.name))
        self._waiting[ticket] = await asyncio.to_thread(_as_one_file, path)
        return f"/downloads/{ticket}", [line for line in command.lines() if line.startswith("warning: ")]

    async def download(self, ticket: str) -> FileResponse:
        if (path := self._waiting.pop(ticket, None)) is None:
            raise HTTPException(404, "This export has been fetched already; make it again.")
        cleanup = BackgroundTask(shutil.rmtree, path.parent, ignore_errors=True)
        return FileResponse(path, filename=path.name, background=cleanup)

    def close(self) -> None:
        if self._command:
            self._command.process.kill()
            self._command.process.wait()
        shutil.rmtree(self._folder, ignore_errors=True)


def _as_one_file(path: Path) -> Path:
    """Some formats write a file for each output, beside `path`."""
    files = sorted(path.parent.iterdir())
    if len(files) == 1:
        return path
    with ZipFile(path.with_suffix(".zip"), "x") as archive:
        for file in files:
            archive.write(file, file.name)
    return path.with_suffix(".zip")
