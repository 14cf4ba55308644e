"""One scan, from the check of its grid to its last point."""

import json
import math
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from scotopic.client import Client
from scotopic.client.connection import DEFAULT_PORT
from scotopic.client.recording import Recording
from scotopic.config.errors import InputError, ScotopicError
from scotopic.config.frames import Meta, Output
from scotopic.config.goal import Goal
from scotopic.config.overrides import with_changes
from scotopic.config.rig import Rig
from scotopic.config.rig_parser import check_rig, parse_rig
from scotopic.daemon.calibration.calibrated_rig import calibrated_rig
from scotopic.daemon.processes.background import background_daemon
from scotopic.daemon.processes.endings import on_signals
from scotopic.daemon.recording import recorded_rig
from scotopic.daemon.reprocess.offline_pipeline import finished_cycles
from scotopic.daemon.scans.grid import Grid
from scotopic.daemon.scans.scan_file import ScanFile, scan_file
from scotopic.daemon.scans.sources import BenchPoints, RecordedPoints, ScanStoppedError, leased_bench
from scotopic.daemon.storage.laser_latch import LATCHED
from scotopic.daemon.supervisor.settings_in_force import SettingsInForce

Measure = Callable[[Mapping[str, Any]], Mapping[str, Output]]


@dataclass(frozen=True)
class Job:
    """Each way to run it returns the frames that were lost."""

    grid: Grid
    output: Path
    cycles: int | None
    duration_s: float | None
    until: str | None
    settle_s: float
    arm: bool | None
    record: bool | None
    notes: str
    resume: bool
    report: Callable[[Meta], None]
    """Takes the progress, before each point and at the end."""
    say: Callable[[str], None]
    cancel: threading.Event

    def on_own_daemon(self, source: str, changes: Mapping[str, Any], port: int | None) -> int:
        rig = calibrated_rig(source, changes, self.say)
        self._check(rig)
        with self._file_for(rig) as file:
            if file.missing():
                # `scotopic disarm` must find a real bench where it always does.
                port = port or (None if rig.simulated else DEFAULT_PORT)
                with background_daemon(source, changes, port=port) as daemon:
                    self._on_bench(Client(daemon.port), rig, file)
            return self._finish(file)

    def on_daemon(self, client: Client) -> int:
        rig = parse_rig(client.rig())
        self._check(rig)
        with self._file_for(rig) as file:
            if file.missing():
                self._on_bench(client, rig, file)
            return self._finish(file)

    def on_recording(self, recording: Recording, changes: Mapping[str, Any], *, live_only: bool) -> int:
        """With `live_only` the grid may name no file and no code, as in a control request."""
        if self.duration_s or self.until or self.settle_s or self.arm or self.record:
            raise InputError(
                "a scan of a recording takes no --duration, --until, --settle, --arm or --record"
            )

        def check(point: Mapping[str, Any]) -> None:
            with recorded_rig(recording, {**changes, **point}) as rig:
                check_rig(rig.at(recording.start, pipelines))

        with recorded_rig(recording, changes) as recorded:
            document, keys = recorded.document_at(recording.start), self.grid.full_keys
            if others := [key for key in keys(document) if not key.startswith("pipelines.")]:
                raise InputError(f"{others[0]}: only a recorded pipeline's settings can change afterwards")
            if live_only:
                self.grid.check(SettingsInForce(recorded.at(recording.start)).checked)
        pipelines = list(dict.fromkeys(key.split(".")[1] for key in keys(document)))
        self.grid.check(check)
        points = RecordedPoints(recording, pipelines, finished_cycles(recording)[: self.cycles])
        plan = {"recording": recording.start["session"], "cycles": self.cycles}
        with self._file(document, plan, {"recording": recording.path.name}) as file:
            with self._stoppable(file):
                self._fill(file, lambda point: points({**changes, **point}))
            return self._finish(file)

    def _check(self, rig: Rig) -> None:
        def check(point: Mapping[str, Any]) -> None:
            settings.checked(point)
            if goal:
                goal.on(settings.wanted(point))

        if not rig.pipelines:
            raise InputError(f"{rig.name} has no pipeline, so a scan would keep nothing; add one")
        if self.until and not (self.duration_s or self.cycles):
            raise InputError("a point may never meet its goal; give --duration or --frames as its limit")
        settings, goal = SettingsInForce(rig), Goal.parse(self.until) if self.until else None
        self.grid.check(check)

    def _start(self, rig: Rig) -> dict[str, Any]:
        cycles = self.cycles or (None if self.duration_s else 1)
        arm = rig.simulated if self.arm is None else self.arm
        return {"cycles": cycles, "duration_s": self.duration_s, "until": self.until, "arm": arm}

    def _file_for(self, rig: Rig) -> AbstractContextManager[ScanFile]:
        return self._file(rig.to_document(), self._start(rig) | {"settle_s": self.settle_s}, {})

    def _file(self, rig: Meta, plan: Meta, about: Meta) -> AbstractContextManager[ScanFile]:
        """The scanned settings, and those of the daemon itself, may differ when a scan is resumed."""
        unscanned = with_changes(rig, dict.fromkeys([*self.grid.full_keys(rig), "daemon", "recording"]))
        plan = {"grid": list(self.grid.axes.items()), **plan, "rig": unscanned}
        about = {"notes": self.notes, "rig": json.dumps(rig), **about}
        return scan_file(self.output, self.grid, plan, about, resume=self.resume)

    def _on_bench(self, client: Client, rig: Rig, file: ScanFile) -> None:
        start = self._start(rig)
        with self._stoppable(file), leased_bench(client) as bench:
            status = bench.status()
            if status["replay"]:
                raise InputError("this daemon replays a recording; scan that with --recording")
            if parse_rig(bench.rig()) != parse_rig(rig.to_document()):
                raise InputError("the settings changed while the grid was checked; try again")
            if status["laser_off"] and start["arm"]:
                raise InputError(LATCHED)
            if not start["arm"] and any(device["kind"] == "laser" for device in status["devices"].values()):
                self.say("warning: the laser stays locked, because this scan is not armed; use --arm to emit")
            file.note(devices=json.dumps({name: one["identity"] for name, one in status["devices"].items()}))
            start |= {"record": self.record, "notes": self.notes or f"scan {self.output.name}"}
            self._fill(file, BenchPoints(bench, start, self.settle_s, self.cancel))

    def _fill(self, file: ScanFile, measure: Measure) -> None:
        places, total, began_s = file.missing(), math.prod(self.grid.shape), time.monotonic()
        for count, place in enumerate(places):
            if self.cancel.is_set():
                raise ScanStoppedError("it was interrupted")
            left, label = len(places) - count, self.grid.label(place)
            left_s = round((time.monotonic() - began_s) / count * left, 1) if count else None
            self.report({"done": total - left, "total": total, "left_s": left_s, "point": label})
            try:
                values = measure(self.grid.at(place))
            except ScanStoppedError:
                raise
            except ScotopicError as error:
                raise ScotopicError(f"at {label}: {error}") from error
            file.add(place, values)

    @contextmanager
    def _stoppable(self, file: ScanFile) -> Iterator[None]:
        """Ctrl-C waits for a moment at which the draft is whole. Any early end says what was kept."""
        try:
            with on_signals(self.cancel.set):
                yield
        except ScotopicError as error:
            total = math.prod(self.grid.shape)
            kept = f"; {self.output} has them, and --resume goes on" * (
                (done := total - len(file.missing())) > 0
            )
            raise ScotopicError(
                f"{str(error).rstrip('.')}. The scan has {done} of {total} points{kept}"
            ) from None

    def _finish(self, file: ScanFile) -> int:
        file.save()
        total = math.prod(self.grid.shape)
        self.report({"done": total, "total": total, "left_s": 0.0, "point": ""})
        return file.lost_frames()
