"""What opens over the list of sessions: details and notes, a comparison, and running again."""

import base64
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from nicegui import run, ui

from scotopic.client.library import Library, conditions, setting_changes
from scotopic.client.recording import Recording
from scotopic.client.recording_format import MAX_NOTES_LENGTH
from scotopic.client.rerun import plan_rerun
from scotopic.daemon.console.link import DaemonLink
from scotopic.daemon.console.recordings import PastSession, recording_path
from scotopic.daemon.console.widgets import box, button, say, showing_refusals
from scotopic.daemon.console.wording import value_text


def show_thumbnail(session: PastSession) -> None:
    with box("thumbnail"):
        if session.thumbnail:
            picture = ui.element("img").props('alt="The last picture"')
            picture.props["src"] = f"data:image/png;base64,{base64.b64encode(session.thumbnail).decode()}"


async def details(session: PastSession, on_edit: Callable[[], Awaitable[None]]) -> None:
    async def save_notes() -> None:
        with showing_refusals():
            recording.notes = notes.value or ""
            sheet.close()
            await on_edit()

    with showing_refusals():
        recording = Recording(recording_path(session.listing.name))
        facts, changes = await run.io_bound(lambda: (conditions(recording), setting_changes(recording))) or (
            {},
            [],
        )
        recording.close()
        with _sheet(session.listing.name) as sheet:
            notes = ui.textarea("Notes", value=session.listing.notes)
            notes.props(f"outlined autogrow maxlength={MAX_NOTES_LENGTH}")
            button("Save notes", save_notes)
            rows = {f"{key} from {time_s:.1f} s": [each[key]] for time_s, each in changes for key in each}
            _table(rows | {key: [value] for key, value in facts.items() if value is not None})


async def compare(sessions: Sequence[PastSession]) -> None:
    with showing_refusals():
        paths = [str(recording_path(session.listing.name)) for session in sessions]
        differences = await run.io_bound(lambda: Library().compare(*paths)) or {}
        with _sheet("What differs"):
            with _table(differences), ui.element("thead"):
                ui.element("th")
                for session in sessions:
                    with ui.element("th"):
                        show_thumbnail(session)
                        ui.label(session.listing.name)
                        ui.label(session.listing.notes[:200]).classes("hint")
            if not differences:
                ui.label("They were made with the same settings, devices and calibrations.")


async def run_again(link: DaemonLink, name: str) -> None:
    """The operator sees what will change before anything does."""

    async def start() -> None:
        client = ui.context.client
        sheet.close()
        with showing_refusals():
            await link.command(lambda daemon: daemon.again(path))
            with client:
                ui.navigate.to("/")

    with showing_refusals():
        path = recording_path(name)
        if plan := await run.io_bound(lambda: plan_rerun(Recording(path), link.client.rig())):
            with _sheet(f"Run again as {name}") as sheet:
                length = ", ".join(f"{name} {value}" for name, value in plan.limits.items() if value)
                ending = ", with these settings changed:" if plan.changes else ", with the settings in force."
                ui.label(f"A new session ({length}) is recorded{ending}")
                _table({key: [value] for key, value in plan.changes.items()})
                for warning in plan.warnings:
                    say(ui.label(), warning, "warn")
                button("Run", start, "start")


@contextmanager
def _sheet(title: str) -> Iterator[ui.dialog]:
    """It has no backdrop, so that LASER OFF stays within reach."""
    with (
        ui.context.client.content,
        ui.dialog(value=True).props("seamless position=bottom") as dialog,
        box("sheet"),
    ):
        dialog.on("hide", dialog.delete)
        with box("title"):
            ui.label(title)
            button("Close", dialog.close)
        yield dialog


def _table(rows: Mapping[str, Sequence[Any]]) -> ui.element:
    with ui.element("table") as table:
        for key, values in rows.items():
            with ui.element("tr"):
                for text in (key, *map(value_text, values)):
                    with ui.element("td"):
                        ui.label(text)
    return table
