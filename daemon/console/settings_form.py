"""Forms made from the rig's pydantic models. The daemon checks each change, and its refusal is shown."""

import json
from typing import Any

from nicegui import ui

from scotopic.config.errors import ScotopicError
from scotopic.config.overrides import parse_assignments
from scotopic.config.settings import Settings
from scotopic.daemon.console.link import DaemonLink, Json, Snapshot
from scotopic.daemon.console.widgets import box, say
from scotopic.daemon.console.wording import label_and_unit

_BOUNDS = {"minimum": "from", "exclusiveMinimum": "above", "maximum": "to", "exclusiveMaximum": "below"}


class SettingsPanel:
    """It shows one table at a time, beside the pictures."""

    def __init__(self, link: DaemonLink) -> None:
        assert link.snapshot
        self._link = link
        self._fields: list[_Field] = []
        tables = {key: key.rpartition(".")[2] for key, _ in link.snapshot.rig.tables()}
        with box("settings").set_visibility(False) as self._box:
            self._table = ui.toggle(tables, value=next(iter(tables)), on_change=self._build)
            self._table.props("unelevated no-caps dense").classes("tables")
            self._form = box("form")

    def toggle(self) -> None:
        self._box.set_visibility(not self._box.visible)
        self._build()

    def refresh(self) -> None:
        if self._link.snapshot:
            for field in self._fields:
                field.refresh(self._link.snapshot)

    def _build(self) -> None:
        assert self._link.snapshot
        self._form.clear()
        self._fields = []
        if not self._box.visible:
            return
        key = str(self._table.value)
        model = type(dict(self._link.snapshot.rig.tables())[key])
        fixed = [name for name in model.model_fields if not model.is_live(name)]
        schema = model.model_json_schema()["properties"]
        with self._form:
            live = [name for name in model.model_fields if name not in fixed]
            self._fields += [_Field(self._link, key, model, name, schema[name]) for name in live]
            if fixed:
                ui.label("Fixed by the rig file").classes("heading")
            self._fields += [_Field(self._link, key, model, name, schema[name]) for name in fixed]
        self.refresh()


class _Field:
    def __init__(self, link: DaemonLink, table: str, model: type[Settings], name: str, schema: Json) -> None:
        self._link, self._table, self._name = link, table, name
        kinds = schema.get("anyOf", [schema])
        self._optional = {"type": "null"} in kinds
        self._schema = kinds[0] if len(kinds) == 1 + self._optional else {}
        self._in_force: Any = ...
        self._reported: Any = None
        label, self._unit = label_and_unit(name)
        with box("field").props(f"data-key={table}.{name}"):
            self._input = self._control(label, is_live=model.is_live(name))
            self._answer = ui.label().classes("answer").set_visibility(False)
            bounds = [
                f"{word} {_text(self._schema[key], ',')}"
                for key, word in _BOUNDS.items()
                if key in self._schema
            ]
            limits = f" {' '.join([*bounds, self._unit]).strip()}." if bounds else ""
            description = schema.get("description", "").replace("`", "")
            ui.label(description + limits[:2].upper() + limits[2:]).classes("hint")

    def refresh(self, snapshot: Snapshot) -> None:
        value = dict(snapshot.rig.tables())[self._table].model_dump(mode="json", include={self._name})[
            self._name
        ]
        device = snapshot.status["devices"].get(self._table.removeprefix("devices."), {})
        reported = device.get("readback", {}).get(self._name, value)
        if (value, reported) != (self._in_force, self._reported):
            self._in_force, self._reported = value, reported
            self._show_value()
            say(self._answer, "" if reported == value else f"The device reports {_text(reported)}.", "warn")

    def _control(self, label: str, *, is_live: bool) -> ui.switch | ui.select | ui.input:
        if is_live and self._schema.get("type") == "boolean" and not self._optional:
            return ui.switch(label, on_change=lambda event: self._change(event.value))
        if is_live and "enum" in self._schema:
            choice = ui.select(self._schema["enum"], label=label, clearable=self._optional)
            choice.on_value_change(lambda event: self._change(event.value))
            return choice.props("dense outlined behavior=menu")
        text = ui.input(label, suffix=self._unit, placeholder="default" if self._optional else None)
        text.props("dense stack-label " + ("outlined" if is_live else "borderless readonly"))
        if self._schema.get("type") in ("integer", "number"):
            text.props(f"type=number step={self._schema.get('multipleOf', 'any')}")
        # The browser sends `change` on Enter, on leaving the field and on each step of an arrow key.
        return text.on("change", lambda event: self._change(self._parse(str(event.args))))

    def _show_value(self) -> None:
        self._input.value = _text(self._in_force) if isinstance(self._input, ui.input) else self._in_force

    def _parse(self, text: str) -> Any:
        if not text.strip():
            return None if self._optional else [] if self._schema.get("type") == "array" else ""
        return text if self._schema.get("type") == "string" else parse_assignments([f"v={text}"])["v"]

    async def _change(self, value: Any) -> None:
        if value == self._in_force:
            return
        key = f"{self._table}.{self._name}"
        try:
            reply = await self._link.command(lambda client: client.set({key: value}))
        except (ScotopicError, ValueError) as error:
            self._show_value()
            say(self._answer, f"Not changed: {str(error).removeprefix(f'{key}: ')}", "bad")
        else:
            if reply and not reply["applied"]:
                say(self._answer, "It applies once this sweep or scan ends.", "warn")
            elif self._answer.props.get("data-tone") == "bad":
                say(self._answer, "")


def _text(value: Any, grouping: str = "") -> str:
    if isinstance(value, list):
        return ", ".join(map(_text, value))
    if isinstance(value, bool):
        return json.dumps(value)
    if isinstance(value, int | float):
        return f"{value:{grouping}.15g}"
    return "" if value is None else str(value)
