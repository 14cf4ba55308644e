"""Small pieces that several parts of the page use. Whatever they are given is shown as text."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Literal, NamedTuple

from nicegui import ui

from scotopic.config.errors import ScotopicError

Tone = Literal["plain", "good", "warn", "bad", "alarm"]
CONSENT = "Arm the laser: the beam path is clear, and everyone wears eye protection."


class Fact(NamedTuple):
    name: str
    value: str
    tone: Tone = "plain"


def box(classes: str) -> ui.element:
    return ui.element("div").classes(classes)


def button(label: str, action: Callable[..., object] | None = None, classes: str = "") -> ui.button:
    return ui.button(label, on_click=action, color=None).props("unelevated no-caps").classes(classes)


def set_tone(element: ui.element, tone: Tone) -> None:
    if element.props.get("data-tone") != tone:
        element.props["data-tone"] = tone


def say(label: ui.label, text: str, tone: Tone = "plain") -> None:
    """An empty label is hidden."""
    label.set_text(text)
    label.set_visibility(bool(text))
    set_tone(label, tone)


@contextmanager
def showing_refusals() -> Iterator[None]:
    client = ui.context.client  # The element that asked may be gone by the time of the answer.
    try:
        yield
    except (ScotopicError, OSError) as error:
        with client:
            ui.notify(str(error), type="negative", multi_line=True, close_button="Close", timeout=15_000)


class FactList:
    """Lines of a name and a value, which sends the browser only what has changed."""

    def __init__(self, classes: str) -> None:
        self._box = box(classes)
        self._lines: list[tuple[ui.element, ui.label, ui.label]] = []

    def show(self, facts: Sequence[Fact]) -> None:
        while len(self._lines) > len(facts):
            self._lines.pop()[0].delete()
        while len(self._lines) < len(facts):
            with self._box, box("fact") as line:
                self._lines.append((line, ui.label().classes("name"), ui.label().classes("value")))
        for (line, name, value), fact in zip(self._lines, facts, strict=True):
            name.set_text(fact.name)
            value.set_text(fact.value)
            set_tone(line, fact.tone)
