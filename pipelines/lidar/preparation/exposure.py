"""How long each pixel of a window was watched, and for how much of that it could see."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import numpy as np
from scipy.ndimage import minimum_filter

from scotopic.config.frames import Meta, Output
from scotopic.config.lidar.timing import FrameTiming, ScanLines
from scotopic.pipelines.lidar.kernel import Doubles, Floats
from scotopic.pipelines.lidar.preparation import pile_up
from scotopic.pipelines.lidar.preparation.camera import Camera
from scotopic.pipelines.lidar.preparation.growing_window import GrowingWindow
from scotopic.pipelines.lidar.preparation.histograms import Histograms, full_histograms
from scotopic.pipelines.lidar.preparation.window import Tally

_MAX_FIRING_SHARE = 0.95
_NEAR_SIDE_PX = 9
_NOTICEABLE_PHOTONS_PER_PULSE = 0.02


class Sight(NamedTuple):
    """Pixels row by row."""

    hot_counts: Doubles
    """Above zero on those to leave out."""
    armed_pulses: Doubles | None
    """None while pile-up is too slight to correct."""
    blindness: Doubles
    """Photons for each detection."""
    photons_per_pulse: float
    """In a bright pixel."""
    is_saturated: bool
    meta: Meta


class Exposure(ABC):
    """Results give photons for `duration_s`, and each pixel of `tally` holds `windows` times as long."""

    pile_up_advice: ClassVar[str]
    count_rate_hz: float

    def __init__(self, tally: Tally, timing: FrameTiming, duration_s: float, windows: Doubles) -> None:
        self.tally, self._timing, self.duration_s = tally, timing, duration_s
        self.unseen = windows == 0
        self.windows: Doubles = np.where(self.unseen, 1, windows)
        self.detections: Doubles = tally.counts.sum(axis=1, dtype=np.uint32) / self.windows

    @abstractmethod
    def sight(self, gated: Histograms, camera: Camera) -> Sight: ...

    def weighted(self, cube: Floats) -> Floats:
        """The aligned counts of `tally`, as they would be for `windows`."""
        return cube

    def outputs(self) -> dict[str, Output]:
        return {}


class ArrayExposure(Exposure):
    """Photons are given for `latest`'s frames. A pixel that has fired is blind for the rest of its frame."""

    pile_up_advice = "lower the laser's intensity or the frame time"

    def __init__(self, latest: Tally, timing: FrameTiming, growing: GrowingWindow) -> None:
        tally, pixel_frames = growing.gather(latest)
        self._frames = frames = max(latest.frames, 1)
        super().__init__(tally, timing, frames * timing.frame_time_us * 1e-6, pixel_frames / frames)
        self.count_rate_hz = float(self.detections.sum() / self.duration_s)
        # Beside a short window, a long one may hold a faint trace of what moved, and would outweigh it.
        windows = self.windows.reshape(tally.shape)
        self._weights = np.sqrt(minimum_filter(windows, _NEAR_SIDE_PX) / windows).astype(np.float32)
        self.windows = (windows * self._weights).ravel()

    def weighted(self, cube: Floats) -> Floats:
        return cube if (self._weights == 1).all() else cube * self._weights[..., None]

    def sight(self, gated: Histograms, camera: Camera) -> Sight:
        detections, frames, windows = self.detections, self._frames, self.windows
        # Pixels can be compared only at one exposure.
        typical = float(np.median(windows))
        if (windows != typical).any():
            scales = (typical / windows).astype(np.float32).reshape(*gated.shape, 1)
            gated = full_histograms(gated.counts.reshape(*gated.shape, -1) * scales)
        hot_counts = camera.hot_counts(gated, typical * detections, typical * self.duration_s)
        hot_counts = hot_counts * windows / typical
        usable = hot_counts == 0

        pulses_per_frame = self._timing.frame_time_us * 1e6 / self._timing.laser_period_ps
        armed = pile_up.armed_pulses(detections, frames, pulses_per_frame)
        busy = np.sort(detections * usable)[len(usable) * 95 // 100]
        photons_per_pulse = float(pile_up.photons_per_frame(busy, frames) / pulses_per_frame)
        meta = {
            "firing_share": float(detections.mean() / frames),
            "hot_pixels": int(np.count_nonzero(hot_counts)),
            "skew": camera.skew_source,
        }
        return Sight(
            hot_counts,
            armed * windows if photons_per_pulse > _NOTICEABLE_PHOTONS_PER_PULSE else None,
            np.where(usable, frames * pulses_per_frame / armed, 1),
            photons_per_pulse,
            busy > _MAX_FIRING_SHARE * frames,
            meta,
        )


class ScanExposure(Exposure):
    """Photons are given for the median pixel's time. The detector recovers by itself after each photon."""

    pile_up_advice = "lower the laser's intensity"

    def __init__(self, tally: Tally, timing: FrameTiming, scan: ScanLines) -> None:
        seen_ns = tally.exposure_ns[tally.exposure_ns > 0]
        typical_ns = float(np.median(seen_ns)) if len(seen_ns) else 1.0
        super().__init__(tally, timing, typical_ns * 1e-9, tally.exposure_ns / typical_ns)
        self._scan = scan
        self.count_rate_hz = float(1e9 * (self.detections * self.windows).sum() / max(seen_ns.sum(), 1))

    def sight(self, gated: Histograms, camera: Camera) -> Sight:
        timing, dead_time_ps = self._timing, 1000 * self._scan.dead_time_ns
        pulses = self.duration_s * 1e12 / timing.laser_period_ps
        # No pixel is hot, so even a small bright object counts.
        detected = float(np.quantile(self.detections, 0.99)) / pulses
        photons_per_pulse = detected / max(1 - detected * dead_time_ps / timing.laser_period_ps, 0.01)
        armed, blindness = None, np.ones(len(self.windows))
        if photons_per_pulse > _NOTICEABLE_PHOTONS_PER_PULSE:
            start_ps = gated.origin * timing.bin_width_ps + (camera.zero_range_ps(timing) or 0.0)
            counts = gated.counts.reshape(gated.pixel_count, -1)
            blinded = pile_up.blinded_pulses(self.tally.counts, timing, dead_time_ps, counts, start_ps)
            armed = np.maximum(pulses * self.windows - blinded, 1)
            blindness = pulses * self.windows / armed
        meta = {"exposure_us": self.duration_s * 1e6, "tagger_counts": self._scan.tagger_counts}
        return Sight(self.unseen.astype(np.float64), armed, blindness, photons_per_pulse, False, meta)

    def outputs(self) -> dict[str, Output]:
        exposure_us = (self.tally.exposure_ns / 1000).astype(np.float32)
        return {"exposure_us": Output(exposure_us.reshape(self.tally.shape), "us")}
