"""Lists, runs and saves the calibrations of one daemon's bench."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from scotopic.client import Client, LeaseLostError
from scotopic.config.errors import InputError, ScotopicError
from scotopic.config.frames import Meta, Output
from scotopic.config.overrides import look_up
from scotopic.config.plugins import load_plugin, plugin_names
from scotopic.config.rig import Rig
from scotopic.config.rig_parser import parse_rig
from scotopic.daemon.calibration.bench import Bench, CancelledError, Progress, apply, describe
from scotopic.daemon.calibration.conditions import misfit
from scotopic.daemon.calibration.found_settings import (
    noting_rig_file,
    settings_entry,
    settings_name,
    stored_settings,
)
from scotopic.daemon.calibration.procedure import Findings, Procedure
from scotopic.daemon.storage.calibrations import CalibrationStore, read_calibration
from scotopic.daemon.storage.laser_latch import LATCHED

_MAX_CLASSES = 256


@dataclass(frozen=True)
class Revision:
    """The newest file of one stored calibration."""

    number: int
    time_s: float
    misfit: str
    """Why it does not fit the bench as it is now. Empty if it does."""


@dataclass(frozen=True)
class Report:
    lines: Sequence[str]
    pictures: Mapping[str, Output]
    """As in `Findings`."""


def every_procedure(bench: str) -> Sequence[Procedure[Any]]:
    return load_plugin("calibrations", bench) if bench in plugin_names("calibrations") else ()


def procedures_of(rig: Rig) -> dict[str, Procedure[Any]]:
    """Those that suit it, by name, in the order in which to run them."""
    return {procedure.name: procedure for procedure in every_procedure(rig.bench) if procedure.suits(rig)}


def choose(procedures: Mapping[str, Procedure[Any]], name: str, *, may_emit: bool) -> Procedure[Any]:
    if name not in procedures:
        raise InputError(f"no calibration is called {name!r:.60}; choose from {', '.join(procedures)}")
    if procedures[name].needs_emission and not may_emit:
        raise ScotopicError(f"{name} needs the laser to emit; make the beam path safe, then arm it (--arm)")
    return procedures[name]


def revisions_of(bench: Meta) -> dict[str, Revision]:
    """By stored name, for a bench as `describe_bench` gives it, or for a rig's document alone."""
    store = CalibrationStore(bench["name"], simulated=bench["simulated"])
    revisions, settings = {}, stored_settings(store)
    for name, (number, path) in store.newest().items():
        try:
            entry = settings.get(name) or read_calibration(path)
            revisions[name] = Revision(number, entry.meta["calibrated_time_s"], misfit(entry, bench))
        except ScotopicError as damage:
            revisions[name] = Revision(number, path.stat().st_mtime, str(damage))
    return revisions


class Calibrator:
    """Every call blocks, so a user interface runs them in a thread."""

    def __init__(self, client: Client) -> None:
        self._client = client
        status = client.status()
        self.simulated: bool = status["simulated"]
        self.procedures = procedures_of(parse_rig(client.rig()))
        self._store = CalibrationStore(status["rig"], simulated=self.simulated)
        if self._store.folder.parent.resolve() != (theirs := Path(status["calibration_folder"])).resolve():
            raise ScotopicError(
                f"the daemon reads its calibrations from {theirs}; calibrate on its machine, "
                f"with SCOTOPIC_HOME={theirs.parent}"
            )

    def revisions(self) -> dict[str, Revision]:
        """By the names in each procedure's `stores`."""
        return revisions_of(describe(self._client))

    def check_ready(self, name: str, *, arm: bool) -> None:
        """Raise now what `measure` would raise before it touches the bench."""
        choose(self.procedures, name, may_emit=arm or self.simulated)
        status = self._client.status()
        if status["replay"]:
            raise ScotopicError("this daemon replays a recording; calibrate one that runs the bench")
        if status["laser_off"] and self.procedures[name].needs_emission:
            raise ScotopicError(f"{name} needs the laser, and {LATCHED}")
        if status["session"]:
            raise ScotopicError("a session is running; stop it before calibrating")

    def measure(
        self,
        name: str,
        parameters: Mapping[str, Any] | None = None,
        *,
        arm: bool = False,
        progress: Progress = lambda _: None,
        cancel: threading.Event | None = None,
    ) -> Findings:
        """Run one procedure and save nothing. Setting `cancel` makes it raise `CancelledError`."""
        self.check_ready(name, arm=arm)
        procedure = self.procedures[name]
        values = procedure.parse(parameters)
        emit = procedure.needs_emission
        try:
            with self._client.lease(f"calibration {name}") as holder:
                bench = Bench(holder, self._store, emit=emit, progress=progress, cancel=cancel)
                findings = procedure.measure(bench, values)
        except LeaseLostError as lost:
            raise CancelledError from lost
        if not findings.settings:
            return findings
        entry = settings_entry(findings.settings, findings.calibrations.values())
        return replace(findings, calibrations={**findings.calibrations, settings_name(name): entry})

    def save(self, findings: Findings, labels: ArrayLike | None = None) -> Report:
        """Put findings in force from the next session on. `labels` replace the proposed ones."""
        lines, calibrations, pictures = [*findings.lines], {**findings.calibrations}, {**findings.pictures}
        if labels is not None:
            if findings.labels is None:
                raise InputError("this calibration takes no labels")
            painted = _painted(calibrations[findings.labels], labels)
            calibrations[findings.labels] = pictures[findings.labels] = painted
            lines.append(f"used painted labels with {len(np.unique(painted.data))} classes")
        rig = self._client.rig()
        changes = {key: value for key, value in findings.settings.items() if look_up(rig, key) != value}
        if changes:
            apply(self._client, changes)
            lines += [f"set {key} = {value}, from {look_up(rig, key)}" for key, value in changes.items()]
        for name, entry in calibrations.items():
            lines.append(f"saved {self._store.save(name, noting_rig_file(entry, self._store))}")
        return Report(lines, pictures)


def _painted(proposed: Output, labels: ArrayLike) -> Output:
    painted = np.asarray(labels)
    if painted.shape != proposed.data.shape:
        raise InputError(f"the labels are {painted.shape} pixels; paint them at {proposed.data.shape}")
    if not np.isin(painted, np.arange(_MAX_CLASSES)).all():
        raise InputError(f"labels must be whole numbers from 0 to {_MAX_CLASSES - 1}")
    if len(np.unique(painted)) < 2:
        raise InputError("the labels have one class; paint at least one object and its background")
    return replace(proposed, data=painted.astype(np.uint8), meta={**proposed.meta, "source": "painted"})
