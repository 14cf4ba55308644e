"""Finds sharp echoes in the long exposures that calibrations take."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d

from scotopic.config.errors import InputError
from scotopic.config.lidar.timing import FrameTiming
from scotopic.pipelines.lidar.kernel import Doubles, Flags
from scotopic.pipelines.lidar.preparation.alignment import PixelTiming, aligned_cube
from scotopic.pipelines.lidar.preparation.pile_up import photons_per_frame
from scotopic.pipelines.lidar.preparation.pulse import FWHM_PER_SIGMA
from scotopic.pipelines.lidar.preparation.window import Tally

EDGE_PS = 3000.0
"""This near either end of the TDC's window, skew carries some pixels' echoes out of it."""

_SIDE_SIGMAS = 4
_UNEVEN_CODES = 0.02
_SURE_SIGMAS = 5.5
_HOT_RATIO = 2.0
_MAX_PHOTONS_PER_PULSE = 0.02
_MAX_FIRING_SHARE = 0.9


@dataclass(frozen=True)
class Exposure:
    """TDC codes counted under one set of settings."""

    tally: Tally
    timing: FrameTiming

    @property
    def quiet(self) -> Flags:
        """Pixels that are not swamped by their own dark counts. In a scan, those that the beam visited."""
        detections, seen = self.tally.counts.sum(axis=1), self.tally.exposure_ns > 0
        quiet: Flags = seen if seen.any() else detections <= _HOT_RATIO * np.median(detections)
        return quiet

    def histograms(self, pixels: PixelTiming, start_ps: float, stop_ps: float) -> Doubles:
        """(pixel, bin) as pipelines align them, with bin 0 centred on `start_ps`, whatever the gate."""
        timing = self.timing.model_copy(update={"gate_start_ps": start_ps, "gate_stop_ps": stop_ps})
        return aligned_cube(self.tally, timing, pixels).reshape(-1, timing.gate_bins).astype(np.float64)

    def check_pile_up(self) -> None:
        detections, frames = np.median(self.tally.counts.sum(axis=1), keepdims=True), self.tally.frames
        if dwelt_ns := np.median(self.tally.exposure_ns):
            per_pulse = detections.item() * self.timing.laser_period_ps / (1000 * dwelt_ns)
            is_full, problem = False, f"the detector is saturated: it fires after {per_pulse:.0%} of pulses"
        else:
            pulses_per_frame = self.timing.frame_time_us * 1e6 / self.timing.laser_period_ps
            per_pulse = photons_per_frame(detections, frames).item() / pulses_per_frame
            is_full = detections.item() > _MAX_FIRING_SHARE * frames
            problem = f"the camera is saturated: pixels fire in {detections.item() / frames:.0%} of frames"
        if per_pulse > _MAX_PHOTONS_PER_PULSE or is_full:
            raise InputError(
                f"{problem}, and pile-up would shift the echo; dim the laser or close the aperture"
            )


class Echoes(NamedTuple):
    """The strongest echo of each histogram."""

    position_bins: Doubles
    height: Doubles
    """Above its surroundings. Zero where nothing stands out from the noise."""


def pulse_sigma_bins(timing: FrameTiming) -> float:
    return max(timing.pulse_fwhm_ps / FWHM_PER_SIGMA / timing.bin_width_ps, 1.0)


def strongest_echoes(
    histograms: Doubles, sigma_bins: float, allowed: Flags | bool = True, exposures: Doubles | float = 1.0
) -> Echoes:
    """Search (histogram, bin) counts in the `allowed` bins. `exposures` is how long each bin was watched.

    An echo stands above both of its sides, which neither backscatter's slope nor the end of the codes does.
    """
    smooth = gaussian_filter1d(histograms / exposures, sigma_bins, mode="nearest")
    reach = round(_SIDE_SIGMAS * sigma_bins)
    padded = np.pad(smooth, ((0, 0), (reach, reach)), mode="edge")
    sides = np.maximum(padded[:, : -2 * reach], padded[:, 2 * reach :])
    variance = (smooth + sides + 1 / exposures) / (exposures * 2 * np.sqrt(np.pi) * sigma_bins)
    sure = smooth - sides > _SURE_SIGMAS * np.sqrt(variance + (_UNEVEN_CODES * sides) ** 2)
    is_summit = (smooth > np.roll(smooth, 1, axis=1)) & (smooth >= np.roll(smooth, -1, axis=1))
    heights = np.where(sure & is_summit & allowed, smooth - sides, 0)
    rows, peak = np.arange(len(smooth)), heights.argmax(axis=1)
    before, top, after = (padded[rows, peak + reach + step] for step in (-1, 0, 1))
    return Echoes(
        peak + (after - before) / np.maximum(2 * (2 * top - before - after), 1e-30), heights[rows, peak]
    )
