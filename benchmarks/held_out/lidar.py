"""Held-out LiDAR quality: python lidar.py [SEED]

In air, with one surface a pixel: a motorcycle's measured depths, a panelled wall whose reflectivity spans two
decades, a hedge, cables before a facade, a hillside, and single histograms. Under water: a statue, a shoal
and a pipe with a handwheel, in backscatter that rises and decays. Methods are told only the peak's width.
"""

import sys
from collections import defaultdict
from functools import partial
from itertools import product

import numpy as np
from scipy import ndimage
from skimage import data, draw, transform

from scotopic.pipelines.lidar import from_cube, gaussian_pulse, reconstruct

SIDE_PX, BINS, BIN_PS, SINGLES = 64, 320, 50, 500
BIN_M = 299_792_458 * BIN_PS * 1e-12 / 2
AIR_PHOTONS = [(1, 20), (4, 4), (20, 40), (400, 20)]  # Signal and background, in the mean pixel.
WATER_PHOTONS = [(1.2, 100), (2, 100), (5, 100), (30, 100), (3, 10)]
DELAY_BINS = np.arange(-BINS, BINS, 0.05)
rng = np.random.default_rng(int(sys.argv[1]) if len(sys.argv) > 1 else 0)


def responses():
    def peak(at_bins, fwhm_bins=4):
        return 0.5 ** (2 * (DELAY_BINS - at_bins) / fwhm_bins) ** 2

    tail = ndimage.gaussian_filter1d((DELAY_BINS >= 0) * np.exp(-abs(DELAY_BINS) / 14), 34)
    yield "Gaussian", peak(0)
    yield "tail", 0.7 * peak(0) / peak(0).sum() + 0.3 * tail / tail.sum()
    yield "hump", peak(0) + 0.2 * peak(23, 7)
    yield "side lobes", peak(0) + 0.4 * (peak(-13) + peak(13)) + 0.12 * (peak(-26) + peak(26))


def shrink(picture, blend=True):
    resize = transform.resize_local_mean if blend else partial(transform.resize, order=0, anti_aliasing=False)
    return resize(picture.astype(float), (SIDE_PX, SIDE_PX))


def air_scenes():
    """Each scene's name, depth in bins and reflectivity."""
    y, x = np.mgrid[:SIDE_PX, :SIDE_PX] / SIDE_PX
    view, _, disparity_px = data.stereo_motorcycle()
    known = np.isfinite(disparity_px)
    nearest = ndimage.distance_transform_edt(~known, return_distances=False, return_indices=True)
    crop = np.s_[:, (left := rng.integers(240)) : left + 500]
    range_au = shrink(1 / (disparity_px[tuple(nearest)][crop] + 31), blend=False)
    yield "motorcycle", 250 * range_au / range_au.max(), shrink(view[crop].mean(axis=2)) ** 2.2
    panels = shrink(10 ** rng.uniform(-2, 0, (9, 7)), blend=False)
    yield "panels", rng.uniform(80, 200) + 14 * x + 9 * (y > 0.6), panels
    depth_bins, albedo = 230 + 10 * x, shrink(data.brick()) / 500
    for leaf_bins in np.sort(rng.uniform(70, 190, SIDE_PX**2 // 16))[::-1]:
        leaf = draw.ellipse(*rng.uniform([0, 0, 1, 1], [SIDE_PX, SIDE_PX, 2.5, 5]), y.shape, 3 * rng.random())
        depth_bins[leaf] = leaf_bins + rng.normal(0, 30) * (x[leaf] - x[leaf].mean())
        albedo[leaf] = rng.random()
    yield "hedge", depth_bins, 0.1 + albedo
    depth_bins, albedo = 210 + 25 * x + 8 * ((x * 4 % 1 > 0.6) & (y * 3 % 1 > 0.5)), shrink(data.brick())
    for low, sag, at, cable_bins in rng.uniform([0.3, 0.2, 0.2, 60], [0.95, 0.7, 0.8, 160], (5, 4)):
        cable = abs(y - low + sag * (x - at) ** 2) < 0.6 / SIDE_PX
        depth_bins[cable], albedo[cable] = cable_bins + 20 * x[cable], 80
    yield "cables", depth_bins, albedo
    relief = ndimage.gaussian_filter(rng.normal(size=y.shape), 5)
    yield "hillside", 50 + 50 / (y + 0.27) + 12 * x + 4 * relief / relief.std(), shrink(data.gravel())


def water_scenes():
    """Each scene's depth in bins and the share of each pixel that it covers."""
    y, x = np.mgrid[: 4 * SIDE_PX, : 4 * SIDE_PX] / (4 * SIDE_PX)
    statue = shrink(np.pad(~data.horse(), 30)).clip(0, 1)
    yield rng.uniform(130, 200) - 1.2 * ndimage.distance_transform_edt(statue > 0.5), statue
    fish_bins = np.zeros(y.shape)
    for at_bins in np.sort(rng.uniform(110, 240, 6))[::-1]:  # Far to near, so that near ones hide far ones.
        row, column = rng.uniform([0.1, 0.2], [0.9, 0.8])
        fish = np.hypot((y - row) / 0.08, (x - column) / 0.2) < 1
        fish_bins[fish] = at_bins + rng.normal(0, 20) * (x[fish] - column)
    yield shrink(ndimage.maximum_filter(fish_bins, 5), blend=False), shrink(fish_bins > 0)
    pipe, wheel = abs(y - 0.65 - 0.15 * x) < 0.13, abs(np.hypot(y - 0.3, x - 0.5) - 0.17) < 0.05
    stem = (abs(x - 0.5) < 0.04) & (y > 0.15) & (y < 0.7)
    yield rng.uniform(130, 200) + 24 * shrink(x), shrink(pipe | wheel | stem)


def expose(depth_bins, signal_photons, background_per_bin, response):
    """Counts, and the main peak's width in bins. The response's highest point marks the surface."""
    delay_bins = np.arange(BINS) - depth_bins[..., None] + DELAY_BINS[response.argmax()]
    echo = np.interp(delay_bins, DELAY_BINS, response / (0.05 * response.sum()))
    counts = rng.poisson(signal_photons[..., None] * echo + background_per_bin)
    return counts, 0.05 * np.sum(response > response.max() / 2)


def measure(counts, fwhm_bins, depth_bins, method="pooled-likelihood"):
    """The error in bins (NaN for no answer), and all outputs."""
    found = reconstruct(from_cube(counts), gaussian_pulse(fwhm_bins), method)
    outputs = {name: out.data for name, out in found.outputs(bin_width_ps=BIN_PS, refractive_index=1).items()}
    return abs(outputs["depth_m"] / BIN_M - depth_bins), outputs


def missed_percent(error_bins):
    return 100 * np.mean(~(np.asarray(error_bins) <= 3))


def show(label, figure, target, met):
    print(f"{label}: {figure}; target {target}: {'met' if met else 'MISSED'}", flush=True)


def claims(error_bins, outputs, fwhm_bins, surface):
    """For each answer: its confidence, whether it is right, and whether two sigmas hold a surface's error."""
    right = surface & (error_bins <= 0.75 * fwhm_bins)
    held = np.where(surface, error_bins * BIN_M <= 2 * outputs["depth_sigma_m"], np.nan)
    return np.stack([outputs["confidence"], right, held], axis=-1)[np.isfinite(error_bins)]


def in_air(answers):
    loss_points, scenes = {}, list(air_scenes())
    for (shape, response), (signal, background) in product(responses(), AIR_PHOTONS):
        case = f"{shape}, {signal}:{background}"
        for name, depth_bins, albedo in scenes:
            lit = albedo / albedo.mean()  # Half of the background is sunlight off the scene, half is not.
            ambient = background / BINS * (1 + lit[..., None]) / 2
            counts, fwhm_bins = expose(depth_bins, signal * lit, ambient, response)
            error_bins, outputs = measure(counts, fwhm_bins, depth_bins)
            plain = [measure(counts, fwhm_bins, depth_bins, m)[0] for m in ("xcorr", "sum-xcorr")]
            loss_points[f"{name}, {case}"] = missed_percent(error_bins) - min(map(missed_percent, plain))
            answers[f"air {signal}:{background}"].append(claims(error_bins, outputs, fwhm_bins, True))
        depth_bins = rng.uniform(40, BINS - 60, (SINGLES, 1, 1))
        counts, fwhm_bins = expose(depth_bins, np.array(signal), background / BINS, response)
        ours, plain = (  # A single histogram has no neighbours, so `sum-xcorr` is `xcorr`.
            missed_percent([measure(c, fwhm_bins, d, m)[0] for c, d in zip(counts, depth_bins, strict=True)])
            for m in ("pooled-likelihood", "xcorr")
        )
        loss_points[f"single histogram, {case}"] = ours - plain
    lost = {case: points for case, points in loss_points.items() if points > 1 + 1e-9}
    show("Cases that lose over 1 point", f"{len(lost)} of {len(loss_points)}", 0, not lost)
    worst = max(loss_points, key=loss_points.get)
    show(f"Worst case ({worst})", f"{loss_points[worst]:+.1f} points", "at most +1", not lost)
    for case, points in lost.items():
        print(f"  {case}: {points:+.1f}")


def under_water(answers):
    y, x = np.mgrid[:SIDE_PX, :SIDE_PX] / SIDE_PX - 0.5
    beam, time_bins = np.exp(-(x**2 + y**2)), np.arange(BINS)
    scatter = time_bins**2 * np.exp(-time_bins / 42) + 40  # The beam enters the field of view, then fades.
    scatter = (beam / beam.mean())[..., None] * scatter / scatter.sum()
    missed, invented, response = {True: [], False: []}, {}, dict(responses())["Gaussian"]
    for (scene, (depth_bins, cover)), shadows, (signal, background) in product(
        enumerate(water_scenes()), missed, WATER_PHOTONS
    ):
        # Pixels that an outline barely touches count as neither surface nor open water.
        surface, touched = cover >= 0.5, cover > 0
        lit = cover * beam * shrink(data.gravel())
        unblocked = 1 - shadows * cover[..., None] * (time_bins > depth_bins[..., None])
        echo_photons = signal * lit / lit[surface].mean()
        counts, fwhm_bins = expose(depth_bins, echo_photons, background * scatter * unblocked, response)
        error_bins, outputs = measure(counts, fwhm_bins, depth_bins)
        case = f"scene {scene}, {signal}:{background}, {'shadow' if shadows else 'no shadow'}"
        invented[case] = 100 * np.isfinite(error_bins[~touched]).mean()
        answers[f"water {signal}:{background}"].append(claims(error_bins, outputs, fwhm_bins, touched))
        if (signal, background) == WATER_PHOTONS[0]:
            missed[shadows].append(missed_percent(error_bins[surface]))
    for shadows, each in missed.items():
        label = f"Missed under water at 1.2:100, {'with' if shadows else 'without'} shadows"
        show(label, f"{np.mean(each):.1f} % (worst {max(each):.1f})", "at most 10 %", np.mean(each) <= 10)
    worst = max(invented, key=invented.get)
    show(f"Most water invented ({worst})", f"{invented[worst]:.1f} %", "at most 5 %", invented[worst] <= 5)


def honesty(answers):
    for level, each in answers.items():
        held = 100 * np.nanmean(np.concatenate(each)[:, 2])
        show(f"Errors within two sigma, {level}", f"{held:.1f} %", "95 +- 3 %", abs(held - 95) <= 3)
    confidence, right, _ = np.concatenate([one for each in answers.values() for one in each]).T
    edges = [0, 0.3, 0.5, 0.7, 0.9, 0.99, 1]
    for band in np.unique(bands := np.digitize(confidence, edges[1:-1])):
        said, was = 100 * confidence[bands == band].mean(), 100 * right[bands == band].mean()
        slack = min(5, 1 + (100 - said) / 2)  # Five points would hide overconfidence near certainty.
        label = f"Confidence {edges[band]} to {edges[band + 1]}, {np.sum(bands == band)} answers"
        show(label, f"{was:.1f} % right", f"{said:.1f} +- {slack:.1f} %", abs(was - said) <= slack)


if __name__ == "__main__":
    answers_by_light = defaultdict(list)
    in_air(answers_by_light)
    under_water(answers_by_light)
    honesty(answers_by_light)
