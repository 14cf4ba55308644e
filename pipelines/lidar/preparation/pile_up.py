"""A photon blinds its detector, so early light hides late light and bright echoes seem nearer."""

import numpy as np

from scotopic.config.lidar.timing import FrameTiming
from scotopic.pipelines.lidar.kernel import Doubles, Floats
from scotopic.pipelines.lidar.preparation.code_counts import CodeCounts


def photons_per_frame(detections: Doubles, frames: int) -> Doubles:
    """The mean number of photons behind `detections`, when a frame reports at most one."""
    return -np.log1p(-np.minimum(detections, frames - 0.5) / frames)


def armed_pulses(detections: Doubles, frames: int, pulses_per_frame: float) -> Doubles:
    """How many laser pulses found each pixel still waiting for its frame's photon."""
    detections = np.maximum(detections, 1e-6)
    return detections / -np.expm1(-photons_per_frame(detections, frames) / pulses_per_frame)


def blinded_pulses(
    counts: CodeCounts, timing: FrameTiming, dead_time_ps: float, gated: Floats, start_ps: float
) -> Doubles:
    """For a detector that recovers by itself: the pulses to leave out for Coates's correction.

    They are those that found it blind at each pixel's highest bin, less the earlier photons of `gated`, which
    the correction itself takes off. `gated` is (pixel, bin), from `start_ps`.
    """
    pixels, peaks = np.arange(len(gated)), gated.argmax(axis=1)
    totals = counts[:, : timing.code_count].cumsum(axis=1, dtype=np.uint32)

    def detected_by(time_ps: Doubles) -> Doubles:
        periods, within_ps = np.divmod(time_ps, timing.sync_period_ps)
        codes = np.minimum(within_ps / timing.bin_width_ps, timing.code_count - 1).astype(np.intp)
        detected: Doubles = periods * totals[:, -1] + totals[pixels, codes]
        return detected

    peak_ps = timing.interval_ps(start_ps + (peaks - 0.5) * timing.bin_width_ps)
    in_gate = gated.cumsum(axis=1)[pixels, peaks] - gated[pixels, peaks]
    blinded: Doubles = (detected_by(peak_ps) - detected_by(peak_ps - dead_time_ps)) - in_gate
    return blinded
