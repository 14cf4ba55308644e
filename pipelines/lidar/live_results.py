"""Makes the live outputs from a tally of raw frames."""

from dataclasses import replace
from typing import Any

import numpy as np

from scotopic.config.frames import Meta, Output, Result
from scotopic.config.lidar import calibration
from scotopic.config.lidar.pipeline import LidarPipelineSettings
from scotopic.config.lidar.sequence import Parts
from scotopic.config.lidar.timing import FrameTiming, ScanLines
from scotopic.pipelines.lidar.kernel import Flags, Floats
from scotopic.pipelines.lidar.methods import run as methods
from scotopic.pipelines.lidar.methods.knn.classifier import DEFAULT_NEIGHBOURS, Classifier
from scotopic.pipelines.lidar.methods.knn.references import References
from scotopic.pipelines.lidar.methods.surfaces import Surfaces
from scotopic.pipelines.lidar.preparation.alignment import PixelTiming, aligned_cube, warm_up_alignment
from scotopic.pipelines.lidar.preparation.camera import Camera
from scotopic.pipelines.lidar.preparation.exposure import ArrayExposure, Exposure, ScanExposure
from scotopic.pipelines.lidar.preparation.growing_window import GrowingWindow
from scotopic.pipelines.lidar.preparation.histograms import Histograms, full_histograms
from scotopic.pipelines.lidar.preparation.pulse import Pulse
from scotopic.pipelines.lidar.preparation.window import Tally
from scotopic.pipelines.method import load_method

QUICK_METHOD = "xcorr"
_MAX_PHOTONS_PER_PULSE = 0.05


class ResultMaker:
    """`reset` comes before any other use."""

    def __init__(self, settings: LidarPipelineSettings, parts: Parts) -> None:
        self.settings = settings
        self.method = load_method("lidar", settings.method)
        self._references = References(settings, parts.sequence)
        self._planned = parts.source.bin_width_ps, parts.sequence.pulse_fwhm_ps
        self._quick_method = load_method("lidar", QUICK_METHOD)
        self._has_previews = parts.mirrors is not None

    def warm_up(self) -> None:
        warm_up_alignment()
        methods.warm_up(self.method)
        if self._has_previews:
            methods.warm_up(self._quick_method)
        self._train_ahead()

    def reset(self, like: Tally) -> None:
        self.camera = Camera(like)
        self._references.forget_calibrations()

    def configure(self, settings: LidarPipelineSettings) -> None:
        if settings.method != self.settings.method:
            self.method = load_method("lidar", settings.method)
        self.settings = settings

    def attach(self, name: str, asset: Output) -> None:
        self.camera.attach(name, asset)
        if name in (calibration.KNN_REFERENCE, calibration.KNN_LABELS):
            self._references.forget_calibrations()
            if {calibration.KNN_REFERENCE, calibration.KNN_LABELS} <= self.camera.calibrations.keys():
                self._train_ahead()

    def cube(self, tally: Tally, timing: FrameTiming) -> Floats:
        return aligned_cube(tally, timing, self.camera.pixel_timing(timing))

    def pixel_histograms(self, tally: Tally, timing: FrameTiming) -> Output:
        cube = self.cube(tally, timing)
        frames = {"frames": tally.frames, "first_frame": tally.first_frame, "stop_frame": tally.stop_frame}
        return Output(cube, "photons", {**_time_axis(timing), **frames, "axes": ["row", "column", "bin"]})

    def result(
        self, latest: Tally, timing: FrameTiming, growing: GrowingWindow, scan: ScanLines | None
    ) -> Result:
        """From `latest`, and from what `growing` has before it."""
        exposure = ScanExposure(latest, timing, scan) if scan else ArrayExposure(latest, timing, growing)
        tally = exposure.tally
        meta = {
            "method": self.method.name,
            "calibrations": sorted(self.camera.calibrations),
            "frames": tally.frames,
            "count_rate_hz": exposure.count_rate_hz,
        }
        if timing.mode == "counting":
            image = self.camera.counted_image(exposure.detections, exposure.duration_s)
            notice = "the camera is in counting mode, which gives intensity and no depth"
            result = Result(
                {"intensity": Output(image, "photons")}, 0, 0, notice=notice, meta={"method": "counting"}
            )
        else:
            result = self._depth_result(exposure, timing)
        return replace(
            result, first_frame=tally.first_frame, stop_frame=tally.stop_frame, meta={**meta, **result.meta}
        )

    def quick_maps(self, band: Tally, timing: FrameTiming) -> dict[str, Output]:
        """Of some rows of a scan, with each pixel by itself."""
        ones, zero_range_ps = np.ones(len(band.counts)), self.camera.zero_range_ps(timing) or 0.0
        cube = aligned_cube(band, timing, PixelTiming(timing.bin_width_ps * ones, 0 * ones, zero_range_ps))
        unseen = (band.exposure_ns == 0).astype(np.float64)
        found = methods.reconstruct(
            self._gated(cube, timing), self._pulse(timing), self._quick_method, hot_counts=unseen
        )
        index = self.settings.refractive_index or timing.refractive_index
        return _blanked(found, unseen > 0).outputs(timing.bin_width_ps, index)

    def _gated(self, cube: Floats, timing: FrameTiming) -> Histograms:
        first, stop = self.settings.gate_bins or (0, timing.gate_bins)
        if first >= timing.gate_bins:
            first, stop = 0, timing.gate_bins
        histograms = full_histograms(cube[:, :, first:stop])
        return histograms._replace(origin=first + timing.gate_start_ps / timing.bin_width_ps)

    def _pulse(self, timing: FrameTiming) -> Pulse:
        return self.camera.pulse(timing.bin_width_ps, self.settings.pulse_fwhm_ps, timing.pulse_fwhm_ps)

    def _depth_result(self, exposure: Exposure, timing: FrameTiming) -> Result:
        settings, tally = self.settings, exposure.tally
        cube, pulse = exposure.weighted(self.cube(tally, timing)), self._pulse(timing)
        histograms = self._gated(cube, timing)
        sight = exposure.sight(histograms, self.camera)
        usable, classifier = sight.hot_counts == 0, self._classifier(pulse, timing.bin_width_ps)
        found = methods.reconstruct(
            histograms,
            pulse,
            self.method,
            surfaces=settings.surfaces,
            hot_counts=sight.hot_counts,
            armed_pulses=sight.armed_pulses,
            exposures=exposure.windows,
            classifier=classifier,
            neighbours=settings.knn_neighbours,
        )
        found = replace(
            found, photons=found.photons * (sight.blindness / exposure.windows).reshape(tally.shape)
        )
        index = settings.refractive_index or timing.refractive_index
        if (learned := self.camera.self_timing.learned) and len(found.sigma_bins):
            skew_bins = np.reshape(learned.skew_sigma_ps, found.sigma_bins.shape[1:]) / timing.bin_width_ps
            width_bins = np.reshape(learned.width_sigma, skew_bins.shape) * found.position_bins
            found = replace(found, sigma_bins=np.hypot(found.sigma_bins, np.hypot(skew_bins, width_bins)))
        outputs = _blanked(found, exposure.unseen).outputs(timing.bin_width_ps, index) | exposure.outputs()
        skew = self.camera.calibrations.get(calibration.SKEW_PS)
        if skew and "depth_m" in outputs and (field_of_view_deg := skew.meta.get("field_of_view_deg")):
            outputs["depth_m"] = replace(outputs["depth_m"], meta={"field_of_view_deg": field_of_view_deg})
        summed = (usable / exposure.windows).astype(np.float32) @ cube.reshape(len(usable), -1)
        axis = {**_time_axis(timing), **self._sync_marks(timing), "refractive_index": index}
        outputs["histogram"] = Output(summed, "photons", axis)

        has_stray_values = tally.counts[:, tally.code_count].any()
        gate_misses = settings.gate_bins and settings.gate_bins[0] >= timing.gate_bins
        meta = {**sight.meta, "pile_up": sight.photons_per_pulse}
        if found.labels is not None:
            meta["knn_classes"] = len(np.unique(found.labels.ravel()[usable]))
            meta["knn_neighbours"] = (
                classifier.neighbours if classifier else settings.knn_neighbours or DEFAULT_NEIGHBOURS
            )
            meta["knn_trained_on"] = "reference" if classifier else "these frames"
        notices = {
            "gate_bins lies past the sequence's gate, so all of that is searched": gate_misses,
            f"pile-up is too high for true ranges; {exposure.pile_up_advice}": (
                sight.photons_per_pulse > _MAX_PHOTONS_PER_PULSE or sight.is_saturated
            ),
            "frames hold values that are no TDC code, which are left out": has_stray_values,
            "the echoes are much wider than pulse_fwhm_ps, so their own width is used": found.echo_fwhm_bins,
            "sync_offset_ps has changed since zero-range, and is used as entered; run zero-range again": (
                self.camera.zero_range_ps(timing) is None
            ),
            "KNN has put every pixel in one class, so it tells nothing apart; run knn-reference here": (
                meta.get("knn_classes") == 1
            ),
        }
        if found.echo_fwhm_bins:
            meta["echo_fwhm_ps"] = found.echo_fwhm_bins * timing.bin_width_ps
        return Result(
            outputs, 0, 0, notice="; ".join(text for text, due in notices.items() if due), meta=meta
        )

    def _sync_marks(self, timing: FrameTiming) -> Meta:
        """Where the pulse that times the gate's middle lies on the histogram, and how far the TDC reaches."""
        middle_ps = (timing.gate_start_ps + timing.gate_stop_ps) / 2
        interval_ps = float(timing.interval_ps(middle_ps, self.camera.zero_range_ps(timing) or 0.0))
        return {
            "sync_ps": middle_ps - timing.sign * interval_ps,
            "sync_stops": timing.direction == "reverse",
            "span_ps": timing.code_count * timing.bin_width_ps,
        }

    def _train_ahead(self) -> None:
        bin_width_ps, fwhm_ps = self._planned
        self._classifier(self.camera.pulse(bin_width_ps, self.settings.pulse_fwhm_ps, fwhm_ps), bin_width_ps)

    def _classifier(self, pulse: Pulse, bin_width_ps: float) -> Classifier | None:
        if not self.method.takes("labels"):
            return None
        neighbours = self.settings.knn_neighbours
        return self._references.classifier(self.camera.calibrations, pulse, bin_width_ps, neighbours)


def _time_axis(timing: FrameTiming) -> Meta:
    """Bin `b` is centred on the time of flight `start_ps + b * bin_width_ps`."""
    return {"start_ps": timing.gate_start_ps, "bin_width_ps": timing.bin_width_ps}


def _blanked(found: Surfaces, unseen: Flags) -> Surfaces:
    """A method may fill a pixel in from its neighbours, but one that the beam never visited has no depth."""
    if not unseen.any():
        return found
    blanks = {"position_bins": np.nan, "sigma_bins": np.nan, "photons": 0, "confidence": 0}
    unseen = unseen.reshape(found.position_bins.shape[1:])
    fields: dict[str, Any] = {
        name: np.where(unseen, blank, values)
        for name, blank in blanks.items()
        if len(values := getattr(found, name))
    }
    return replace(found, **fields)
