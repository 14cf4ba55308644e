"""The flaws of one simulated PF32, at the levels seen in public data from real ones."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from scotopic.config.lidar.scene import LidarSceneSettings
from scotopic.config.lidar.timing import FRAME_SHAPE
from scotopic.simulators.lidar.objects import Floats

BIN_WIDTH_PS = 55.0
RESPONSE_FWHM_PS = 180.0
_CODE_WIDTHS = (1.04, 0.92, 0.99, 1.10, 0.96, 0.98, 0.94, 1.07)
_HOT_PIXELS = 143
_DEAD_PIXELS = 3


@dataclass(frozen=True)
class Sensor:
    """What calibrations should find. A code is `interval / (55 ps * tdc_gain) + skew_codes`."""

    dark_rate_hz: Floats
    efficiency: Floats
    """Relative to the mean; zero for a dead pixel."""
    skew_codes: Floats
    tdc_gain: Floats
    code_widths: Floats
    """Relative width of the codes, by code modulo 8."""
    sync_offset_ps: float
    """The true value of `sequence.sync_offset_ps`."""
    response_fwhm_ps: float = RESPONSE_FWHM_PS


@lru_cache(maxsize=4)
def sensor_of(scene: LidarSceneSettings) -> Sensor:
    ones = np.ones(FRAME_SHAPE)
    if not scene.sensor_flaws:
        return Sensor(50 * ones, ones, 0 * ones, ones, np.ones(8), scene.sync_offset_ps)
    rng = np.random.default_rng([scene.seed, 2])
    dark_rate_hz = rng.lognormal(np.log(45), 0.45, FRAME_SHAPE)
    efficiency = rng.normal(1, 0.05, FRAME_SHAPE)
    skew_codes = rng.normal(0, 2.4, FRAME_SHAPE) + np.linspace(-3, 3, FRAME_SHAPE[1])
    hot, dead, stray = np.split(rng.permutation(ones.size), np.cumsum([_HOT_PIXELS, _DEAD_PIXELS]))
    dark_rate_hz.flat[hot] = np.exp(rng.uniform(np.log(500), np.log(200_000), len(hot)))
    dark_rate_hz.flat[dead] = efficiency.flat[dead] = 0
    skew_codes.flat[stray[0]] = -33
    tdc_gain = np.clip(rng.normal(1, 0.006, FRAME_SHAPE), 0.98, 1.02)
    skew_codes -= skew_codes.mean()
    return Sensor(
        dark_rate_hz, efficiency, skew_codes, tdc_gain, np.array(_CODE_WIDTHS), scene.sync_offset_ps
    )
