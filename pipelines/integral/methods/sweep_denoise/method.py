"""`sweep-denoise`: merge the views that see each pixel, then denoise under the measured noise."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from scotopic.config.frames import Output
from scotopic.config.integral.pipeline import MethodSettings
from scotopic.pipelines.integral.bands import Image, Index, bin_pixels, run_in_bands
from scotopic.pipelines.integral.depth.disparity import DisparityMap
from scotopic.pipelines.integral.methods.sweep_denoise.denoise import MergedNoise, denoise, keep_clear_detail
from scotopic.pipelines.integral.methods.sweep_denoise.network import Network, load_network
from scotopic.pipelines.integral.methods.sweep_denoise.resample import merge_sharply
from scotopic.pipelines.integral.preparation.hot_pixels import hot_pixels_hidden
from scotopic.pipelines.integral.preparation.noise import NoiseModel, fit_noise, sample_rows
from scotopic.pipelines.integral.preparation.views import Views
from scotopic.pipelines.integral.refocusing.all_in_focus import find_visible, steadied
from scotopic.pipelines.integral.refocusing.gather import gather

_MISMATCH_MARGIN = 1.2
"""The central view overrules the merged image where they differ by this share more than its noise does.

That is in one channel. More of them measure the difference better, and so need less.
"""
_ALIGNED_PX = 0.25


def sweep_denoise(
    *,
    stored: Views,
    found: DisparityMap,
    hot_pixels: tuple[Index, ...],
    disparities_px: Sequence[float],
    noise: NoiseModel | None,
    settings: MethodSettings,
    progress: Callable[[float], None],
) -> dict[str, Output]:
    """The noise of one view is estimated if not given."""
    views, network = stored.moved_to(found.offsets), load_network(settings.device)
    take = views.result_memory.take
    sharp, planes = take(*views.shape), take(len(disparities_px), *views.shape)
    scratch = take(1, views.channels, views.height, views.width)
    room = take(scratch.size // 3)
    with hot_pixels_hidden(views, hot_pixels):
        noise = _all_in_focus(views, found, noise, network, sharp.reshape(scratch.shape), scratch, room)
        _interleave(scratch[0], sharp)
        for index, disparity in enumerate(disparities_px):
            progress((index + 2) / (len(planes) + 2))
            gather(views, [np.full((1, 1), disparity)], scratch, subpixel=True)
            shifts = disparity * views.offsets
            blur = float(np.mean(shifts % 1 * (1 - shifts % 1)))
            merged_noise = MergedNoise(noise.scaled(1 / views.count), _border_excess(views, shifts), blur)
            _interleave(denoise(scratch[0], merged_noise, network, room), planes[index])
    estimates = {
        "noise_gain": noise.gain.ravel().tolist(),
        "noise_read_variance": noise.read_variance.ravel().tolist(),
    }
    return {"all_in_focus": Output(sharp, meta=estimates), "planes": Output(planes)}


def _all_in_focus(
    views: Views,
    found: DisparityMap,
    noise: NoiseModel | None,
    network: Network,
    merged: Image,
    result: Image,
    room: Image,
) -> NoiseModel:
    """Fill `result`, with `merged` as working space. Both are (1, channel, H, W). `room` is for `denoise`."""
    disparity, visible = steadied(views, found), find_visible(views, found)
    excess = (views.count / visible.sum(axis=0)).astype(np.float32)
    if views.binning == 1:
        merge_sharply(views, disparity, visible, merged[0])
    else:
        gather(views, [disparity], merged, visible=visible)
    visible[:] = False
    visible[views.central] = True
    gather(views, [disparity], result, visible=visible)
    noise = noise or _noise_between(result[0], merged[0], views.count)
    image = denoise(
        merged[0], MergedNoise(noise.scaled(1 / views.count), excess), network, room, thorough=True
    )
    if np.abs(views.offsets[views.central]).max() * np.abs(found.disparity_px).max() < _ALIGNED_PX:
        # Wrong depths, reflections and blur all show as a difference that noise cannot explain.
        threshold = 1 + _MISMATCH_MARGIN / views.channels**0.5
        keep_clear_detail(result[0], image, noise, np.ones((1, 1), np.float32), threshold)
    else:
        result[0] = image
    return noise


def _noise_between(central: Image, merged: Image, count: int) -> NoiseModel:
    """Fit the noise to what one view has and the mean of all has not, which leaves out the scene's texture.

    Binning first measures it at the scale that matters, also where JPEG has removed its finest grain.
    """
    view, mean = (bin_pixels(sample_rows(image, 2), 2) for image in (central, merged))
    if count == 1:
        return fit_noise(view, view).scaled(4)
    return fit_noise(view - mean, mean).scaled(4 * count / (count - 1))


def _border_excess(views: Views, shifts: NDArray[np.float64]) -> Image:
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
