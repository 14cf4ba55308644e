"""From each pixel's plane to a place between the planes, and the chance that it is right."""

import numpy as np
from scipy.ndimage import maximum_filter, minimum_filter, uniform_filter
from scipy.special import expit

from scotopic.kernels import njit
from scotopic.pipelines.integral.bands import Image, Index
from scotopic.pipelines.integral.depth.model import Model, scarcity
from scotopic.pipelines.integral.depth.regularise import COST_UNIT, Costs, links_between

_REACH = (0.96, 0.8)
"""What a pixel hands on to the next, where the picture is all noise and where it is clear."""
_CLOSE_REACH = 0.7
_WIDE_CURVATURE = 2.5
"""The pixels close by move a surface's place halfway to their own if their parabola is this steep."""
_SPAN_PX = (1.6, 0.5)
"""Motion of the outermost view to a parabola's outer points. Noise needs them wide, and detail narrow."""
_LEAST_CURVATURE = 0.0003
_RIVAL_PX = 1.5
"""Motion of the outermost view to the planes that the chosen one must beat."""
_NOISE_LEAD = 0.011
_CLEAR_LEAD = 0.08
"""A pixel is measured if its plane leads by this much on every side: more where the picture is clear."""
_EMPTY_WEIGHT = 10
"""A quadrant of a few pixels must not lead by luck."""
_GAP_PX = 7
"""Narrower gaps between measured pixels get a depth too, at half the confidence."""


def refine(model: Model, planes: Index, step_px: float, views: int) -> tuple[Image, Image]:
    """`step_px` is the motion of the outermost view from one plane to the next."""
    position = planes.astype(np.float32)
    changes = links_between(position[None])
    reach = _REACH[0] + (_REACH[1] - _REACH[0]) * np.pad(model.clarity, ((0, 1), (0, 1)), "edge")
    spans = np.rint(np.interp(model.clarity, (0, 1), _SPAN_PX) / step_px).clip(1).astype(np.int64)
    local = _read_costs(model.costs, planes, spans, max(1, round(_RIVAL_PX / step_px)))
    quadrants = _pool(local[..., :5].copy(), np.where(changes <= 1, reach, 0))
    weight, lead, regret, curvature, pull = np.moveaxis(quadrants.sum(axis=0), 2, 0)
    # One parabola through the costs of the surface around the pixel.
    position += np.clip(pull / curvature - position, -spans, spans)
    # That flattens slopes and bumps, which strong evidence close by restores.
    close = _pool(local[..., 5:].copy(), np.where(changes <= 1, np.float32(_CLOSE_REACH), 0))
    curvature, pull = np.moveaxis(close.sum(axis=0), 2, 0)
    position += np.clip((pull - curvature * position) / (curvature + _WIDE_CURVATURE), -2, 2)
    # A pixel beside an outline has evidence on one side only.
    least_lead = (quadrants[..., 1] / (quadrants[..., 0] + _EMPTY_WEIGHT)).min(axis=0)
    needed = _NOISE_LEAD * scarcity(views) ** 1.5 + _CLEAR_LEAD * model.clarity
    at_jump = (np.maximum(*changes)[:-1, :-1] * step_px**2 > 1).astype(np.float32)
    # Fitted by logistic regression. Uneven evidence, dissenting pixels and nearby jumps all cast doubt.
    log_odds = (
        6.8
        + 1.1 * np.log(np.maximum(least_lead / needed, 1))
        - 1.6 * np.log(np.maximum(lead / (weight * needed), 1))
        - 2.9 * np.tanh(regret / np.maximum(lead, 1e-6))
        - 3.5 * np.sqrt(np.abs(uniform_filter(at_jump, 5)))
        - 4.6 * np.sqrt(np.abs(uniform_filter(at_jump, 25)))
    )
    measured = least_lead > needed
    closed = minimum_filter(maximum_filter(measured, _GAP_PX), _GAP_PX)
    return position, (expit(log_odds) * np.where(measured, 1, 0.5 * closed)).astype(np.float32)


@njit(cache=True, nogil=True, fastmath=True)
def _read_costs(costs: Costs, planes: Index, spans: Index, apart: int) -> Image:
    """(H, W, 7): a weight of 1, the plane's lead over those `apart` from it, how far it is behind the pixel's
    own best, and for a wide and a narrow parabola, its curvature and that times its lowest place."""
    height, width, count = costs.shape
    local = np.ones((height, width, 7), np.float32)
    for y in range(height):
        for x in range(width):
            plane = planes[y, x]
            here = least = costs[y, x, plane]
            for other in range(count):
                least = min(least, costs[y, x, other])
            rivals = costs[y, x, max(plane - apart, 0)] + costs[y, x, min(plane + apart, count - 1)]
            local[y, x, 1] = (rivals / 2 - here) / COST_UNIT
            local[y, x, 2] = (here - least) / COST_UNIT
            for slot, span in ((3, spans[y, x]), (5, 1)):
                before, after = costs[y, x, max(plane - span, 0)], costs[y, x, min(plane + span, count - 1)]
                curvature = max(before + after - 2 * here, 0) / (COST_UNIT * span**2) + _LEAST_CURVATURE
                local[y, x, slot] = curvature
                local[y, x, slot + 1] = curvature * plane - (after - before) / (2 * COST_UNIT * span)
    return local


@njit(cache=True, nogil=True, fastmath=True)
def _pool(maps: Image, links: Image) -> Image:
    """(4, H, W, k): sums over each quadrant around a pixel, weighted by the links on the way."""
    height, width, count = maps.shape
    sums = np.empty((4, height, width, count), np.float32)
    for quadrant in range(4):
        up, left = divmod(quadrant, 2)
        columns = np.zeros((width, count), np.float32)
        for row in range(height):
            y, running = height - 1 - row if up else row, np.zeros(count, np.float32)
            for column in range(width):
                x = np.uint64(width - 1 - column if left else column)
                down, across = links[0, y + up, x], links[1, y, x + np.uint64(left)]
                for index in range(count):
                    columns[x, index] = maps[y, x, index] + down * columns[x, index]
                    running[index] = columns[x, index] + across * running[index]
                    sums[quadrant, y, x, index] = running[index]
    return sums
