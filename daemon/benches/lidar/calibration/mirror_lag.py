"""How long a scan's mirrors trail their command."""

import numpy as np
from pydantic import Field

from scotopic.config.errors import InputError
from scotopic.config.frames import Output
from scotopic.config.lidar.timing import MIRRORS
from scotopic.config.settings import Settings
from scotopic.daemon.benches.lidar.calibration.capture import accepts, expose, is_scanned, mirrors_of
from scotopic.daemon.calibration import Bench, Findings, Procedure
from scotopic.pipelines.lidar.calibration.mirror_lag import line_shift_px

_ROUNDS = 2
"""The second measures what the first has left."""
_KEY = f"devices.{MIRRORS}.lag_us"


class LagParameters(Settings):
    duration_s: float = Field(2.0, ge=0.05, le=600)
    """Length of each of two exposures, in whole passes."""


def _measure(bench: Bench, parameters: LagParameters) -> Findings:
    rig, mirrors = bench.rig, mirrors_of(bench.rig)
    bench.stage(target="tank", motion_speed=0.0)
    lag_us, pictures = mirrors.lag_us, {}
    for done, name in enumerate(("before", "after")):
        bench.set({f"devices.{MIRRORS}.bidirectional": True, _KEY: lag_us})
        tally = expose(bench, parameters.duration_s, (done / _ROUNDS, (done + 1) / _ROUNDS)).tally
        rates_hz = (tally.counts.sum(axis=1) * 1e9 / tally.exposure_ns.clip(1)).reshape(tally.shape)
        pictures[name] = Output(rates_hz.astype(np.float32), "Hz")
        shift_px = line_shift_px(rates_hz)
        # Forward lines are late to the right, and backward ones to the left.
        lag_us = round(max(lag_us + shift_px / 2 * mirrors.dwell_us, 0.0), 1)
        if not accepts(rig, {_KEY: lag_us}):
            raise InputError(f"a lag of {lag_us:g} us is implausible; check that the scene stands still")
    lines = [
        f"the mirrors trail their command by {lag_us:.0f} us; the rig assumed {mirrors.lag_us:g}",
        f"in the second exposure, forward and backward lines lay {abs(shift_px):.2f} pixels apart",
    ]
    return Findings(lines, settings={_KEY: lag_us}, pictures=pictures)


MIRROR_LAG = Procedure(
    name="mirror-lag",
    title="The mirrors' lag",
    setup="Put something still in the region, with upright edges between bright and dark.",
    parameters=LagParameters,
    measure=_measure,
    stores=("mirror_lag_settings",),
    needs_emission=True,
    suits=is_scanned,
)
