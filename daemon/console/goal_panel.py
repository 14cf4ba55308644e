"""How near the session is to its goal, in the side panel."""

import numpy as np
from nicegui import ui

from scotopic.daemon.console.figure_stream import figure_area
from scotopic.daemon.console.figures import Line, Plot, Rows
from scotopic.daemon.console.link import DaemonLink, Json
from scotopic.daemon.console.view import View
from scotopic.daemon.console.widgets import box, say
from scotopic.daemon.monitoring.goal_text import goal_text


def _goal(link: DaemonLink) -> Json | None:
    return (link.snapshot.session or {}).get("goal") if link.snapshot else None


class _GoalView(View):
    def choices(self) -> dict[str, str]:
        return {}

    def rows(self) -> Rows:
        if not (goal := _goal(self.link)) or len(goal["history"]) < 2:
            return []
        cycles, values = np.array(goal["history"]).T
        plot = Plot(
            key="goal",
            title=goal["text"],
            line=Line(values, cycles),
            x_label="cycles",
            y_label=goal["unit"],
            from_zero=goal["unit"] != "%",
        )
        return [[plot]]


class GoalPanel:
    def __init__(self, link: DaemonLink) -> None:
        self._link, self._view = link, _GoalView(link)
        self._box = box("goal")
        self._outlook: ui.label | None = None

    def refresh(self) -> None:
        goal = _goal(self._link)
        self._box.set_visibility(bool(goal))
        if goal:
            if self._outlook is None:
                with self._box:
                    self._outlook = ui.label().classes("doing outlook")
                    figure_area(self._view)
            say(self._outlook, f"Towards the goal: {goal_text(goal)}", "good" if goal["met"] else "warn")
