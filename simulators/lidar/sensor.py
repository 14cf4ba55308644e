"""The flaws of one simulated SPAD array, at the levels seen in public data from real PF32s."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from scotopic.config.lidar.scene import LidarSceneSettings
from scotopic.config.lidar.timing import Direction
from scotopic.simulators.lidar.objects import Floats

RESPONSE_FWHM_PS = 180.0
_CODE_WIDTHS = (1.04, 0.92, 0.99, 1.10, 0.96, 0.98, 0.94, 1.07)
_DEAD_SHARE = 3 / 1024


@dataclass(frozen=True)
class Tdc:
    """How a model turns photons into numbers, as its emulator knows it."""

    bin_width_ps: float
    code_count: int
    direction: Direction
    wraps: bool = False
    """Whether a longer interval than the codes span starts again from 0, rather than going unseen."""
    lowest_code: int = 1
    """Lower codes stay almost empty, and this one takes the photons of the one before."""
    slow_sync_comb: float = 0.0
    """The share of photons that land on multiples of 8 when the sync is slower than 10 kHz."""
    dead_time_s: float = 0.0
    max_count: int = 0xFFFF


@dataclass(frozen=True)
class Sensor:
    """What calibrations should find. A code is `interval / (bin width * tdc_gain) + skew_codes`."""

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
def sensor_of(scene: LidarSceneSettings, shape: tuple[int, int] = (32, 32)) -> Sensor:
    ones = np.ones(shape)
    if not scene.sensor_flaws:
        return Sensor(50 * ones, ones, 0 * ones, ones, np.ones(8), scene.sync_offset_ps)
    rng = np.random.default_rng([scene.seed, 2])
    dark_rate_hz = rng.lognormal(np.log(45), 0.45, shape)
    efficiency = rng.normal(1, 0.05, shape)
    skew_codes = rng.normal(0, 2.4, shape) + np.linspace(-3, 3, shape[1])
    flawed = [int(share * ones.size) for share in (scene.hot_pixel_share, _DEAD_SHARE)]
    hot, dead, stray = np.split(rng.permutation(ones.size), np.cumsum(flawed))
    dark_rate_hz.flat[hot] = np.exp(rng.uniform(np.log(500), np.log(200_000), len(hot)))
    dark_rate_hz.flat[dead] = efficiency.flat[dead] = 0
    skew_codes.flat[stray[0]] = -33
    tdc_gain = np.clip(rng.normal(1, 0.006, shape), 0.98, 1.02)
    skew_codes -= skew_codes.mean()
    return Sensor(
        dark_rate_hz, efficiency, skew_codes, tdc_gain, np.array(_CODE_WIDTHS), scene.sync_offset_ps
    )
