"""A session's way to its goal: how far it has come, and when it will be there."""

import math
from statistics import linear_regression

from scotopic.config.goal import Goal
from scotopic.daemon.links.reports import GoalReading
from scotopic.daemon.supervisor.child import Json
from scotopic.daemon.supervisor.options import SessionPlan

_KEPT_READINGS = 60
_READINGS_TO_FIT = 4
# Noise that averages out falls as time to the power of -0.5.
_LEVEL_SLOPE = -0.05
_UNITS = {"photons": ("photons", 1.0), "within": ("mm", 1e3), "right": ("%", 100.0)}


class GoalProgress:
    def __init__(self, goal: Goal, plan: SessionPlan) -> None:
        self.goal = goal
        self._plan = plan
        self._readings: dict[int, GoalReading] = {}
        """By their cycles."""

    def add(self, reading: GoalReading) -> None:
        self._readings[reading.cycles] = reading
        if len(cycles := list(self._readings)) > _KEPT_READINGS:
            # The one that leaves the smallest gap goes, so that the rest still span the session.
            crowded = min(range(1, len(cycles) - 1), key=lambda at: cycles[at + 1] - cycles[at - 1])
            del self._readings[cycles[crowded]]

    def report(self, elapsed_s: float, *, final: bool) -> Json:
        unit, scale = _UNITS[self.goal.kind]
        now = next(reversed(self._readings.values()), None)
        is_met = bool(now and now.is_met)
        left_s, outlook = (0.0, "met") if is_met else self._forecast(now, elapsed_s)
        if final and not is_met:
            outlook = "not met: " + (outlook if left_s is None else f"about {math.ceil(left_s):,} s short")
        return {
            "text": self.goal.text,
            "pipeline": self.goal.pipeline,
            "met": is_met,
            "value": now.value * scale if now and now.value else None,
            "target": (self.goal.within_m or self.goal.target) * scale,
            "unit": unit,
            "history": [[one.cycles, one.value * scale] for one in self._readings.values() if one.value],
            "left_s": left_s,
            "outlook": outlook,
        }

    def _forecast(self, now: GoalReading | None, elapsed_s: float) -> tuple[float | None, str]:
        if not (now and now.value):
            return None, "too little is seen to judge"
        if (shortfall := self.goal.shortfall(now.value)) <= 1:
            return None, "more of the surface is still being found"
        counts_up = self.goal.kind == "photons"
        if (slope := -1.0 if counts_up else self._slope(now.cycles)) is None:
            return None, "too few results for a forecast"
        is_level, reach = slope > _LEVEL_SLOPE, None if counts_up else now.reach_cycles
        needed = now.cycles * (1 if is_level else math.exp(min(20, math.log(shortfall) / -slope)))
        if reach and needed > reach:
            return None, f"out of reach, as a result holds at most {reach:,} cycles"
        if is_level:
            return None, "not improving, so out of reach at this rate"
        left_s = round((needed / now.cycles - 1) * elapsed_s, 1)
        is_late = needed > (self._plan.cycles or math.inf)
        is_late |= elapsed_s + left_s > (self._plan.duration_s or math.inf)
        return left_s, f"about {math.ceil(left_s):,} s to go" + ", which is past the limit" * is_late

    def _slope(self, cycles: int) -> float | None:
        """Of a power law through the last two thirds of the session."""
        later = [one for one in self._readings.values() if one.value and 3 * one.cycles >= cycles]
        if len(later) < _READINGS_TO_FIT:
            return None
        shortfalls = [math.log(self.goal.shortfall(one.value)) for one in later]
        return linear_regression([math.log(one.cycles) for one in later], shortfalls).slope
