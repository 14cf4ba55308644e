"""Checks of this machine that touch no device: packages, the data folder and the rig's files."""

import platform
import shutil
import sys
import tempfile
from collections.abc import Iterator
from importlib.metadata import PackageNotFoundError, requires, version

from packaging.requirements import Requirement

from scotopic.config.data_folder import data_folder
from scotopic.config.plugins import installed_entry_points
from scotopic.config.rig import RecordingSettings, Rig
from scotopic.daemon.doctor.finding import Finding


def system_line() -> str:
    """A vendor's library must have Python's bitness."""
    python = f"Python {platform.python_version()} ({sys.maxsize.bit_length() + 1}-bit)"
    return f"Scotopic {version('scotopic')}, {python}, {platform.platform()}"


def package_versions() -> Iterator[tuple[Requirement, str | None]]:
    """Scotopic, its plug-ins and what they require here, each with the version that is installed."""
    owners = sorted({point.dist.name for point in installed_entry_points() if point.dist})
    for text in dict.fromkeys([*owners, *(text for owner in owners for text in requires(owner) or [])]):
        requirement = Requirement(text)
        if not requirement.marker or requirement.marker.evaluate({"extra": ""}):
            try:
                yield requirement, version(requirement.name)
            except PackageNotFoundError:
                yield requirement, None


def check_packages() -> list[Finding]:
    problems = [
        Finding(
            "problem",
            requirement.name,
            f"version {installed} does not fit" if installed else "is not installed",
            f'Run `pip install "{requirement.name}{requirement.specifier}"`.',
        )
        for requirement, installed in package_versions()
        if not installed or not requirement.specifier.contains(installed, prereleases=True)
    ]
    return problems or [Finding("ok", "packages", "all that are required are installed")]


def check_data_folder(recording: RecordingSettings) -> Finding:
    elsewhere = "set SCOTOPIC_HOME to another folder."
    try:
        folder = data_folder("")
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        return Finding("problem", "data folder", f"cannot be written ({error})", f"Fix that, or {elsewhere}")
    free_gb = shutil.disk_usage(folder).free / 1e9
    text = f"{folder} has {free_gb:,.1f} GB free"
    if free_gb <= recording.reserve_gb:
        text += f", within recording.reserve_gb ({recording.reserve_gb:g})"
        return Finding("problem", "data folder", text, f"Make room, or {elsewhere}")
    return Finding("ok", "data folder", text)


def check_rig_files(rig: Rig) -> list[Finding]:
    return [
        Finding("problem", key, f"there is no file {path}", "Correct the path in the rig file.")
        for key, path in rig.files().items()
        if not path.is_file()
    ]
