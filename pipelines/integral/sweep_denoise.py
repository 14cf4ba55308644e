"""`sweep-denoise`: merge the views that see each pixel, then denoise under the measured noise."""

from collections.abc import Callable, Sequence

import numpy as np

from scotopic.pipelines.integral.bands import Image, bin_pixels, run_in_bands
from scotopic.pipelines.integral.denoise import MergedNoise, denoise, keep_clear_detail
from scotopic.pipelines.integral.disparity import DisparityMap
from scotopic.pipelines.integral.merge import find_visible
from scotopic.pipelines.integral.noise import NoiseModel, fit_noise, sample_rows
from scotopic.pipelines.integral.vcr import gather
from scotopic.pipelines.integral.views import Views

_MISMATCH_THRESHOLD = 2.2
"""The central view overrules the merged image where they differ by this many times its noise variance."""
_ALIGNED_PX = 0.25


def denoised_all_in_focus(
    views: Views, found: DisparityMap, noise: NoiseModel | None = None
) -> tuple[Image, NoiseModel]:
    """The image as (H, W[, 3]), and the noise of one view, which is estimated unless it is given."""
    visible = find_visible(views, found)
    excess = (views.count / visible.sum(axis=0)).astype(np.float32)
    merged, central = np.empty((2, 1, views.channels, views.height, views.width), np.float32)
    gather(views, [found.disparity_px], merged, visible=visible)
    visible[:] = False
    visible[views.central] = True
    gather(views, [found.disparity_px], central, visible=visible)
    noise = noise or _noise_between(central[0], merged[0], views.count)
    image = denoise(merged[0], MergedNoise(noise.scaled(1 / views.count), excess))
    if np.abs(views.offsets[views.central]).max() * np.abs(found.disparity_px).max() < _ALIGNED_PX:
        # Wrong depths, reflections and blur all show as a difference that noise cannot explain.
        keep_clear_detail(central[0], image, noise, np.ones((1, 1), np.float32), _MISMATCH_THRESHOLD)
        image = central[0]
    result = np.empty(views.shape, np.float32)
    _interleave(image, result)
    return result, noise


def denoised_planes(
    views: Views, disparities_px: Sequence[float], noise: NoiseModel, progress: Callable[[float], None]
) -> Image:
    """Focal planes as (plane, H, W[, 3]), given the noise of one view."""
    planes = np.empty((len(disparities_px), *views.shape), np.float32)
    merged = np.empty((1, views.channels, views.height, views.width), np.float32)
    for index, disparity in enumerate(disparities_px):
        gather(views, [np.full((1, 1), disparity)], merged, subpixel=True)
        shifts = disparity * views.offsets
        blur = float(np.mean(shifts % 1 * (1 - shifts % 1)))
        merged_noise = MergedNoise(noise.scaled(1 / views.count), _border_excess(views, shifts), blur)
        _interleave(denoise(merged[0], merged_noise), planes[index])
        progress((index + 1) / len(planes))
    return planes


def _noise_between(central: Image, merged: Image, count: int) -> NoiseModel:
    """Fit the noise to what one view has and the mean of all has not, which leaves out the scene's texture.

    Binning first measures it at the scale that matters, also where JPEG has removed its finest grain.
    """
    view, mean = (bin_pixels(sample_rows(image, 2), 2) for image in (central, merged))
    if count == 1:
        return fit_noise(view, view).scaled(4)
    return fit_noise(view - mean, mean).scaled(4 * count / (count - 1))


def _border_excess(views: Views, shifts: np.typing.NDArray[np.float64]) -> Image:
    inside = []
    for length, shift in zip(views.binned.shape[:2], shifts.T / views.binning, strict=True):
        source = np.arange(length) - shift[:, None]
        inside.append(((source >= 0) & (source <= length - 1)).astype(np.float32))
    excess: Image = views.count / np.maximum(inside[0].T @ inside[1], 1)
    return excess


def _interleave(planar: Image, result: Image) -> None:
    pixels = np.atleast_3d(result)

    def copy(first: int, stop: int) -> None:
        for channel, values in enumerate(planar):
            pixels[first:stop, :, channel] = values[first:stop]

    run_in_bands(copy, len(result), max(1, 50_000 // result.shape[1]))
