"""Which pixels are left empty: few are risked in open water, where halos and outlines pass for surfaces."""

import numpy as np

from scotopic.pipelines.lidar.kernel import Doubles, Flags
from scotopic.pipelines.lidar.methods.pooled.tiles import Area
from scotopic.pipelines.lidar.preparation.histograms import Histograms

LEAST_COST = 0.01
_EMPTY_SHARES = (0.02, 0.04, 0.7, 1.0)
"""Of the image, clearly so. The next two follow it, in air and in water. A full one has little to invent."""
_INVENTION_COSTS = (LEAST_COST, 0.4, 0.4, 3.0), (LEAST_COST, 0.7, 0.7, 3.0)
"""An answer has to be this many times likelier to be right than its pixel is to be empty."""
_INVENTED_SHARES = (1.0, 0.1, 0.1, 0.017), (1.0, 0.017, 0.017, 0.017)
"""All answers together may be expected to fill this share of the empty pixels, and one more."""
_MEAN_COST_GAIN = 7.0
"""Answers must be this much safer on average than at the margin, since a false wall's pixels err together."""
_SAFE_ODDS = 10.0
"""An answer this much likelier to be right than its pixel is to be empty is always given."""
_WATER_CONTRAST = 0.05
_ROOM_EMPTY_SHARE = 0.03


def share_open_water(confidence: Doubles, nowhere: Doubles, parts: list[Area]) -> None:
    """Give each part the prior of the whole image, in place.

    A part that is mostly surface is taken for a room, whose dark rest must be a wall.
    """
    surely_empty = nowhere**6
    of_all = surely_empty.mean()
    for part in parts:
        gain = np.clip(of_all / (surely_empty[part].mean() + _ROOM_EMPTY_SHARE), 1, None)
        total = 1 + (gain - 1) * nowhere[part]
        confidence[:, *part] /= total
        nowhere[part] *= gain / total


def worth_the_risk(confidence: Doubles, nowhere: Doubles, histograms: Histograms, usable: Flags) -> Flags:
    """The pixels of the whole image to answer in, which are taken from the safest on."""
    # Cubed, because a slight doubt in every pixel means a dim scene, and not an empty one.
    empty = nowhere**3
    water = min(_contrast_in_time(histograms, empty * usable) / _WATER_CONTRAST, 1)
    cost, share = (
        np.exp(np.interp(empty.mean(), _EMPTY_SHARES, [1 - water, water] @ np.log(each)))
        for each in (_INVENTION_COSTS, _INVENTED_SHARES)
    )
    order = np.argsort(nowhere / (confidence + 1e-30), axis=None, kind="stable")
    right, invented = (each.ravel()[order].cumsum() for each in (confidence, nowhere))
    is_affordable = np.empty(nowhere.shape, bool)
    is_affordable.flat[order] = (invented <= share * nowhere.sum() + 1) & (
        right > _MEAN_COST_GAIN * (cost - LEAST_COST) * invented
    )
    return np.asarray(confidence > np.where(is_affordable, cost, _SAFE_ODDS) * nowhere)


def _contrast_in_time(histograms: Histograms, weights: Doubles) -> float:
    """How unevenly these pixels' light falls on the quarters of the time axis. Only a medium makes it so."""
    if histograms.is_full:
        light = weights.astype(np.float32).ravel() @ histograms.counts.reshape(weights.size, -1)
    else:
        weighted = histograms.counts * weights.ravel()[histograms.entry_pixels()]
        light = np.bincount(histograms.bins, weighted, histograms.bin_count).astype(np.float32)
    quarters = light[: len(light) // 4 * 4].reshape(4, -1).sum(axis=1, dtype=np.float64)
    return float(np.sqrt(max(quarters.var() - 0.75 * quarters.mean(), 0)) / (quarters.mean() + 1e-9))
