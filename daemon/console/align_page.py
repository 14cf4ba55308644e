"""Starts an alignment, and shows its figures large enough to be read from the bench."""

from dataclasses import replace
from functools import partial

import numpy as np
from nicegui import run, ui

from scotopic.client.alignment import TREND_S, Alignment
from scotopic.client.alignment_aid import Gauge, Knob
from scotopic.daemon.console.console import Console
from scotopic.daemon.console.figure_stream import figure_area
from scotopic.daemon.console.figures import Figure, Line, Meter, Note, Picture, Plot, Rows
from scotopic.daemon.console.link import POLL_S
from scotopic.daemon.console.safety import lasers
from scotopic.daemon.console.view import View
from scotopic.daemon.console.widgets import CONSENT, box, button, say, showing_refusals

_ABOUT = "An alignment shows large live figures. Nothing is recorded, and the settings go back afterwards."
_CLICKS = {"«": -10, "‹": -1, "›": 1, "»": 10}  # noqa: RUF001


def align_page(console: Console) -> None:
    ui.timer(POLL_S, _AlignPage(console).refresh)


def _running(console: Console) -> Alignment | None:
    return console.aligning.alignment if console.aligning and console.aligning.running else None


class _AlignPage:
    def __init__(self, console: Console) -> None:
        self._console = console
        self._shown: Alignment | None = None
        self._positions: list[tuple[Knob, ui.label]] = []
        self._view: View | None = None
        with box("pictures align"):
            with box("toolbar"):
                self._start = button("Start aligning", self._begin, "start")
                self._end = button("End aligning", console.cancel_alignment, "stop")
                self._consent = ui.checkbox(CONSENT).classes("consent")
                self._knobs = box("knobs")
                self._warning = ui.label().classes("warning").props("role=alert")
            self._figures = box("figures")
        self.refresh()

    def _begin(self) -> None:
        # Consent is for one alignment.
        self._console.start_alignment(self._consent.value or None)
        self._consent.set_value(False)
        self.refresh()

    def refresh(self) -> None:
        current, status = self._console.aligning, self._console.link.status
        is_running, alignment = bool(current and current.running), _running(self._console)
        if self._view is None and status:
            self._view = _AlignView(self._console)
            with self._figures:
                figure_area(self._view)
        self._start.set_visibility(not is_running)
        self._start.set_enabled(
            bool(status and not (status["session"] or status["lease"] or status["replay"]))
        )
        self._end.set_visibility(is_running)
        has_real_laser = bool(status and not status["simulated"] and lasers(status))
        self._consent.set_visibility(has_real_laser and not is_running)
        if alignment is not self._shown:
            self._shown, self._positions = alignment, []
            with self._knobs.clear():
                if alignment:
                    self._build_knobs(alignment)
        warning = current.ending if current else ""
        if current and alignment:
            alarms = [one.alarm for one in alignment.reading.gauges.values()] if alignment.reading else []
            warning = " ".join([*alarms, alignment.warning, "The laser is locked." * alignment.is_dark])
            self._knobs.classes(**{"add" if alignment.is_turning else "remove": "busy"})
            for knob, label in self._positions:
                label.set_text(f"{knob.label} {alignment.position(knob)}")
        say(self._warning, warning.strip(), "warn")
        if current:
            current.want()

    def _build_knobs(self, alignment: Alignment) -> None:
        async def turn(knob: Knob, clicks: int) -> None:
            self._knobs.classes("busy")
            with showing_refusals():
                await run.io_bound(alignment.turn, knob, clicks)
            if not self._knobs.is_deleted:
                self.refresh()

        button("Reset best", alignment.reset_best)
        for knob in alignment.aid.knobs:
            with box("knob"):
                for sign, clicks in _CLICKS.items():
                    if clicks == 1:
                        self._positions.append((knob, ui.label()))
                    button(sign, partial(turn, knob, clicks)).props["aria-label"] = f"{knob.label} {clicks:+}"


class _AlignView(View):
    def __init__(self, console: Console) -> None:
        super().__init__(console.link)
        self._console = console

    def rows(self) -> Rows:
        alignment, current = _running(self._console), self._console.aligning
        if not (alignment and (reading := alignment.reading)):
            text = "Waiting for the first reading…" if current and current.running else _ABOUT
            return [[Note(key="waiting", title="", text=text)]]
        below: list[Figure] = [
            _trend(alignment, name) for name, one in reading.gauges.items() if one.is_peaked
        ]
        if curve := reading.curve:
            line = Line(curve.y, curve.x)
            below.append(
                Plot(
                    key="curve",
                    title=curve.title,
                    line=line,
                    x_label=curve.x_label,
                    y_label=curve.y_label,
                    span=1.5,
                )
            )
        if (data := reading.picture) is not None:
            balance = reading.white_balance
            below.append(
                Picture(key="view", title="Live view", data=data, as_map=False, white_balance=balance, span=2)
            )
        if stale := alignment.staleness:
            below = [replace(one, title="Not live", tone="stale") for one in below]
        return [[_meter(alignment, name, gauge, stale) for name, gauge in reading.gauges.items()], below]


def _meter(alignment: Alignment, name: str, gauge: Gauge, staleness: str) -> Meter:
    best = alignment.best.get(name)
    meter = Meter(key=name, title=name, text=gauge.text, span=1.5 if gauge.is_peaked else 1)
    if staleness:
        return replace(meter, text="---", caption=staleness, tone="stale")
    return replace(meter, caption=gauge.against(best) if best else "", tone="bad" if gauge.alarm else "")


def _trend(alignment: Alignment, name: str) -> Plot:
    assert alignment.reading
    times_s, values = np.array([(-TREND_S, np.nan), *alignment.trend(name)]).T
    return Plot(
        key=f"{name}/trend",
        title=f"{name}, last {TREND_S:g} s",
        line=Line(values, times_s),
        x_label="time (s)",
        y_label=alignment.reading.gauges[name].unit,
        from_zero=False,
    )
