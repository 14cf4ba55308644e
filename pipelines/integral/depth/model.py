"""What each plane costs at each pixel, and what a change of plane costs between neighbours."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter, uniform_filter

from scotopic.kernels import njit
from scotopic.pipelines.integral.bands import Image, run_in_bands
from scotopic.pipelines.integral.depth.cues import BAND_PIXELS, Agreement, blur, focus_costs
from scotopic.pipelines.integral.depth.regularise import COST_UNIT, Costs, links_between
from scotopic.pipelines.integral.depth.sweep import GreyViews, grey_noise, sweep_costs
from scotopic.pipelines.integral.preparation.noise import fit_noise, sample_rows
from scotopic.pipelines.integral.preparation.views import Views
from scotopic.pipelines.integral.refocusing.gather import gather

_AGREEMENT_WEIGHT = 5.0
_VARIANCE_WEIGHT = 0.45
_MOST_LOG_VARIANCE = 1.0
"""Views that differ by more are as likely hidden as out of focus, and would push outlines outwards."""
_CLEAR_DETAIL = 0.4
"""Detail of this power, in one view's noise variances, is as much for agreement to judge as for focus."""
_SHADING_WEIGHT = 0.5
_STEP = (0.17, 0.7)
_JUMP = (0.6, 4.5)
_JUMP_SHARE_AT_EDGE = (0.5, 0.14)
"""Penalties where the picture is all noise, and where it is clear."""
_BACKGROUND_SHARE = 0.05
_BACKGROUND_PULL = 0.01
"""An outline belongs to the nearer surface, so a plain one beside it is more likely at the back."""


@dataclass(frozen=True)
class Model:
    costs: Costs
    steps: Image
    jumps: Image
    """As `regularise` takes them."""
    clarity: Image
    """(H, W): from 0 where one view shows only noise, to 1."""


def weigh_planes(views: Views, grey: Image, disparities: NDArray[np.float64]) -> Model:
    """`grey` is the views' `grey_stack`, and is overwritten."""
    shifts = -disparities[:, None, None] * views.offsets
    sample = sample_rows(views.values(views.central), 1)
    noise = fit_noise(sample, sample)
    focus = focus_costs(views, noise, shifts)
    # The sharpest plane of each block is wrong only where that hardly changes the merged picture.
    pooled = uniform_filter(focus, (5, 1, 5))[::2, :, ::2]
    sharpest, dip = pooled.argmin(axis=1), pooled.mean(axis=1) - pooled.min(axis=1)
    merged = np.empty((1, views.channels, views.height, views.width), np.float32)
    gather(views, [disparities[sharpest]], merged, block=4)
    picture = noise.stabilise(merged[0])
    clarity, detail = _shares(picture, _CLEAR_DETAIL * scarcity(views.count))

    found = np.cumsum(np.bincount(sharpest.ravel(), np.minimum(dip, 0.5).ravel() ** 2))
    back = np.searchsorted(found, _BACKGROUND_SHARE * found[-1])
    prior = (_BACKGROUND_PULL * np.abs(np.arange(len(shifts)) - back) / len(shifts)).astype(np.float32)
    variance = sweep_costs(GreyViews.of(grey), views.offsets, disparities)
    agreement = Agreement(views, grey, grey_noise(grey), shifts)
    costs = np.empty((views.height, views.width, len(shifts)), np.int32)
    focus = np.ascontiguousarray(focus.swapaxes(1, 2))

    weights = np.stack(
        [1 - clarity, _AGREEMENT_WEIGHT * detail, _VARIANCE_WEIGHT * (1 - clarity)], dtype=np.float32
    )

    def fill(first: int, stop: int) -> None:
        _add_up(focus, variance, agreement.rows(first, stop), prior, weights, first, costs)

    run_in_bands(fill, views.height, max(2, BAND_PIXELS // views.width))
    at_links = np.pad(clarity, ((0, 1), (0, 1)), "edge")
    step, jump = (
        low * scarcity(views.count) ** 0.5 * (1 - at_links) + high * at_links for low, high in (_STEP, _JUMP)
    )
    at_edge = _JUMP_SHARE_AT_EDGE[0] * (1 - at_links) + _JUMP_SHARE_AT_EDGE[1] * at_links
    jumps = jump * (at_edge + (1 - at_edge) * _likeness(picture, clarity))
    return Model(costs, np.minimum(step, jumps), jumps, clarity)


def scarcity(views: int) -> float:
    """How much noisier the costs are than with the 25 views that the constants are for."""
    return max(25 / views, 1)


def _shares(picture: Image, floor: float) -> tuple[Image, Image]:
    """How much of the picture around each pixel is not noise, and how much is fine detail.

    The rest is smooth shading, which counts for neither cue: a highlight has a depth, but not the surface's.
    """
    brightness = picture.sum(axis=0, keepdims=True) / len(picture) ** 0.5
    blurred = blur(brightness)
    detail = uniform_filter(np.square(brightness - blurred)[0], 7)
    slopes = np.gradient(blur(blur(blur(blurred)))[0])
    total = floor + detail + _SHADING_WEIGHT * uniform_filter(slopes[0] ** 2 + slopes[1] ** 2, 7)
    return 1 - uniform_filter(floor / total, 9), uniform_filter(detail / total, 9)


def _likeness(picture: Image, clarity: Image) -> Image:
    """For each link: 1 within an even colour, and 0 across an edge that stands out in this picture."""
    contrast = links_between(clarity * picture + (1 - clarity) * gaussian_filter(picture, (0, 2.2, 2.2)))
    some = contrast[:, 1::4, 1::4]
    usual = 2 * float(np.median(some)) + 0.25 * float(some.mean()) + 1e-6
    likeness: Image = 1 / (1 + np.square(contrast / usual))
    return likeness


@njit(cache=True, nogil=True, fastmath=True)
def _add_up(
    focus: Image, variance: Image, shares: Image, prior: Image, weights: Image, first_row: int, costs: Costs
) -> None:
    planes, rows, width = shares.shape
    for row in range(rows):
        y = first_row + row
        for x in range(width):
            of_focus, of_share, of_variance = weights[:, y, x]
            for plane in range(planes):
                cost = (
                    prior[plane] + of_focus * focus[y // 2, x // 2, plane] - of_share * shares[plane, row, x]
                )
                cost += of_variance * min(variance[y, plane, x], np.float32(_MOST_LOG_VARIANCE))
                costs[y, x, plane] = np.int32(cost * np.float32(COST_UNIT))
