"""One field of a settings model as a form control, with its unit, limits and description."""

import json
from collections.abc import Awaitable, Callable
from typing import Any

from nicegui import ui

from scotopic.config.errors import ScotopicError
from scotopic.config.overrides import parse_assignments
from scotopic.daemon.console.link import Json
from scotopic.daemon.console.widgets import box, say
from scotopic.daemon.console.wording import label_and_unit

Change = Callable[[Any], Awaitable[str]]
"""Takes a new value and returns a remark, if any, or raises its refusal."""

_BOUNDS = {"minimum": "from", "exclusiveMinimum": "above", "maximum": "to", "exclusiveMaximum": "below"}


class SettingField:
    def __init__(self, name: str, schema: Json, change: Change | None) -> None:
        """`schema` is the field's JSON schema. With no `change` it is read-only."""
        kinds = schema.get("anyOf", [schema])
        self._optional = {"type": "null"} in kinds
        self._schema = kinds[0] if len(kinds) == 1 + self._optional else {}
        self._change = change
        self._in_force: Any = ...
        self._reported: Any = None
        label, unit = label_and_unit(name)
        bounds = [
            f"{word} {_text(self._schema[key], ',')}" for key, word in _BOUNDS.items() if key in self._schema
        ]
        limits = " ".join([*bounds, unit]).strip() + "." if bounds else ""
        with box("field"):
            self._input = self._control(label, unit)
            self._answer = ui.label().classes("answer").set_visibility(False)
            description = schema.get("description", "").replace("`", "")
            ui.label(f"{description} {limits[:1].upper()}{limits[1:]}").classes("hint")

    def show(self, value: Any, reported: Any) -> None:
        """The value in force, and what a device made of it. What is being typed stays unless they change."""
        if (value, reported) != (self._in_force, self._reported):
            self._in_force, self._reported = value, reported
            self._show_value()
            say(self._answer, "" if reported == value else f"The device reports {_text(reported)}.", "warn")

    def _control(self, label: str, unit: str) -> ui.switch | ui.select | ui.input:
        if self._change and self._schema.get("type") == "boolean" and not self._optional:
            return ui.switch(label, on_change=lambda event: self._submit(event.value))
        if self._change and "enum" in self._schema:
            choice = ui.select(self._schema["enum"], label=label, clearable=self._optional)
            choice.on_value_change(lambda event: self._submit(event.value))
            return choice.props("dense outlined behavior=menu")
        text = ui.input(label, suffix=unit, placeholder="not set")
        text.props("dense stack-label " + ("outlined" if self._change else "borderless readonly"))
        if self._schema.get("type") in ("integer", "number"):
            text.props(f"type=number step={self._schema.get('multipleOf', 'any')}")
        # The browser sends `change` on Enter, on leaving the field and on each step of an arrow key.
        return text.on("change", lambda event: self._submit(self._parse(str(event.args))))

    def _show_value(self) -> None:
        self._input.value = _text(self._in_force) if isinstance(self._input, ui.input) else self._in_force

    def _parse(self, text: str) -> Any:
        if not text.strip():
            return None if self._optional else [] if self._schema.get("type") == "array" else ""
        return text if self._schema.get("type") == "string" else parse_assignments([f"value={text}"])["value"]

    async def _submit(self, value: Any) -> None:
        if value == self._in_force or not self._change:
            return
        try:
            remark = await self._change(value)
        except (ScotopicError, ValueError) as error:
            self._show_value()
            say(self._answer, f"Not changed: {error}", "bad")
        else:
            if remark or self._answer.props.get("data-tone") == "bad":
                say(self._answer, remark, "warn")


def _text(value: Any, grouping: str = "") -> str:
    if isinstance(value, list | tuple):
        return ", ".join(map(_text, value))
    if isinstance(value, bool):
        return json.dumps(value)
    if isinstance(value, int | float):
        return f"{value:{grouping}.15g}"
    return "" if value is None else str(value)
