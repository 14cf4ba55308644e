"""Past sessions, to search, compare, replay, export or run again."""

import math
from functools import partial

from nicegui import run, ui

from scotopic.client.library import Library
from scotopic.config.errors import ScotopicError
from scotopic.daemon.console import session_dialogs as dialogs
from scotopic.daemon.console.console import Console
from scotopic.daemon.console.exports import formats_for
from scotopic.daemon.console.link import POLL_S
from scotopic.daemon.console.recordings import PastSession, past_session
from scotopic.daemon.console.widgets import Tone, box, button, say, showing_refusals
from scotopic.daemon.console.wording import size_text

_PER_PAGE = 12
_GROWING: tuple[str, Tone] = "being recorded", "warn"
_EXAMPLE = "tank date=today rig=sim-lidar delay_ps=1000:2000"


class _SessionsPage:
    def __init__(self, console: Console) -> None:
        self._console = console
        self._library: Library | None = None
        self._chosen: dict[str, PastSession] = {}
        self._listed_while: object = ...
        self._searches = 0
        with box("toolbar"):
            self._search = ui.input("Search", placeholder=_EXAMPLE, on_change=self._search_anew)
            self._search.props("dense outlined clearable debounce=300 maxlength=500").classes("search")
            button("Reload", self._show).props("icon=refresh")
            self._compare = button("Compare", lambda: dialogs.compare(list(self._chosen.values())))
            self._compare.props("icon=compare").set_enabled(False)
            self._found = ui.label().classes("hint")
            self._pages = ui.pagination(1, 1, direction_links=True, on_change=self._show)
            self._pages.props("max-pages=7").set_visibility(False)
        self._cards = box("cards")

    async def follow(self) -> None:
        """The list is read again when a recording begins or ends."""
        if self._listed_while != (recorded := self._being_recorded()):
            self._listed_while = recorded
            await self._show()

    async def _search_anew(self) -> None:
        self._pages.value = 1
        await self._show()

    def _read(self, terms: list[str], page: int) -> tuple[int, list[PastSession], str]:
        try:
            library = self._library = self._library or Library()
            found = library.find(*terms)
        except (ScotopicError, OSError) as error:
            return 0, [], str(error)
        shown = found[(page - 1) * _PER_PAGE : page * _PER_PAGE]
        return len(found), list(map(past_session, shown)), f"{len(found):,} in {library.folder}"

    async def _show(self) -> None:
        self._searches += 1
        search, terms = self._searches, (self._search.value or "").split()
        answer = await run.io_bound(self._read, terms, self._pages.value or 1)
        if not answer or self._cards.is_deleted or search != self._searches:
            return
        count, sessions, hint = answer
        self._found.set_text(hint)
        self._pages.max = max(1, math.ceil(count / _PER_PAGE))
        self._pages.set_visibility(self._pages.max > 1)
        with self._cards.clear():
            for session in sessions:
                self._card(session)
            if not sessions:
                text = (
                    "No recording matches." if terms else "No recordings yet. Switch Record on before Start."
                )
                ui.label(text).classes("empty")

    def _card(self, session: PastSession) -> None:
        listing = session.listing

        def choose(is_chosen: bool) -> None:
            self._chosen = {name: one for name, one in self._chosen.items() if name != listing.name}
            self._chosen |= {listing.name: session} if is_chosen else {}
            self._compare.set_enabled(len(self._chosen) > 1)

        is_growing = self._library and str(self._library.folder / listing.name) in self._being_recorded()
        with box("card session"):
            chosen = ui.checkbox(
                value=listing.name in self._chosen, on_change=lambda event: choose(bool(event.value))
            )
            chosen.props('aria-label="Choose for comparison"').set_enabled(listing.time_s is not None)
            dialogs.show_thumbnail(session)
            with box("about"):
                with box("title"):
                    ui.label(listing.date[:16] or "no date")
                    ui.label(listing.rig + " (simulated)" * bool(listing.settings.get("simulated")))
                    say(ui.label().classes("outcome"), *(_GROWING if is_growing else session.outcome))
                say(ui.label().classes("notes"), listing.notes)
                say(ui.label(), listing.problem, "bad")
                facts = [*session.counts, size_text(listing.size_bytes), listing.name]
                ui.label(" · ".join(facts)).classes("hint")
            with box("actions"):
                self._actions(session)

    def _actions(self, session: PastSession) -> None:
        console, name = self._console, session.listing.name

        def replay() -> None:
            with showing_refusals():
                console.start_replay(name)
                ui.navigate.to("/replay")

        async def resume() -> None:
            with showing_refusals():
                await console.link.command(lambda client: client.start(resume=name))
                ui.navigate.to("/")

        async def export(choice: str) -> None:
            client = ui.context.client
            exporter.props("loading")
            with showing_refusals():
                address, warnings = await console.exports.make(name, choice)
                client.download(address)
                if warnings:
                    with client:
                        text = f"The export of {name} is not whole. {'; '.join(warnings)}"
                        ui.notify(text, type="warning", multi_line=True, close_button="Close", timeout=0)
            exporter.props(remove="loading")

        is_readable = session.listing.time_s is not None
        button("Details", partial(dialogs.details, session, self._show)).set_enabled(is_readable)
        button("Run again", partial(dialogs.run_again, console.link, name)).set_enabled(is_readable)
        if self._may_resume(session):
            button("Resume", resume).props("icon=skip_next")
        button("Replay", replay).props("icon=play_arrow").set_enabled(session.has_frames)
        choices = formats_for(session)
        with button("Export").props("icon=download").set_enabled(bool(choices)) as exporter, ui.menu():
            for choice in choices:
                ui.menu_item(choice, partial(export, choice))

    def _may_resume(self, session: PastSession) -> bool:
        """The daemon has the last word, and says why if it refuses."""
        snapshot, listing = self._console.link.snapshot, session.listing
        is_flawed = session.has_frames and (listing.outcome != "completed" or listing.lost_frames)
        if not (is_flawed and snapshot and listing.rig == snapshot.rig.name) or self._being_recorded():
            return False
        return bool(snapshot.rig.sequence.resume_keys(snapshot.rig))

    def _being_recorded(self) -> list[str]:
        recording = ((self._console.link.status or {}).get("session") or {}).get("recording") or {}
        return list(recording.get("files", ()))


def sessions_page(console: Console) -> None:
    ui.timer(POLL_S, _SessionsPage(console).follow)
