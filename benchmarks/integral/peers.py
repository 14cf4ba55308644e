"""Sampled PPCI against the same equations in NumPy, disparity against plenpy, and the default method's time.

Needs plenpy from peers.txt. The disparity row needs SCOTOPIC_DATA.
"""

import logging
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import numpy as np

from scotopic.config.integral.pipeline import MethodSettings
from scotopic.pipelines.integral.bands import bin_pixels
from scotopic.pipelines.integral.disparity import estimate_disparity
from scotopic.pipelines.integral.folder import read_folder
from scotopic.pipelines.integral.photon_counting import PhotonCounter, Windows
from scotopic.pipelines.integral.scan import Scan, warm_up_kernels
from scotopic.pipelines.integral.views import Views
from scotopic.simulators.integral.light_field import render_light_field

T = TypeVar("T")


def fastest(work: Callable[[], T], repeats: int = 2) -> tuple[float, T]:
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - start)
    return min(seconds), result


def numpy_ppci(view: np.ndarray, settings: MethodSettings) -> np.ndarray:
    random, light = np.random.default_rng(0), np.maximum(view, 0)
    side = round(settings.window_fraction * view.shape[1])
    tops, lefts = (Windows.along(length, side).starts for length in view.shape[:2])
    windows = [np.s_[top : top + side, left : left + side] for top in tops for left in lefts]
    sums = np.array([light[window].sum(axis=(0, 1)) for window in windows])
    budgets = (
        settings.photons_per_pixel * light[..., 0].size * (sums - sums.min(axis=0)) / np.ptp(sums, axis=0)
    )
    total, overlap = np.zeros(view.shape), np.zeros(view.shape)
    for window, budget, window_sum in zip(windows, budgets, sums, strict=True):
        rate = light[window] * (budget / window_sum)
        mean, variance = rate.mean(axis=(0, 1)), rate.var(axis=(0, 1)) + 1e-30
        total[window] += random.poisson((random.poisson(rate) + mean**2 / variance) / (1 + mean / variance))
        overlap[window] += 1
    return total / overlap


def sampled_ppci() -> None:
    settings = MethodSettings(method="ppci", sampled=True)
    view = render_light_field(seed=100, width_px=1032, rows=1, columns=1, peak_electrons=50.0).views
    ours_s, ours = fastest(lambda: PhotonCounter(Views.from_array(view), settings).update()[0].values(0))
    theirs_s, theirs = fastest(lambda: numpy_ppci(view[0, 0], settings), 1)
    np.testing.assert_allclose(
        bin_pixels(ours, 86), bin_pixels(np.moveaxis(theirs, 2, 0), 86), rtol=0.02, atol=0.02
    )
    print(
        f"sampled PPCI, one 1032 x 688 view: {ours_s:.3f} s; NumPy {theirs_s / ours_s:.1f}x that (target 10x)"
    )


def disparity(folder: Path) -> None:
    logging.disable(logging.INFO)
    from plenpy.lightfields import LightField

    truth = np.frombuffer((folder / "gt_disp_lowres.pfm").read_bytes()[-4 * 512**2 :], "<f4").reshape(
        512, 512
    )[::-1]
    # Each gets the views as it prefers them: plenpy's own loader leaves the sRGB curve in.
    linear, coded = (
        np.moveaxis(read_folder(folder, srgb=srgb)[0].samples, 1, 3).reshape(5, 5, 512, 512, 3).copy()
        for srgb in (True, False)
    )
    contenders = {
        "Scotopic": lambda: estimate_disparity(Views.from_array(linear)).disparity_px,
        "plenpy": lambda: LightField(coded).get_disparity(
            "structure_tensor", "weighted_average", vmin=-4, vmax=4
        )[0],
    }
    seconds = {}
    for name, work in contenders.items():
        seconds[name], found = fastest(work)
        # plenpy has its own sign and scale, so it gets the factor that suits it best.
        scales = np.linspace(-2, 2, 81) if name == "plenpy" else [1]
        errors = min((np.abs(scale * found - truth)[15:-15, 15:-15] for scale in scales), key=np.nanmean)
        rmse = np.sqrt(np.nanmean(errors**2))
        print(f"{name}: {seconds[name]:.2f} s, {np.mean(errors < 0.3):.1%} within 0.3 px, RMSE {rmse:.2f} px")
    print(
        f"disparity on hci-antinous: plenpy takes {seconds['plenpy'] / seconds['Scotopic']:.1f}x (target 2x)"
    )


def default_method() -> None:
    for side, target in ((5, " (target 1)"), (11, "")):
        field = render_light_field(seed=100, rows=side, columns=side, peak_electrons=2.0)
        disparities = [field.geometry.disparity_px(depth, 516) for depth in (450, 530, 610)]
        seconds, _ = fastest(
            lambda views=field.views, at=disparities: Scan(Views.from_array(views)).reconstruct(
                MethodSettings(), at
            )
        )
        print(f"sweep-denoise, {side**2} views of 516 x 344, three planes: {seconds:.2f} s{target}")


def main() -> None:
    warm_up_kernels()
    sampled_ppci()
    default_method()
    if "SCOTOPIC_DATA" in os.environ:
        disparity(Path(os.environ["SCOTOPIC_DATA"]) / "light-field" / "hci-antinous")


if __name__ == "__main__":
    main()
