"""Frame rates from readings to outputs on one thread, and memory at 128x128."""

import os
import time
import tracemalloc
from collections.abc import Callable
from functools import partial

from scotopic.daemon.processes.threads import thread_limits

os.environ.update(thread_limits(1))

import numpy as np
import psutil

from scotopic.config.single_pixel.patterns import PatternSet
from scotopic.config.single_pixel.pipeline import SinglePixelPipelineSettings
from scotopic.pipelines.single_pixel.methods.reconstructor import Reconstructor
from scotopic.pipelines.single_pixel.preparation.forward import noisy_readings
from scotopic.pipelines.single_pixel.preparation.walsh import walsh_transform
from scotopic.simulators.single_pixel.targets import target_image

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
    patterns = PatternSet.named("hadamard-radial", 128)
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
    print_frame_rate("unrolled", "hadamard-radial", 32, 300, 100)
    print_frame_rate("unrolled", "hadamard-radial", 64, 1200, 30)
    print_frame_rate("unrolled", "hadamard-radial", 64, 300, 125)
    print_frame_rate("unrolled", "hadamard-radial", 128, 328, 30)


if __name__ == "__main__":
    main()
