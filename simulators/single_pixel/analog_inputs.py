"""The voltages that reach any digitiser: an amplified photodiode's, and the projector's marker."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scotopic.config.single_pixel.kinds import DigitiserSettings
from scotopic.simulators.single_pixel.light_path import LightPath
from scotopic.simulators.single_pixel.projection import scene_settings
from scotopic.simulators.single_pixel.water import Water
from scotopic.simulators.world import World

_LOGIC_HIGH_V = 3.3
_MARKER_BLEED = 3e-4
"""The share of the marker that shows in the photodiode's channel, as through a multiplexer."""
_FASTEST_AMPLIFIER_HZ = 12e6
_SATURATION_V = 10.0
_RESPONSIVITY_A_PER_W = 0.19
_THROUGHPUT = 0.045
_ROOM_LIGHT_W = 5e-8
_HUM_V = 3e-4
_LASER_NOISE = 5e-4
_MIRROR_SWITCHING_S = 5e-6
_ELECTRON_C = 1.602e-19
_NEP_PW_PER_ROOT_HZ = (75.7, 5.8, 3.4, 3.4, 3.25, 3.69, 4.0, 4.29)
"""At gains from 0 dB in steps of 10."""
_COUNTS_PER_MJ = 1.5e5
"""Of a photon counter behind a dense filter, were the field empty and evenly lit."""
_DARK_COUNTS_HZ = 2000.0
_DEAD_TIME_S = 22e-9
_COUNTING_STEP_S = 10e-6
_SLOW_STEP_S = 2e-4


@dataclass(frozen=True)
class HiddenValues:
    """What a calibration should find."""

    dark_reading_v: float
    """Mean reading of a dark target in clear water: offset, room light and the marker's bleed."""
    time_constant_s: float
    """Of the response to a pattern. It settles to 1 % in 4.6 of these."""
    bandwidth_hz: float
    gain_v_per_a: float
    full_scale_v: float
    """With every mirror on, were the field empty and evenly lit."""


def hidden_values(world: World) -> HiddenValues:
    scene, daq = scene_settings(world), world.rig.device("daq", DigitiserSettings)
    bandwidth_hz = min(daq.bandwidths_hz[daq.gain_db], _FASTEST_AMPLIFIER_HZ)
    # This unit is a little off its data sheet, as any is.
    gain_v_per_a = 0.98 * 1.5e3 * 10 ** (daq.gain_db / 20)
    volts_per_watt = _RESPONSIVITY_A_PER_W * gain_v_per_a
    return HiddenValues(
        dark_reading_v=scene.dark_offset_v + _ROOM_LIGHT_W * volts_per_watt + _MARKER_BLEED * _LOGIC_HIGH_V,
        time_constant_s=math.hypot(1 / (2 * math.pi * 0.9 * bandwidth_hz), _MIRROR_SWITCHING_S),
        bandwidth_hz=bandwidth_hz,
        gain_v_per_a=gain_v_per_a,
        full_scale_v=scene.laser_power_mw * 1e-3 * _THROUGHPUT * volts_per_watt,
    )


class _Wander:
    """Slow noise of unit variance with equal power in each octave, as a function of time."""

    def __init__(self, rng: np.random.Generator, lowest_hz: float, highest_hz: float) -> None:
        self._rates = 2 * np.pi * np.geomspace(lowest_hz, highest_hz, 8) * rng.uniform(0.85, 1.15, 8)
        self._phases = rng.uniform(0, 2 * np.pi, 8)

    def at(self, times_s: NDArray[np.float64]) -> NDArray[np.float64]:
        return _slow(times_s, lambda at_s: np.sin(at_s[:, None] * self._rates + self._phases).sum(axis=1) / 2)


def _slow(times_s: NDArray[np.float64], signal: Callable[[NDArray[np.float64]], Any]) -> NDArray[np.float64]:
    """A signal of 200 Hz at most, which fast sampling need not work out for every sample."""
    knots = min(2 + int((times_s[-1] - times_s[0]) / _SLOW_STEP_S), len(times_s))
    knots_s = times_s if knots == len(times_s) else np.linspace(times_s[0], times_s[-1], knots)
    return np.asarray(np.interp(times_s, knots_s, signal(knots_s)))


class AnalogInputs:
    """What a digitiser's emulator converts. Times are rising, and on the clock `projection.now_s`."""

    def __init__(self, world: World) -> None:
        self._world = world
        self._light_path = LightPath(world)
        self.dmd = self._light_path.dmd
        self.rng = np.random.default_rng(scene_settings(world).seed)
        self._laser_drift = _Wander(self.rng, 0.01, 0.5)
        self._bubbles = _Wander(self.rng, 0.3, 12)
        self._offset_drift = _Wander(self.rng, 0.02, 30)

    def marker_v(self, times_s: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.where(self.dmd.marker(times_s), _LOGIC_HIGH_V, 0.0)

    def photodiode_v(self, times_s: NDArray[np.float64]) -> NDArray[np.float64]:
        scene, hidden = scene_settings(self._world), hidden_values(self._world)
        age_s = times_s - self.dmd.sequencer["powered_s"]
        mains = 2 * np.pi * scene.mains_hz
        volts_per_watt = _RESPONSIVITY_A_PER_W * hidden.gain_v_per_a

        gain = self._laser_gain(times_s)
        light_v = hidden.full_scale_v * gain * self._light_path.light(times_s, hidden.time_constant_s)
        light_v += (
            _ROOM_LIGHT_W * volts_per_watt * _slow(age_s, lambda at_s: 1 + 0.3 * np.sin(2 * mains * at_s))
        )

        shot_v2_per_hz = 2 * _ELECTRON_C * hidden.gain_v_per_a * np.abs(light_v)
        gain_db = self._world.rig.device("daq", DigitiserSettings).gain_db
        nep_pw = np.interp(gain_db / 10, range(len(_NEP_PW_PER_ROOT_HZ)), _NEP_PW_PER_ROOT_HZ)
        amplifier_v2_per_hz = (nep_pw * 1e-12 * volts_per_watt) ** 2
        noise_v = self.rng.normal(
            0, np.sqrt((shot_v2_per_hz + amplifier_v2_per_hz) * np.pi / 2 * hidden.bandwidth_hz)
        )
        hum_v = _HUM_V * _slow(
            age_s, lambda at_s: np.sin(mains * at_s + 0.7) + 0.3 * np.sin(3 * mains * at_s)
        )
        offset_v = scene.dark_offset_v + 5e-5 * self._offset_drift.at(age_s)
        volts: NDArray[np.float64] = np.minimum(light_v + noise_v + hum_v + offset_v, _SATURATION_V)
        return volts + _MARKER_BLEED * self.marker_v(times_s)

    def photon_counts(self, edges_s: NDArray[np.float64]) -> NDArray[np.int64]:
        """What a detector of single photons counts between each two of these times."""
        widths_s = np.diff(edges_s)
        steps = int(np.clip(np.median(widths_s) / _COUNTING_STEP_S, 1, 64))
        times_s = (edges_s[:-1, None] + widths_s[:, None] * (np.arange(steps) + 0.5) / steps).ravel()
        scene = scene_settings(self._world)
        light = self._light_path.light(times_s, _MIRROR_SWITCHING_S) * self._laser_gain(times_s)
        rates_hz = _DARK_COUNTS_HZ + _COUNTS_PER_MJ * scene.laser_power_mw * np.maximum(light, 0)
        rates_hz /= 1 + rates_hz * _DEAD_TIME_S
        return np.asarray(self.rng.poisson(rates_hz.reshape(-1, steps).mean(axis=1) * widths_s))

    def _laser_gain(self, times_s: NDArray[np.float64]) -> NDArray[np.float64]:
        water = Water(scene_settings(self._world).turbidity_ntu)
        age_s = times_s - self.dmd.sequencer["powered_s"]
        warm_up = -0.01 * np.exp(-age_s / 120)
        gain = 1 + warm_up + 5e-4 * self._laser_drift.at(age_s) + water.flicker * self._bubbles.at(age_s)
        return np.asarray(self.rng.normal(gain, math.hypot(_LASER_NOISE, water.scintillation)))
