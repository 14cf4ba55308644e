"""Sums over sliding boxes, with zeros beyond the ends."""

import numpy as np

from scotopic.pipelines.lidar.kernel import Doubles, Floats


def box_sums(values: Doubles | Floats, reach: int, margin: int = 0) -> Doubles:
    """Sums over `reach` bins either side along the last axis, for `margin` bins beyond its ends too."""
    length, lead = values.shape[-1], reach + margin + 1
    sums = np.zeros((*values.shape[:-1], length + 2 * lead - 1))
    np.cumsum(values, axis=-1, dtype=np.float64, out=sums[..., lead : lead + length])
    sums[..., lead + length :] = sums[..., lead + length - 1, None]
    return sums[..., 2 * reach + 1 :] - sums[..., : -2 * reach - 1]


def neighbourhood_sums(images: Doubles, reach: int) -> Doubles:
    """The same over the last two axes."""
    return box_sums(box_sums(images, reach).mT, reach).mT
