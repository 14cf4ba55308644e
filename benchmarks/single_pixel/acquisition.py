"""The single-pixel sequence on its emulators: delay, duty, upload checks, and a large sweep's memory."""

import time
from itertools import product

import numpy as np
import psutil

from scotopic.testing import local_bench

SWEEPS = 25
DELAY_TARGET_MS = 5.0
MEMORY_TARGET_MB = 1000


def small_sweeps() -> None:
    with local_bench("sim-single-pixel-random") as bench:
        ends = [(block.time_s, time.time()) for block in bench.blocks(SWEEPS) if block.ends_cycle]
        sampled_s, yielded_s = np.transpose(ends)
        median_ms, worst_ms = np.percentile(yielded_s - sampled_s, [50, 100]) * 1e3
        print(
            f"last sample to readings: median {median_ms:.1f} ms, worst {worst_ms:.1f} ms "
            f"({worst_ms / DELAY_TARGET_MS:.2f} of {DELAY_TARGET_MS:g} ms)"
        )
        showing_s = 300 * bench.device("dmd").settings.period_s
        print(f"patterns on show: {showing_s / np.diff(sampled_s).mean():.1%} of the time")
        print(f"rejected sweeps: {len(bench.warnings)} of {SWEEPS}")


def looped_sweeps() -> None:
    with local_bench("sim-single-pixel-video") as bench:
        ends = [
            (block.time_s, time.time(), time.process_time(), time.thread_time())
            for block in bench.blocks(10 * SWEEPS)
            if block.ends_cycle
        ]
        sampled_s, yielded_s, all_cpu_s, own_cpu_s = np.transpose(ends[1:])
        median_ms, p99_ms = np.percentile(yielded_s - sampled_s, [50, 99]) * 1e3
        print(
            f"looping: {1 / np.diff(sampled_s).mean():.1f} sweeps/s, {len(bench.warnings)} rejected; last "
            f"sample to readings: median {median_ms:.1f} ms, p99 {p99_ms:.1f} ms; CPU for a sweep: "
            f"{np.diff(own_cpu_s).mean() * 1e3:.1f} ms, {np.diff(all_cpu_s).mean() * 1e3:.1f} with emulators"
        )


def upload_checks() -> None:
    """Each trial is a session of one sweep, with a fresh upload whose first image may be spoilt."""
    for power_mw in (20.0, 2.0, 0.5, 0.2, 0.0):
        alarms = {"good": 0, "bad": 0}
        trials = list(product(("G", "cameraman", "moving"), (0.0, 20.0, 60.0), alarms))
        with local_bench("sim-single-pixel-random", {"scene.laser_power_mw": power_mw}) as bench:
            for seed, (target, ntu, upload) in enumerate(trials):
                bench.set({"scene.target": target, "scene.turbidity_ntu": ntu, "sequence.seed": seed})
                if upload == "bad":
                    bench.world.inject("dmd", "corrupt-image")
                next(bench.blocks(1))
                alarms[upload] += any("upload went wrong" in warning for warning in bench.warnings)
                bench.warnings.clear()
                bench.world.repair()
        found = f"{alarms['bad']} of {len(trials) // 2} bad uploads found"
        print(f"{power_mw:g} mW: {found}, {alarms['good']} false alarms")


def whole_hadamard_set() -> None:
    changes = {
        "sequence.patterns": "hadamard-radial",
        "sequence.size": 128,
        "sequence.count": 128**2,
        "dmd.exposure_us": 500,
    }
    process, resident_bytes = psutil.Process(), []
    with local_bench("sim-single-pixel-random", changes) as bench:
        bench.expect = lambda *_, **__: resident_bytes.append(process.memory_info().rss)
        started_s = time.perf_counter()
        *_, readings = bench.blocks(1)
        peak_mb = max(resident_bytes) / 1e6
        print(
            f"{readings.data.size} patterns of 128x128: {time.perf_counter() - started_s:.0f} s, "
            f"{peak_mb:.0f} MB with emulators ({peak_mb / MEMORY_TARGET_MB:.2f} of {MEMORY_TARGET_MB} MB)"
        )


if __name__ == "__main__":
    small_sweeps()
    looped_sweeps()
    upload_checks()
    whole_hadamard_set()
