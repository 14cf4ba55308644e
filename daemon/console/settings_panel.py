"""The rig's settings, one table at a time, beside the pictures. The daemon checks each change."""

from functools import partial
from typing import Any

from nicegui import ui

from scotopic.config.errors import ScotopicError
from scotopic.config.settings import Settings
from scotopic.daemon.console.link import DaemonLink
from scotopic.daemon.console.setting_field import SettingField
from scotopic.daemon.console.widgets import box, button, showing_refusals
from scotopic.daemon.console.wording import value_text


class SettingsPanel:
    def __init__(self, link: DaemonLink) -> None:
        self._link = link
        self._fields: dict[str, SettingField] = {}
        labels = {key: key.rpartition(".")[2] for key in self._tables()}
        with box("settings").set_visibility(False) as self._box:
            self._choice = ui.toggle(labels, value=next(iter(labels)), on_change=self._build)
            self._choice.props("unelevated no-caps dense").classes("tables")
            self._form = box("form")
            button("Save to the rig file", self._save).props("icon=save")

    def toggle(self) -> None:
        self._box.set_visibility(not self._box.visible)
        self._build()

    def refresh(self) -> None:
        if self._fields and self._link.snapshot:
            key = str(self._choice.value)
            values = self._tables()[key].model_dump(mode="json")
            device = self._link.snapshot.status["devices"].get(key.removeprefix("devices."), {})
            for name, field in self._fields.items():
                in_force = value_text(values[name])
                reported = value_text(device.get("readback", {}).get(name, values[name]))
                wanted = self._link.pending.get(f"{key}.{name}", values[name])
                if wanted != values[name]:
                    field.show(wanted, f"Waiting for this sweep or scan to end. {in_force} is in force.")
                else:
                    field.show(wanted, "" if reported == in_force else f"The device reports {reported}.")

    def _tables(self) -> dict[str, Settings]:
        assert self._link.snapshot
        return dict(self._link.snapshot.rig.tables())

    def _build(self) -> None:
        self._form.clear()
        self._fields = {}
        if not self._box.visible:
            return
        key = str(self._choice.value)
        model = type(self._tables()[key])
        schemas = model.model_json_schema()["properties"]
        with self._form:
            for name in filter(model.is_live, schemas):
                self._fields[name] = SettingField(name, schemas[name], partial(self._set, f"{key}.{name}"))
            if fixed := [name for name in schemas if not model.is_live(name)]:
                ui.label("Fixed by the rig file").classes("heading")
                self._fields |= {name: SettingField(name, schemas[name], None) for name in fixed}
        self.refresh()

    async def _save(self) -> None:
        with showing_refusals():
            saved = await self._link.command(lambda client: client.save_rig())
            ui.notify(f"Saved {', '.join(saved)}." if saved else "The rig file has these settings already.")

    async def _set(self, key: str, value: Any) -> str:
        try:
            await self._link.command(lambda client: client.set({key: value}))
        except (ScotopicError, ValueError) as error:
            return f"Not changed: {error}"
        return ""
