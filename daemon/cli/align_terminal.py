"""Follows an alignment: on the whole screen of a terminal, and as plain lines anywhere else."""

import threading
import time

from prompt_toolkit.input import create_input
from rich.console import Console
from rich.live import Live
from rich.text import Text

from scotopic.client.alignment import Alignment
from scotopic.client.alignment_aid import Gauge, Reading
from scotopic.config.errors import ScotopicError
from scotopic.daemon.cli.block_art import LARGE_ROWS, bars, large, shaded

_READ_S = 0.05
_LINE_EVERY_S = 0.5
_CLICKS = {"left": -1, "right": 1, "pagedown": -10, "pageup": 10}
_KEYS = "up, down: choose   left, right: turn   page down, page up: by ten   r: reset best   q: end"
_LOCKED = "The laser is locked. Use --arm to let it emit."


def print_readings(alignment: Alignment, end_s: float) -> None:
    last_line, printed_s = "", 0.0
    if alignment.is_dark:
        print(_LOCKED, flush=True)
    while time.monotonic() < end_s:
        reading = alignment.read(_READ_S)
        if alignment.staleness:
            line = alignment.staleness if alignment.staleness != last_line else ""
        else:
            gauges = reading.gauges.items() if reading else ()
            line = "; ".join(
                f"{name} {one.text} {_remark(alignment, name, one)}".strip() for name, one in gauges
            )
        if line and time.monotonic() - printed_s >= _LINE_EVERY_S:
            last_line, printed_s = line, time.monotonic()
            print(line + f"; {alignment.warning}" * bool(alignment.warning), flush=True)


def show_on_screen(alignment: Alignment, end_s: float) -> None:
    keyboard, console, screen, shown = create_input(), Console(), _Screen(alignment), None
    with keyboard.raw_mode(), Live(console=console, screen=True, auto_refresh=False) as live:
        while time.monotonic() < end_s:
            alignment.read(_READ_S)
            for press in keyboard.read_keys():
                if press.key in ("q", "c-c"):
                    return
                screen.press(press.key)
            if (text := screen.text(*console.size)) != shown:
                live.update(shown := text, refresh=True)


def _remark(alignment: Alignment, name: str, gauge: Gauge) -> str:
    best = alignment.best.get(name)
    remark = gauge.alarm or (gauge.against(best) if best else "")
    return remark and f"({remark})"


class _Screen:
    def __init__(self, alignment: Alignment) -> None:
        self._alignment, self._knobs = alignment, alignment.aid.knobs
        self._chosen = 0

    def press(self, key: str) -> None:
        if key == "r":
            self._alignment.reset_best()
        elif key in ("up", "down") and self._knobs:
            self._chosen = (self._chosen + (1 if key == "down" else -1)) % len(self._knobs)
        elif key in _CLICKS and self._knobs:
            # The figures must go on while the bench takes the change.
            threading.Thread(target=self._turn, args=(_CLICKS[key],), daemon=True).start()

    def _turn(self, clicks: int) -> None:
        try:
            self._alignment.turn(self._knobs[self._chosen], clicks)
        except ScotopicError as refusal:
            self._alignment.warn(str(refusal))

    def text(self, width: int, height: int) -> Text:
        alignment, reading = self._alignment, self._alignment.reading
        knobs = Text("   ").join(
            Text(f" {knob.label} {alignment.position(knob)} ", "reverse" * (index == self._chosen))
            for index, knob in enumerate(self._knobs)
        )
        notice = alignment.warning or _LOCKED * alignment.is_dark
        foot = [*Text(notice, "bold yellow").wrap(Console(), width), knobs, Text(_KEYS, "dim")]
        if reading is None or alignment.staleness:
            dashes = large("---", width, height // 2)
            body = [Text(alignment.staleness.upper(), "bold yellow"), *(Text(row, "dim") for row in dashes)]
        else:
            body = self._figures(reading, width, height - len(foot))
        rows = [*body, *[Text()] * height][: height - len(foot)]
        return Text("\n", no_wrap=True, overflow="crop").join([*rows, *foot])

    def _figures(self, reading: Reading, width: int, height: int) -> list[Text]:
        """The gauges one below the other, and any curve or picture beside them."""
        side_width = 2 * width // 5 if reading.curve or reading.picture is not None else 0
        width -= side_width
        rows: list[Text] = []
        for name, gauge in reading.gauges.items():
            digits, _, unit = gauge.text.partition(" ")
            colour = "red" if gauge.alarm else "green" if gauge.is_peaked else "white"
            title = f"{name}{f' in {unit}' * bool(unit)} {_remark(self._alignment, name, gauge)}"
            rows.append(Text(title, f"bold {colour}"))
            tall = max(height // len(reading.gauges) - 3, LARGE_ROWS)
            rows += [Text(row, colour) for row in large(f"{digits:5}", width - 2, tall)]
            trend = [value for _, value in self._alignment.trend(name)][2 - width :]
            rows += [Text(row, "cyan") for row in bars(trend, width - 2, 2)] if gauge.is_peaked else []
        side = [""] * height
        if curve := reading.curve:
            ends = f"{curve.x[0]:.2f} to {curve.x[-1]:.2f}, {curve.x_label}"
            side = [curve.title, *bars(curve.y, side_width, height - 3), ends]
        elif reading.picture is not None:
            side = shaded(reading.picture, side_width, height)
        rows += [Text() for _ in range(len(side) - len(rows))]
        for row, beside in zip(rows, side, strict=False):
            row.truncate(width, pad=True)
            row.append(beside, "not bold cyan")
        return rows
