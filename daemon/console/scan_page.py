"""Sets up a scan, follows it, and shows the scans in the data folder."""

from functools import partial
from itertools import starmap
from typing import Any

from nicegui import run, ui

from scotopic.client.library import Library
from scotopic.client.scan_process import axis_text
from scotopic.config.errors import InputError
from scotopic.daemon.console.console import Console
from scotopic.daemon.console.link import POLL_S
from scotopic.daemon.console.recordings import recording_path
from scotopic.daemon.console.safety import lasers
from scotopic.daemon.console.scan_run import scan_names, scan_path
from scotopic.daemon.console.scan_table import SavedScan, scan_table
from scotopic.daemon.console.session_controls import LimitFields
from scotopic.daemon.console.widgets import CONSENT, Tone, box, button, say, set_tone, showing_refusals
from scotopic.daemon.scans.grid import Grid
from scotopic.daemon.scans.progress import progress_text

_LISTED = 100
_BENCH = ""


def scan_page(console: Console) -> None:
    ui.timer(POLL_S, _ScanPage(console).refresh)


class _ScanPage:
    def __init__(self, console: Console) -> None:
        self._console = console
        self._chosen = console.scan.name if console.scan and console.scan.running else ""
        """Empty for the form."""
        self._figure = ""
        self._shown: object = None
        self._is_drawing = False
        with box("calibrate"):
            self._list = box("cards")
            with box("detail"):
                self._title = ui.label().classes("title")
                with box("scan-part") as self._form:
                    self._build_form()
                with box("scan-part") as self._running:
                    self._bar = ui.linear_progress(0, size="18px", show_value=False).props("rounded")
                    self._progress = ui.label().classes("instructions scan-progress")
                    button("Cancel", console.cancel_scan, "large")
                self._problem = ui.label().classes("lines scan-problem")
                self._saved = box("scan-part")
        self._running.set_visibility(False)

    def _build_form(self) -> None:
        sources = {_BENCH: "The bench"} | {name: name for name in sorted(Library().names(), reverse=True)}
        self._axes = ui.textarea("Settings to scan, one KEY=LIST on each line")
        self._axes.props("outlined rows=3 maxlength=20000 spellcheck=false")
        ui.label("A LIST is 1,2,5 or START:STOP:COUNT, as in scene.turbidity_ntu=0:40:5.").classes("hint")
        with box("scan-fields"):
            self._name = ui.input("Name").props("dense outlined")
            self._source = ui.select(sources, value=_BENCH, label="Measure on").props("dense outlined")
            self._limits = LimitFields("Cycles at each point", "Seconds at each point", "Each point until")
        self._consent = ui.checkbox(CONSENT).classes("consent")
        self._start = button("Run scan", self._run_new, "start large")

    async def _run_new(self) -> None:
        with showing_refusals():
            name, axes = self._name.value.strip(), self._axes.value.strip().splitlines()
            if scan_path(name).exists():
                raise InputError(f"Name: there is a scan called {name} already; choose another")
            self._run(name, list(filter(str.strip, axes)), self._source.value, self._limits.read())
        await self.refresh()

    def _run(self, name: str, axes: list[str], recording: str, plan: dict[str, Any], **more: Any) -> None:
        Grid.parse(axes)
        options = {"frames": plan["cycles"], "duration": plan.get("duration_s"), "until": plan.get("until")}
        if recording:
            options["recording"] = recording_path(recording)
        else:
            # Consent is for one scan.
            options |= {"port": self._console.link.client.daemon.port, "arm": self._consent.value or None}
            self._consent.set_value(False)
        self._console.start_scan(name, axes, options | more)
        self._chosen = name

    async def _choose(self, name: str) -> None:
        self._chosen = name
        await self.refresh()

    async def refresh(self) -> None:
        current, chosen = self._console.scan, self._chosen
        is_running = bool(current and current.running)
        if current and current.name == chosen and not (is_running or scan_path(chosen).exists()):
            chosen = self._chosen = ""  # It was refused, so the form comes back.
        is_shown = bool(
            current and (current.name == chosen or not (chosen or scan_path(current.name).exists()))
        )
        self._title.set_text(chosen or "New scan")
        self._form.set_visibility(not chosen)
        self._consent.set_visibility(self._needs_consent() and self._source.value == _BENCH)
        self._start.set_enabled(not is_running)
        self._running.set_visibility(is_running and is_shown)
        say(self._problem, current.problem if current and is_shown else "", "warn")
        if progress := current and current.progress:
            self._bar.set_value(progress["done"] / progress["total"])
        self._progress.set_text(progress_text(progress) if progress else "Checking the grid…")
        if (shown := (chosen, is_running, progress)) != self._shown and not self._is_drawing:
            self._shown, self._is_drawing = shown, True
            try:
                await self._draw(chosen, current.name if current and is_running else "")
            finally:
                self._is_drawing = False

    def _needs_consent(self) -> bool:
        status = self._console.link.status
        return bool(status and not status["simulated"] and lasers(status))

    async def _draw(self, chosen: str, running: str) -> None:
        with self._list.clear():
            for name in dict.fromkeys(["", running, *scan_names()[:_LISTED]]):
                with ui.element("button").classes("card procedure") as card:
                    ui.label(name or "New scan").classes("title")
                set_tone(card.on("click", partial(self._choose, name)), "good" if name == chosen else "plain")
        saved = None
        with showing_refusals():
            if chosen and scan_path(chosen).exists():
                saved = await run.io_bound(SavedScan.read, scan_path(chosen))
        if not self._saved.is_deleted:
            with self._saved.clear():
                if saved:
                    self._build_saved(chosen, saved, is_idle=not running)

    def _build_saved(self, name: str, saved: SavedScan, *, is_idle: bool) -> None:
        def show(figure: str) -> None:
            self._figure = figure
            with table.clear():
                scan_table(saved, figure)

        def resume() -> None:
            with showing_refusals():
                if needs_consent and not consent.value:
                    raise InputError("this scan uses the laser; tick the box to arm it")
                axes, plan = list(starmap(axis_text, saved.plan["grid"])), saved.plan
                self._run(
                    name,
                    axes,
                    saved.recording,
                    plan,
                    arm=plan.get("arm"),
                    settle=plan.get("settle_s"),
                    resume=True,
                )

        can_resume = is_idle and saved.done < saved.total
        needs_consent = bool(saved.plan.get("arm")) and not (self._console.link.status or {}).get("simulated")
        labels = {key: key + f" ({one.unit})" * bool(one.unit) for key, one in saved.figures.items()}
        figure = self._figure if self._figure in labels else next(iter(labels))
        consent = ui.checkbox(CONSENT).classes("consent").set_visibility(can_resume and needs_consent)
        with box("toolbar"):
            chooser = ui.select(labels, value=figure, label="Show", on_change=lambda event: show(event.value))
            chooser.props("dense outlined")
            button("Download", lambda: ui.download.file(scan_path(name)))
            button("Resume", resume, "start").set_visibility(can_resume)
            tone: Tone = "good" if saved.done == saved.total else "warn"
            say(ui.label().classes("scan-count"), f"{saved.done:,} of {saved.total:,} points saved", tone)
        table = box("scan-part")
        show(figure)
