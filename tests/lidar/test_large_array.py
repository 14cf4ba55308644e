"""`sim-lidar-large`, and the window that spares it sums."""

import numpy as np

from scotopic.pipelines.lidar.preparation.window import SlidingWindow, Tally
from scotopic.testing import local_bench


def test_a_cycle_of_the_large_array_gives_true_depths():
    with local_bench("sim-lidar-large", {"pipelines.pooled.method": "xcorr"}) as bench:
        (result,) = bench.results("pooled", list(bench.blocks(1)))
        truth_m = bench.truth()["depth_m"].data
    errors_m = np.abs(result.outputs["depth_m"].data - truth_m)
    assert (result.stop_frame, errors_m.shape) == (3600, (192, 128))
    assert np.mean(errors_m[np.isfinite(truth_m)] < 0.02) > 0.8


def test_the_total_is_the_sum_of_the_kept_cycles_as_the_window_changes():
    rng, window, kept = np.random.default_rng(0), SlidingWindow(Tally((1, 1), 4)), {}
    for cycle in range(300):
        photons, window_cycles = int(rng.integers(3)) * (cycle + 1), int(rng.integers(4))
        window.current.counts[0, 1] = window.current.frames = photons
        if window_cycles:
            window.finish_cycle(cycle, window_cycles)
            kept = {number: count for number, count in kept.items() if number > cycle - window_cycles}
        else:
            window.extend_last_cycle(cycle)
        if photons:
            number = cycle if window_cycles else max(kept, default=cycle)
            kept[number] = kept.get(number, 0) + photons
        assert window.total.counts.sum() == window.total.frames == sum(kept.values())
