"""TV against pylops and pyproximal at equal PSNR, frame rates of the networks, and memory at 128x128.

Needs the packages in peers.txt. Times are of processor use, so run it with one thread (OMP_NUM_THREADS=1).
"""

import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from itertools import product

import numpy as np
import psutil
import pylops
import pyproximal
from pylops.optimization.sparsity import splitbregman
from pyproximal.optimization.primaldual import PrimalDual

from scotopic.config.single_pixel.patterns import PatternSet
from scotopic.config.single_pixel.pipeline import SinglePixelPipelineSettings
from scotopic.pipelines.metrics import psnr_db
from scotopic.pipelines.single_pixel.forward import noisy_readings
from scotopic.pipelines.single_pixel.methods import Reconstructor
from scotopic.pipelines.single_pixel.sweep import analyse_sweep, factorise
from scotopic.pipelines.single_pixel.tv import TOLERANCE, solve_tv
from scotopic.pipelines.single_pixel.walsh import walsh_transform
from scotopic.simulators.single_pixel.targets import target_image

TARGET_RATIO = 20
EQUAL_DB = 0.1
SNR_DB = 25.0


def best_time_s(work: Callable[[], object], repeats: int = 3) -> float:
    """Of one call, from batches long enough for a coarse clock."""
    work()
    times = []
    for _ in range(repeats):
        start, calls = time.process_time(), 0
        while (spent := time.process_time() - start) < 0.1:
            work()
            calls += 1
        times.append(spent / calls)
    return min(times)


class Peers:
    """Given every advantage: centred and normalised patterns, the scene's mean as the start, and float32."""

    def __init__(self, masks, readings) -> None:
        self.shape = masks.shape[1:]
        matrix = masks.reshape(len(masks), -1)
        self.start = np.full(matrix.shape[1], readings.mean() / matrix.sum(axis=1).mean(), np.float32)
        matrix = matrix - matrix.mean(axis=0)
        norm = np.linalg.norm(matrix, 2)
        self.operator = pylops.MatrixMult(matrix / norm, dtype="float32")
        self.data = (readings - readings.mean()) / norm

    def pyproximal(self, weight: float, balance: float, steps: int):
        gradient = pylops.Gradient(self.shape, edge=False, kind="forward", dtype="float32")
        # Scaled so that the data block is as strong as the gradient, whose norm is sqrt(8).
        stacked = pylops.VStack([8**0.5 * self.operator, gradient])
        terms = [pyproximal.L2(b=8**0.5 * self.data, sigma=1 / (8 * weight)), pyproximal.L21(ndim=2)]
        penalty = pyproximal.VStack(terms, nn=[len(self.data), 2 * self.start.size])
        image = PrimalDual(
            pyproximal.Box(0, np.inf),
            penalty,
            stacked,
            self.start,
            balance / 3.5,
            1 / (3.5 * balance),
            niter=steps,
        )
        return image.reshape(self.shape)

    def pylops(self, weight: float, balance: float, steps: int):
        derivatives = [
            pylops.FirstDerivative(self.shape, axis, edge=False, kind="forward", dtype="float32")
            for axis in (0, 1)
        ]
        image = splitbregman(
            self.operator,
            self.data,
            derivatives,
            x0=self.start,
            niter_outer=max(steps // 5, 1),
            niter_inner=1,
            mu=balance**2 / weight,
            epsRL1s=[balance] * 2,
            tol=0,
            iter_lim=5,
        )[0]
        return np.maximum(image, 0).reshape(self.shape)


def quickest(solve, settings, efforts, scene, goal_db: float) -> tuple[float, float]:
    """Time and PSNR of the least effort at which any setting reaches the goal, or else of the greatest."""
    for index, effort in enumerate(efforts):
        ranked = sorted(((psnr_db(solve(*each, effort), scene), each) for each in settings), reverse=True)
        if ranked[0][0] >= goal_db:
            break
        if index >= 3:
            settings = [each for _, each in ranked[:5]]
    return best_time_s(partial(solve, *ranked[0][1], effort)), ranked[0][0]


def compare_tv(target: str, size: int, count: int) -> None:
    """Every solver gets the settings and the early stop that reach our default's PSNR soonest."""
    patterns, scene = PatternSet.named("random", size, count), target_image(target, size)
    masks = patterns.masks().astype(np.float32)
    readings = noisy_readings(masks, scene, SNR_DB, np.random.default_rng(100))
    sensing = factorise(patterns)

    def ours(weight: float | None = None, tolerance: float = TOLERANCE):
        sweep = analyse_sweep(sensing, readings)
        return sweep.light(solve_tv(sweep, weight=weight, tolerance=tolerance).image)

    default_s, default_db = best_time_s(ours), psnr_db(ours(), scene)
    goal_db, weights = default_db - EQUAL_DB, (0.0005, 0.0015, 0.004)
    tolerances = (0.02, 0.013, 0.009, 0.006, 0.004, 0.0025, 0.0015, TOLERANCE)
    our_s, our_db = quickest(ours, [(weight,) for weight in (*weights, 0.008)], tolerances, scene, goal_db)
    print(
        f"TV, {target}, {count} random patterns of {size}x{size}: {our_s * 1e3:.2f} ms, {our_db:.2f} dB; "
        f"untuned {default_s * 1e3:.2f} ms, {default_db:.2f} dB"
    )
    peers = Peers(masks, readings)
    for solve, balances in ((peers.pyproximal, (0.03, 0.1, 0.3)), (peers.pylops, (0.02, 0.06, 0.2))):
        settings = list(product(weights, balances))
        peer_s, peer_db = quickest(solve, settings, (15, 25, 40, 60, 90, 140, 220), scene, goal_db)
        print(
            f"  {solve.__name__}: {peer_s * 1e3:.1f} ms, {peer_db:.2f} dB; ratio {peer_s / our_s:.0f} "
            f"(target {TARGET_RATIO}), {peer_s / default_s:.0f} against ours untuned",
            flush=True,
        )


def print_frame_rate(method, name: str, size: int, count: int, target_per_s: int) -> None:
    patterns = PatternSet.named(name, size, count)
    scene, masks = target_image("cameraman", size), patterns.masks().astype(np.float32)
    readings = noisy_readings(masks, scene, SNR_DB, np.random.default_rng(100))
    spent_s = best_time_s(
        partial(Reconstructor(patterns, SinglePixelPipelineSettings(method=method)), readings)
    )
    print(f"{method}, {count} {name} of {size}x{size}: {1 / spent_s:.0f} frames/s (target {target_per_s})")


def print_large_hadamard(method) -> None:
    tracemalloc.start()
    patterns = PatternSet.named("hadamard-zigzag", 128)
    readings = walsh_transform(target_image("cameraman", 128)).ravel()[patterns.hadamard_rows]
    work = partial(Reconstructor(patterns, SinglePixelPipelineSettings(method=method)), readings)
    work()
    peak_mb = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    print(
        f"{method}, all Hadamard patterns of 128x128: {best_time_s(work) * 1e3:.1f} ms; arrays peak at "
        f"{peak_mb:.0f} MB, the process holds {psutil.Process().memory_info().rss / 1e6:.0f} MB (limit 1000)"
    )


def main() -> None:
    print_large_hadamard("tv")
    print_large_hadamard("unrolled")
    print_frame_rate("cs-srcnn", "random", 32, 300, 100)
    print_frame_rate("unrolled", "hadamard-zigzag", 32, 300, 100)
    print_frame_rate("unrolled", "hadamard-zigzag", 64, 1200, 30)
    for target in ("cameraman", "G"):
        compare_tv(target, 32, 300)
    compare_tv("cameraman", 64, 1200)


if __name__ == "__main__":
    main()
