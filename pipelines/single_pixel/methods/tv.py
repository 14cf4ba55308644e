"""Total-variation reconstruction: the least of weight * TV(x) + |Ax - y|^2 / 2 over images x >= 0.

ADMM alternates an exact step towards the data, which the factorisation makes one pass over the patterns,
with a few steps of TV denoising that carry on from the last round's.
"""

import math
from dataclasses import dataclass

import numpy as np

from scotopic.config.frames import Output
from scotopic.config.single_pixel.pipeline import SinglePixelPipelineSettings
from scotopic.kernels import njit
from scotopic.pipelines.single_pixel.methods.residual import image_and_residual
from scotopic.pipelines.single_pixel.preparation.prior import Floats
from scotopic.pipelines.single_pixel.preparation.sweep import Sweep

TOLERANCE = 1e-3
_MAX_ROUNDS = 200
_FIRST_WEIGHT = 0.05
_THRESHOLD = 0.04
_RELAXATION = 1.8
_DENOISING_STEPS = 8


@dataclass(frozen=True)
class TvSolution:
    """In the sweep's working units."""

    image: Floats
    weight: float


def tv(*, sweep: Sweep, settings: SinglePixelPipelineSettings) -> dict[str, Output]:
    return image_and_residual(sweep, tv_image(sweep, settings))


def tv_image(sweep: Sweep, settings: SinglePixelPipelineSettings, weight: float | None = None) -> Floats:
    """`tv_strength` multiplies `weight`, or the one that TV finds."""
    isotropic = settings.tv_norm == "isotropic"
    if weight is None:
        solution = solve_tv(sweep, isotropic=isotropic)
        if settings.tv_strength == 1:
            return solution.image
        # A second solve follows, because more smoothing would leave more unexplained and so raise itself.
        weight = solution.weight
    return solve_tv(sweep, isotropic=isotropic, weight=settings.tv_strength * weight).image


def solve_tv(
    sweep: Sweep,
    *,
    isotropic: bool = True,
    weight: float | None = None,
    tolerance: float = TOLERANCE,
) -> TvSolution:
    """Unless `weight` fixes it, the weight follows the noise that the solution leaves unexplained.

    The law was fitted to the best weights for 16 scenes, 7 pattern sets and 5 noise levels. A scene with many
    edges gets less, since the noise that it seems to leave is partly its own detail.
    """
    sensing = sweep.sensing
    height, width = sensing.shape
    image, target, multiplier = sweep.wiener.copy(), sweep.wiener.copy(), np.zeros_like(sweep.wiener)
    # TV's dual variable, across and down, each after one row of zeros.
    flow = np.zeros((2, (height + 1) * width), np.float32)
    # The anisotropic norm of an edge is larger by 4 / pi on average.
    factor = (0.45 if isotropic else 0.35) * sensing.sampled_share**0.17 * sensing.coverage**0.34
    # Zero is a fixed point of the law too, so the weight comes down from above, and not too fast.
    current = weight or max(sweep.noise / 2, _FIRST_WEIGHT)
    rounds, moved, fitted = 0, math.inf, sweep.wiener
    while moved > tolerance and rounds < _MAX_ROUNDS:
        shares = sensing.precisions / (sensing.precisions + current / _THRESHOLD)
        change, misfit = sensing.correction(target, sweep.aim(fitted), shares)
        fitted = target + change
        moved = _denoise(target, change, image, multiplier, flow, sweep.floor, isotropic)
        if weight is None:
            noise = _left_over(misfit, shares, sensing.precisions)
            wanted = factor * noise**1.1 / max(_mean_gradient(image), 0.05) ** 0.29
            previous, current = current, max(wanted, current / 2, 0.15 * sweep.noise)
            moved += abs(current - previous)
        rounds += 1
    return TvSolution(image, current)


@njit(cache=True, nogil=True, fastmath=True)
def _left_over(misfit: Floats, shares: Floats, precisions: Floats) -> float:
    """The root-mean-square misfit after a data step, weighted as the readings are."""
    total = np.float32(0)
    for k in range(len(misfit)):
        total += precisions[k] * (misfit[k] * (np.float32(1) - shares[k])) ** 2
    return float(np.sqrt(total / len(misfit)))


@njit(cache=True, nogil=True, fastmath=True)
def _mean_gradient(image: Floats) -> float:
    total = np.float32(0)
    for row in range(len(image) - 1):
        here, right, below = image[row], image[row, 1:], image[row + 1]
        for i in range(len(right)):
            total += np.sqrt((right[i] - here[i]) ** 2 + (below[i] - here[i]) ** 2)
    return float(total / image.size)


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _denoise(
    target: Floats,
    change: Floats,
    image: Floats,
    multiplier: Floats,
    flow: Floats,
    floor: float,
    isotropic: bool,
) -> float:
    """The rest of one ADMM round, in place. Returns how far the images still move and disagree."""
    width, pixels = image.shape[1], image.size
    x, u, t, d = image.reshape(-1), multiplier.reshape(-1), target.reshape(-1), change.reshape(-1)
    zero, one, lowest = np.float32(0), np.float32(1), np.float32(floor)
    threshold, step = np.float32(_THRESHOLD), np.float32(0.24 / _THRESHOLD)
    disagreement = zero
    for i in range(pixels):
        gap = t[i] + d[i] - x[i]
        disagreement += gap * gap
        u[i] += x[i] + np.float32(_RELAXATION) * gap

    across, down = flow[0, width:], flow[1, width:]
    left, above = flow[0, width - 1 :], flow[1]
    padded = np.zeros(pixels + width, np.float32)
    right, below = padded[1:], padded[width:]
    has_right, has_below = np.zeros(pixels, np.float32), np.zeros(pixels, np.float32)
    for i in range(pixels - width):
        has_below[i] = step
    for start in range(0, pixels, width):
        for i in range(start, start + width - 1):
            has_right[i] = step
    for remaining in range(_DENOISING_STEPS, -1, -1):
        for i in range(pixels):
            padded[i] = max(u[i] + threshold * (across[i] - left[i] + down[i] - above[i]), lowest)
        if remaining == 0:
            break
        for i in range(pixels):
            a = across[i] + has_right[i] * (right[i] - padded[i])
            b = down[i] + has_below[i] * (below[i] - padded[i])
            if isotropic:
                shrink = one / np.sqrt(max(a * a + b * b, one))
                across[i], down[i] = a * shrink, b * shrink
            else:
                across[i], down[i] = min(max(a, -one), one), min(max(b, -one), one)

    for i in range(pixels):
        disagreement += (padded[i] - x[i]) ** 2
        x[i] = padded[i]
        u[i] -= x[i]
        t[i] = x[i] - u[i]
    return float(np.sqrt(disagreement / pixels))
