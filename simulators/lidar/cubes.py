"""Histogram cubes with their truth, from the simulator's physics, at any size."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from scotopic.config.lidar.scene import Target
from scotopic.simulators.lidar import water
from scotopic.simulators.lidar.objects import NET, RAYS, Floats, View, look

_PAPER_ATTENUATION_PER_M = 0.435
_PAPER_ATTENUATION_LENGTHS = 6.5
_PAPER_BINS = 200
_BIN_WIDTH_PS = 55.0
_BIN_M = _BIN_WIDTH_PS / water.ROUND_TRIP_PS_PER_M


@dataclass(frozen=True)
class Cube:
    counts: NDArray[np.int32]
    """(row, column, bin), with time running forwards."""
    depth_m: NDArray[np.float32]
    """From the middle of bin 0; NaN in open water."""
    intensity: NDArray[np.float32]
    """Expected photons in that surface's direct echo."""
    labels: NDArray[np.uint8]
    net_depth_m: NDArray[np.float32]
    """NaN where there is no net."""
    pulse_fwhm_ps: float
    bin_width_ps: float = _BIN_WIDTH_PS
    refractive_index: float = water.REFRACTIVE_INDEX

    @property
    def depth_bins(self) -> NDArray[np.float32]:
        return self.depth_m / np.float32(_BIN_M)


def make_cube(
    shape: tuple[int, int] = (32, 32),
    bins: int = 400,
    *,
    signal_photons: float,
    backscatter_photons: float,
    seed: int = 0,
    target: Target = "tank",
    time_s: float = 0.0,
    start_m: float = 3.0,
    attenuation_per_m: float = _PAPER_ATTENUATION_PER_M,
    pulse_fwhm_ps: float = 213.0,
    dark_photons: float = 0.0,
    pulses: int | None = None,
) -> Cube:
    """A gate of `bins` that opens at a range of `start_m`, with objects in its middle half.

    `signal_photons` is the mean direct echo of the pixels that see an object; forward scatter comes on top.
    `backscatter_photons` and `dark_photons` are means over all pixels. Given `pulses`, those photons arrive
    over that many pulses, and only the first of each pulse is counted.
    """
    gate_m = bins * _BIN_M
    view = look(target, shape, seed, time_s, start_m + 0.3 * gate_m, start_m + 0.8 * gate_m)
    echoes = water.echoes_of(view, attenuation_per_m)
    range_m, direct, labels = water.main_surface(view, echoes)
    gain = signal_photons / direct[labels > 0].mean() if labels.any() else 0.0
    centres_m = start_m + np.arange(bins) * _BIN_M
    expected = gain * _echo_cube(echoes, centres_m, pulse_fwhm_ps) + dark_photons / bins
    scattered = _backscatter_cube(view, centres_m, attenuation_per_m)
    expected += scattered * (backscatter_photons / max(scattered.sum(axis=2).mean(), 1e-300))
    if pulses is not None:
        earlier = np.cumsum(expected, axis=2) - expected
        expected = -pulses * np.expm1(-expected / pulses) * np.exp(-earlier / pulses)
    return Cube(
        counts=np.random.default_rng([seed, 3, round(time_s * 1e6)]).poisson(expected).astype(np.int32),
        depth_m=range_m - np.float32(start_m),
        intensity=(gain * direct).astype(np.float32),
        labels=labels,
        net_depth_m=np.where(view.labels[0] == NET, view.range_m[0] - start_m, np.nan).astype(np.float32),
        pulse_fwhm_ps=pulse_fwhm_ps,
    )


def paper_cube(
    attenuation_lengths: float = _PAPER_ATTENUATION_LENGTHS,
    seed: int = 0,
    *,
    signal_photons: float = 20.0,
    backscatter_photons: float = 100.0,
) -> Cube:
    """The KNN paper's simulation: 141 x 122 x 200 in the water of its table 5, the gate around the target.

    The paper gives no photon counts. `signal_photons` holds at its 6.5 attenuation lengths, and follows the
    link budget at other ranges.
    """
    farther = attenuation_lengths - _PAPER_ATTENUATION_LENGTHS
    budget = np.exp(-2 * farther) * (_PAPER_ATTENUATION_LENGTHS / attenuation_lengths) ** 2
    return make_cube(
        (141, 122),
        _PAPER_BINS,
        signal_photons=signal_photons * budget,
        backscatter_photons=backscatter_photons,
        seed=seed,
        start_m=attenuation_lengths / _PAPER_ATTENUATION_PER_M - 120 * _BIN_M,
    )


def _echo_cube(echoes: water.Echoes, centres_m: Floats, pulse_fwhm_ps: float) -> Floats:
    edges_m = np.append(centres_m, centres_m[-1] + _BIN_M) - _BIN_M / 2
    direct, halo = water.response(pulse_fwhm_ps), water.response(pulse_fwhm_ps, water.HALO_LAG_PS)
    cube = np.zeros((*echoes.strength.shape[1:], len(centres_m)))
    for source, (strength, range_m) in enumerate(zip(echoes.strength, echoes.range_m, strict=True)):
        lit = strength > 1e-5 * echoes.strength.max()
        after_ps = (edges_m - range_m[lit, None]) * water.ROUND_TRIP_PS_PER_M
        cube[lit] += strength[lit, None] * np.diff(np.interp(after_ps, *(direct if source < RAYS else halo)))
    return np.maximum(cube, 0)


def _backscatter_cube(view: View, centres_m: Floats, attenuation_per_m: float) -> Floats:
    _, rows, columns = view.labels.shape
    unblocked: Floats = (view.range_m[..., None] > centres_m).mean(axis=0)
    beam = water.beam_profile((rows, columns))[..., None]
    return unblocked * beam * water.backscatter_per_m(centres_m, attenuation_per_m)
