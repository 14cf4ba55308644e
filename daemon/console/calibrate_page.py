"""Lists the bench's calibrations, runs one, and shows what it found before anything is saved."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from nicegui import run, ui

from scotopic.config.errors import ScotopicError
from scotopic.daemon.calibration import Calibrator, Procedure, Revision
from scotopic.daemon.console.calibration_run import CalibrationRun
from scotopic.daemon.console.calibration_view import CalibrationView
from scotopic.daemon.console.console import Console
from scotopic.daemon.console.figure_stream import figure_area
from scotopic.daemon.console.link import POLL_S
from scotopic.daemon.console.setting_field import SettingField
from scotopic.daemon.console.widgets import CONSENT, Tone, box, button, say, set_tone, showing_refusals
from scotopic.daemon.console.wording import date_text


def calibrate_page(console: Console) -> None:
    ui.timer(POLL_S, _CalibratePage(console).refresh)


class _CalibratePage:
    def __init__(self, console: Console) -> None:
        self._console, self._link = console, console.link
        self._procedures: Mapping[str, Procedure[Any]] = {}
        self._entries: dict[str, ui.element] = {}
        self._chosen = next((run.name for run in reversed(console.calibrations.values())), "")
        self._parameters: dict[str, dict[str, Any]] = {}
        """By procedure, as it was last measured from this page."""
        self._standings: dict[str, tuple[ui.label, str, Tone]] = {}
        self._listed: object = None
        self._shown: object = None
        self._progress: ui.linear_progress | None = None
        self._view: CalibrationView | None = None
        with box("calibrate"):
            self._list = box("cards")
            self._detail = box("detail")

    async def refresh(self) -> None:
        snapshot = self._link.snapshot
        if snapshot and (status := self._link.status):
            saved = [run for run in self._console.calibrations.values() if run.report]
            listed = snapshot.daemon_id, status["settings_revision"], status["state"] == "starting", saved
            # Whether a calibration fits depends on the settings, which a measurement changes for a while.
            if listed != self._listed and not (status["lease"] and self._listed):
                self._listed = (listed,) if status["lease"] else listed
                with showing_refusals():
                    await self._build_list()
        self._show_detail()

    async def _build_list(self) -> None:
        def read() -> tuple[Mapping[str, Procedure[Any]], dict[str, Revision]]:
            calibrator = Calibrator(self._link.client)
            return calibrator.procedures, calibrator.revisions()

        if not (found := await run.io_bound(read)) or self._list.is_deleted:
            return
        self._procedures, revisions = found
        self._entries = {}
        with self._list.clear():
            if not self._procedures:
                ui.label("This bench has no calibrations.")
            for name, procedure in self._procedures.items():
                with ui.element("button").classes("card procedure") as self._entries[name]:
                    ui.label(procedure.title).classes("title")
                    self._standings[name] = ui.label(), *_standing(procedure, revisions)
                self._entries[name].on("click", partial(self._choose, name))
        if self._chosen not in self._procedures:
            self._choose(next(iter(self._procedures), ""))

    def _choose(self, name: str) -> None:
        self._chosen = name
        self._show_detail()

    def _show_detail(self) -> None:
        for name, entry in self._entries.items():
            set_tone(entry, "good" if name == self._chosen else "plain")
            label, standing, tone = self._standings[name]
            if (last := self._console.calibration(name)) and last.is_unsaved:
                standing, tone = "measured, not saved", "warn"
            say(label, f"{name}: {standing}", tone)
        procedure = self._procedures.get(self._chosen)
        current = self._console.calibration(procedure.name) if procedure else None
        shown = procedure and procedure.name, current, current and (current.measuring, bool(current.report))
        if procedure and shown != self._shown:
            self._shown, self._progress, self._view = shown, None, None
            with self._detail.clear():
                ui.label(procedure.title).classes("title")
                if current and current.measuring:
                    self._progress = ui.linear_progress(0, size="18px", show_value=False).props("rounded")
                    button("Cancel", current.cancel, "large")
                elif current and current.findings:
                    self._build_findings(current)
                else:
                    self._build_form(procedure, current.problem if current else "")
        if current and self._progress:
            self._progress.set_value(round(current.progress, 2))

    def _build_form(self, procedure: Procedure[Any], problem: str) -> None:
        async def change(name: str, value: Any) -> str:
            """A refused value stays in its field and among the parameters, where Measure meets it."""
            entered[name] = value
            try:
                instructions.set_text(procedure.instructions(entered))
            except ScotopicError as error:
                say(refusal, str(error), "bad")
            else:
                say(refusal, "")
            return ""

        async def measure() -> None:
            """A coroutine, so that it waits its turn behind a change that arrived just before the click."""
            with showing_refusals():
                procedure.parse(entered)
                self._console.start_calibration(procedure.name, entered, arm=bool(consent.value))
                self._parameters[procedure.name] = dict(entered)
                self._show_detail()

        entered = dict(self._parameters.get(procedure.name, {}))
        assert self._link.snapshot
        simulated = self._link.snapshot.rig.simulated
        instructions = ui.label(procedure.instructions(entered)).classes("instructions")
        ui.label("The simulated bench sets itself up.").classes("hint").set_visibility(simulated)
        values = procedure.parse(entered).model_dump(mode="json")
        with box("parameters"):
            for name, schema in procedure.parameters.model_json_schema()["properties"].items():
                SettingField(name, schema, partial(change, name)).show(values[name])
        needs_consent = procedure.needs_emission and not simulated
        consent = ui.checkbox(CONSENT)
        consent.classes("consent").set_visibility(needs_consent)
        start = button("Measure", measure, "start large").set_enabled(not needs_consent)
        consent.on_value_change(lambda event: start.set_enabled(bool(event.value)))
        refusal = ui.label().classes("instructions")
        say(refusal, problem, "bad")

    def _build_findings(self, current: CalibrationRun) -> None:
        async def save() -> None:
            with showing_refusals():
                await self._link.command(current.save)

        def leave() -> None:
            self._console.forget_calibration(current)
            self._show_detail()

        assert current.findings
        report = current.report
        ui.label("\n".join((report or current.findings).lines)).classes("lines")
        self._view = CalibrationView(self._link, current, current.findings)
        if current.labels is not None and not report:
            with box("toolbar"):
                self._view.build_controls()
        if current.findings.pictures:
            figure_area(self._view)
        with box("toolbar"):
            if not report:
                button("Save", save, "start large")
            button("Done" if report else "Discard", leave, "large")
            say(
                ui.label(),
                *(("Saved.", "good") if report else ("Nothing is in force until it is saved.", "plain")),
            )


def _standing(procedure: Procedure[Any], revisions: Mapping[str, Revision]) -> tuple[str, Tone]:
    stored = [revisions[name] for name in procedure.stores if name in revisions]
    if not stored:
        return "not calibrated", "plain"
    if misfit := next((revision.misfit for revision in stored if revision.misfit), ""):
        return f"not applied: {misfit}", "warn"
    newest = max(stored, key=lambda revision: revision.time_s)
    return f"revision {newest.number}, {date_text(newest.time_s)}", "good"
