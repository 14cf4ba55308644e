"""A daemon's pictures: the bench's own with its settings beside them, or a replay's."""

import time

from nicegui import ui

from scotopic.daemon.console.console import Console
from scotopic.daemon.console.figure_stream import figure_area
from scotopic.daemon.console.link import POLL_S, DaemonLink
from scotopic.daemon.console.settings_panel import SettingsPanel
from scotopic.daemon.console.view import View, view_for
from scotopic.daemon.console.widgets import box, button, say, showing_refusals
from scotopic.daemon.console.wording import duration_text

_OLD_S = 5.0


def live_page(console: Console) -> None:
    ui.timer(POLL_S, _Pictures(console.link, with_settings=True).refresh)


def replay_page(console: Console) -> None:
    replay = console.replay
    if replay is None:
        ui.label("Nothing is being replayed. Choose a recording under Sessions.").classes("empty")
        return

    async def again() -> None:
        with showing_refusals():
            console.start_replay(replay.name)
            await ui.context.client.sub_pages_router.refresh()

    with box("replay-bar"):
        ui.label("REPLAY").classes("mark")
        ui.label(replay.name).classes("replay-name")
        progress = ui.label().classes("replay-state")
        stop, restart = button("End replay", replay.stop), button("Play again", again)
    pictures = _Pictures(replay.link, with_settings=False)

    def refresh() -> None:
        if replay.running:
            replay.link.want()
        say(progress, *replay.state())
        stop.set_visibility(replay.running)
        restart.set_visibility(not replay.is_playing)
        pictures.refresh()

    ui.timer(POLL_S, refresh)


class _Pictures:
    def __init__(self, link: DaemonLink, *, with_settings: bool) -> None:
        self._link, self._with_settings = link, with_settings
        self._box = box("pictures")
        self._daemon_id: int | None = None
        self._view: View | None = None
        self._settings: SettingsPanel | None = None
        self.refresh()

    def refresh(self) -> None:
        snapshot = self._link.snapshot
        # A restarted daemon may run another rig.
        if snapshot and snapshot.daemon_id != self._daemon_id:
            self._daemon_id = snapshot.daemon_id
            self._view = view_for(self._link, snapshot.rig.bench)
            with self._box.clear():
                self._build(self._view)
        if self._view:
            self._view.refresh_controls()
            say(self._age, self._staleness(self._view), "warn")
            say(self._warning, self._view.warning(), "warn")
        if self._settings:
            self._settings.refresh()
            status = self._link.status
            self._keep.set_visibility(bool(status and status["summary"] and not status["session"]))

    async def _keep_results(self) -> None:
        with showing_refusals():
            if path := await self._link.command(lambda client: client.keep()):
                ui.notify(f"Kept as {path.name}, under Sessions.", type="positive")

    def _staleness(self, view: View) -> str:
        status, arrived_s = self._link.status, self._link.latest.arrived_s
        ages_s = {
            name: time.monotonic() - arrived_s[name] for name in view.shown_pipelines() if name in arrived_s
        }
        if ages_s and not (status and status["session"]):
            return "Not live: the session has ended" if status else "Not live"
        old = [f"{name} is {duration_text(age_s)} old" for name, age_s in ages_s.items() if age_s > _OLD_S]
        return ", ".join(old)

    def _build(self, view: View) -> None:
        def choose(**choices: object) -> None:
            vars(view).update(choices)
            self._link.latest.announce()

        with box("toolbar"):
            if self._with_settings:
                opener = button("Settings").props("icon=tune")
                self._keep = button("Keep results", self._keep_results).props("icon=save")
            if len(view.choices()) > 1:
                chooser = ui.toggle(
                    view.choices(), value=view.pipeline, on_change=lambda e: choose(pipeline=e.value)
                )
                chooser.props("unelevated no-caps")
            if view.pipeline_kind:
                ui.switch("All outputs", on_change=lambda event: choose(by_shape=event.value))
            view.build_controls()
            self._warning = ui.label().classes("warning").props("role=alert")
            self._age = ui.label().classes("age")
        if self._with_settings:
            self._settings = SettingsPanel(self._link)
            opener.on_click(self._settings.toggle)
        figure_area(view)
