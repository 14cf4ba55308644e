"""A session's goal, in the words that the terminal and the console share."""

from collections.abc import Mapping
from typing import Any

_ENDINGS = {
    "goal": ", at its goal",
    "cycles": ", at its limit of cycles",
    "duration_s": ", at its time limit",
}


def ending_text(summary: Mapping[str, Any]) -> str:
    """What ended a session that had a goal."""
    return _ENDINGS.get(summary["ended_by"], "") if summary.get("goal") else ""


def goal_text(goal: Mapping[str, Any]) -> str:
    if goal["value"] is None:
        return str(goal["outlook"])
    (half_cycles, before), cycles = goal["history"][(len(goal["history"]) - 1) // 2], goal["history"][-1][0]
    trend = f" ({before:.3g} at cycle {half_cycles:,})" if half_cycles < cycles else ""
    return f"{goal['value']:.3g} {goal['unit']}{trend}, {goal['outlook']}"
