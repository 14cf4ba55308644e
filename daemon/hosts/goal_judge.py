"""How near one result is to a session's goal, by the result's own account."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import brentq
from scipy.special import erf

from scotopic.config.errors import InputError
from scotopic.config.frames import SESSION_PHOTONS, Meta, Result
from scotopic.config.goal import Goal
from scotopic.daemon.links.reports import GoalReading

_LEAST_CONFIDENCE = 0.8
_LEAST_SURFACE_PIXELS = 9
_LEAST_SURFACE_SHARE = 0.005
_SURFACE_GROWTH = 1.05
_MARK_SPACING = 1.1
_SOURCES = {"photons": SESSION_PHOTONS, "within": "depth_sigma_m", "right": "confidence"}


class GoalJudge:
    def __init__(self, goal: Goal) -> None:
        self.goal = goal
        self.is_met = False
        self._surfaces = [(0, 0)]
        """Cycles so far, and the surface pixels that they had shown."""

    def read(self, result: Result, envelope: Meta, steering: Meta) -> GoalReading:
        goal, source, cycles = self.goal, _SOURCES[self.goal.kind], envelope["cycle"] + 1
        if source not in (result.meta if goal.kind == "photons" else result.outputs):
            raise InputError(f"its results have no {source}, which {goal.text!r} needs")
        value, is_whole = 0.0, True
        if goal.kind == "photons":
            value = float(result.meta[source])
        elif goal.kind == "right":
            value = float(np.nan_to_num(result.outputs[source].data).mean())
        else:
            is_surface = np.isfinite(result.outputs["depth_m"].data)
            pixels = int(is_surface.sum())
            is_whole = not self._is_growing(cycles, pixels)
            if _is_seen(is_surface, result):
                value = _distance_m(result.outputs[source].data[is_surface], goal.target)
        self.is_met = is_whole and goal.shortfall(value) <= 1
        reach_cycles = result.meta.get("reach_cycles")
        return GoalReading(envelope["session"], cycles, value, self.is_met, reach_cycles, dict(steering))

    def _is_growing(self, cycles: int, pixels: int) -> bool:
        """The brightest pixels are found first, and are no measure of those to come."""
        if cycles > _MARK_SPACING * self._surfaces[-1][0]:
            self._surfaces.append((cycles, pixels))
        at_half_time = next(found for then, found in reversed(self._surfaces) if 2 * then <= cycles)
        return pixels > _SURFACE_GROWTH * at_half_time


def _is_seen(is_surface: NDArray[np.bool_], result: Result) -> bool:
    """Noise alone can give a few stray pixels, or many doubtful ones."""
    if is_surface.sum() < max(_LEAST_SURFACE_PIXELS, _LEAST_SURFACE_SHARE * is_surface.size):
        return False
    confidence = result.outputs.get("confidence")
    return confidence is None or bool(confidence.data[is_surface].mean() >= _LEAST_CONFIDENCE)


def _distance_m(sigmas_m: NDArray[Any], share: float) -> float:
    """Within it lie `share` of the errors that are to be expected, and also of the deviations themselves."""

    def surplus(log_m: float) -> float:
        return float(erf(math.exp(log_m) / math.sqrt(2) / sigmas_m).mean() - share)

    sigmas_m = np.nan_to_num(sigmas_m.astype(np.float64), nan=np.inf).clip(1e-9, 1e6)
    least_m = float(np.quantile(sigmas_m, share, method="higher"))
    if surplus(math.log(least_m)) >= 0:
        return least_m
    return math.exp(brentq(surplus, math.log(least_m), math.log(10 * sigmas_m.max()), xtol=1e-4))
