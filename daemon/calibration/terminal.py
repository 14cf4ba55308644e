"""Takes an operator through calibrations at a terminal."""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from scotopic.client import Client
from scotopic.client.connection import DEFAULT_PORT
from scotopic.config.errors import InputError, ScotopicError
from scotopic.config.frames import Output
from scotopic.daemon.calibration.calibrated_rig import calibrated_rig
from scotopic.daemon.calibration.calibrator import (
    Calibrator,
    Revision,
    choose,
    procedures_of,
    revisions_of,
)
from scotopic.daemon.calibration.found_settings import settings_name
from scotopic.daemon.calibration.procedure import Procedure
from scotopic.daemon.cli.progress import progress_bar
from scotopic.daemon.exports import check_output_path, write_outputs
from scotopic.daemon.processes.background import background_daemon

_ALL = "all"


@dataclass(frozen=True)
class _Step:
    procedure: Procedure[Any]
    parameters: Mapping[str, Any]
    labels: NDArray[Any] | None


@dataclass(frozen=True)
class Job:
    names: Sequence[str]
    parameters: Mapping[str, Any]
    labels: Path | None
    arm: bool
    is_set_up: bool
    output: Path | None

    def run(self, rig_name: str | None, changes: Mapping[str, Any], port: int | None) -> None:
        if rig_name is None:
            if changes:
                raise InputError("--set goes with --rig; change a running daemon with `scotopic set`")
            calibrator = Calibrator(Client(port or DEFAULT_PORT))
            if self.names:
                self._calibrate(calibrator, self._plan(calibrator.procedures, calibrator.simulated))
            else:
                print("\n".join(_listing(calibrator.procedures, calibrator.revisions())))
            return
        rig = calibrated_rig(rig_name, changes, print)
        if not self.names:
            print("\n".join(_listing(procedures_of(rig), revisions_of(rig.to_document()))))
            return
        steps = self._plan(procedures_of(rig), rig.simulated)
        # `scotopic disarm` must find a real bench where it always does.
        with background_daemon(
            rig_name, changes, port=port or (None if rig.simulated else DEFAULT_PORT)
        ) as daemon:
            self._calibrate(Calibrator(daemon.client), steps)

    def _plan(self, procedures: Mapping[str, Procedure[Any]], simulated: bool) -> list[_Step]:
        """Every mistake in the command is found before the operator sets anything up."""
        names = [each for name in self.names for each in (procedures if name == _ALL else [name])]
        chosen = [choose(procedures, name, may_emit=self.arm or simulated) for name in names]
        if self.labels and not any(procedure.takes_labels for procedure in chosen):
            raise InputError(f"--labels does not apply to {', '.join(names)}; leave it out")
        for key in self.parameters:
            if not any(_field_of(procedure, key) for procedure in chosen):
                known = sorted({field for procedure in chosen for field in procedure.parameters.model_fields})
                raise InputError(
                    f"{key:.60} is no parameter of {', '.join(names)}; there are {', '.join(known)}"
                )
        if self.output:
            check_output_path(self.output, *filter(None, [self.labels]))
        return [self._step(procedure) for procedure in chosen]

    def _step(self, procedure: Procedure[Any]) -> _Step:
        # A key with a calibration's name in front wins over a plain one.
        keys = sorted(self.parameters, key=lambda key: "." in key)
        values = {field: self.parameters[key] for key in keys if (field := _field_of(procedure, key))}
        procedure.parse(values)
        labels = procedure.read_labels(self.labels) if self.labels and procedure.read_labels else None
        return _Step(procedure, values, labels)

    def _calibrate(self, calibrator: Calibrator, steps: Sequence[_Step]) -> None:
        pictures: dict[str, Output] = {}
        confirmed = ""
        for step in steps:
            name, instructions = step.procedure.name, step.procedure.instructions(step.parameters)
            calibrator.check_ready(name, arm=self.arm)
            print(f"{name}: {step.procedure.title}", flush=True)
            if not calibrator.simulated and instructions != confirmed:
                self._await_setup(step.procedure, confirmed := instructions)
            with progress_bar(name) as progress:
                findings = calibrator.measure(name, step.parameters, arm=self.arm, progress=progress)
            report = calibrator.save(findings, step.labels)
            print("\n".join(f"  {line}" for line in report.lines), flush=True)
            pictures |= report.pictures
        if self.output:
            write_outputs(self.output, pictures)

    def _await_setup(self, procedure: Procedure[Any], instructions: str) -> None:
        print(f"  {instructions}" + " THE LASER WILL EMIT." * procedure.needs_emission, flush=True)
        if not self.is_set_up:
            try:
                input("  Press Enter when ready. ")
            except EOFError:
                raise ScotopicError(
                    "nobody confirmed the set-up; run this at a terminal, or add --yes"
                ) from None


def _field_of(procedure: Procedure[Any], key: str) -> str | None:
    field = key.removeprefix(f"{procedure.name}.")
    return field if field in procedure.parameters.model_fields else None


def _listing(procedures: Mapping[str, Procedure[Any]], revisions: Mapping[str, Revision]) -> Iterator[str]:
    if not procedures:
        yield "this bench has no calibrations"
    for procedure in procedures.values():
        yield f"{procedure.name}: {procedure.title}" + " (the laser emits)" * procedure.needs_emission
        for field, about in procedure.parameters.model_fields.items():
            yield f"  -p {field}={about.default}  {about.description}"
        # A procedure need not find settings on every rig.
        for name in (
            one for one in procedure.stores if one in revisions or one != settings_name(procedure.name)
        ):
            yield f"  {name}: {_state(name, revisions[name]) if name in revisions else 'not calibrated'}"


def _state(name: str, revision: Revision) -> str:
    made = f"revision {revision.number} of {time.strftime('%Y-%m-%d %H:%M', time.localtime(revision.time_s))}"
    # Found settings stay as they are when what they were found for changes.
    verdict = "NO LONGER FITS" if name.endswith(settings_name("")) else "is NOT APPLIED"
    return f"{made} {verdict}: {revision.misfit}" if revision.misfit else f"{made} is in force"
