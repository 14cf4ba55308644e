"""The live default window against fixed ones, on the simulated bench, for still and for moving objects."""

from dataclasses import replace

import numpy as np
from trials import SEEDS, report

from scotopic.pipelines.lidar.live import LidarPipeline
from scotopic.testing import local_bench

WINDOWS = (1, 2, 4, 8, 16, 64)
CYCLES, SCORED = 80, range(64, 80, 4)
TOLERANCE_M = 0.0186
STILL, MOVING = (1, 5), (2, 3, 4)
"""The labels of the plate and the pipe, and of the buoy, the ring and the fish."""


def session(brightness, speed, seed):
    changes = {"scene.brightness": brightness, "scene.motion_speed": speed, "scene.seed": seed}
    with local_bench("sim-lidar", changes) as bench:
        blocks = [(block, bench.truth() if block.ends_cycle else None) for block in bench.blocks(CYCLES)]
        return replace(bench.rig, scene=None), blocks


def missed(rig, blocks, window_cycles):
    """The % of the still objects' and of the moving objects' pixels, as they lie at each cycle's end."""
    pipeline = LidarPipeline(rig.pipelines["pooled"].model_copy(update={"window_cycles": window_cycles}), rig)
    shares = []
    for block, truth in blocks:
        if pipeline.accumulate(block) and block.cycle in SCORED:
            errors_m = abs(pipeline.reconstruct().outputs["depth_m"].data - truth["depth_m"].data)
            shares.append(
                [
                    np.mean(~(errors_m[np.isin(truth["labels"].data, each)] <= TOLERANCE_M))
                    for each in (STILL, MOVING)
                ]
            )
    return 100 * np.mean(shares, axis=0)


def main():
    for brightness, speed in ((0.05, 0), (0.05, 1), (0.05, 4), (0.4, 1), (0.4, 4)):
        sessions = (session(brightness, speed, seed) for seed in SEEDS[:3])
        shares = np.mean(
            [[missed(*each, window) for window in (None, *WINDOWS)] for each in sessions], axis=0
        )
        for kind, ours, theirs in zip(
            ("plate and pipe", "buoy, ring and fish"), shares[0], shares[1:].T, strict=True
        ):
            target = (
                f"1.1 x {theirs.min():.1f}, with {WINDOWS[theirs.argmin()]} cycles; {theirs[0]:.1f} with 1"
            )
            report(
                f"brightness {brightness}, speed {speed}, {kind}",
                f"{ours:.1f} % missed",
                target,
                ours <= 1.1 * theirs.min(),
            )


if __name__ == "__main__":
    main()
