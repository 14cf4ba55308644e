"""Turns the views of one scan into the bench's outputs, the same way live and from files."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from scotopic.config.errors import InputError
from scotopic.config.frames import Meta, Output
from scotopic.config.integral.geometry import Geometry
from scotopic.config.integral.pipeline import MethodSettings
from scotopic.pipelines.integral.bands import Image, Index
from scotopic.pipelines.integral.depth.disparity import (
    MAIN_SURFACES,
    DisparityMap,
    estimate_disparity,
    main_disparities,
    rough_disparity,
)
from scotopic.pipelines.integral.methods.photon_counting.counter import PhotonCounter
from scotopic.pipelines.integral.preparation.hot_pixels import find_hot_pixels, hot_pixels_hidden
from scotopic.pipelines.integral.preparation.noise import NoiseModel
from scotopic.pipelines.integral.preparation.views import Views
from scotopic.pipelines.integral.refocusing.gather import refocus
from scotopic.pipelines.method import Method, load_method
from scotopic.pipelines.outputs import method_outputs

MAX_PLANE_BYTES = 2**32
_VIEWS_TO_SPARE_ONE = 16
_IMAGE_AXES = ["row", "column", "colour"]
_MAPS = {"disparity_px": "px", "depth_mm": "mm", "confidence": ""}
"""The depth sweep's outputs and their units. A method that gives one of them replaces them all."""


def most_planes(views: Views) -> int:
    return MAX_PLANE_BYTES // (4 * math.prod(views.shape))


@dataclass
class Scan:
    """Views, which may still be arriving, with what is known about them."""

    views: Views
    geometry: Geometry | None = None
    """Without it there are disparities but no depths."""
    noise: NoiseModel | None = None
    """Of one view. Without it the noise is estimated."""
    unit: str = ""
    image_meta: Meta = field(default_factory=dict)
    _counters: dict[Views, PhotonCounter] = field(default_factory=dict)
    _swept: tuple[int, tuple[Index, ...], DisparityMap] | None = None
    """The number of views in the last depth sweep, their hot pixels and what it found."""

    def disparities_at(self, depths_mm: Sequence[float]) -> list[float]:
        if self.geometry is None:
            raise InputError(
                "depths need the pitch, focal length and sensor width; give them, or disparities"
            )
        return [self.geometry.disparity_px(depth, self.views.width) for depth in depths_mm]

    def catch_up(self, method: Method, settings: MethodSettings, planes: int) -> None:
        """Do now what need not wait for the last view."""
        views = self.views
        if method.takes("counter"):
            self._counter(views, settings).update()
        else:
            self._counters.clear()
        if views.count == self._views_to_sweep() < len(views.samples):
            self._sweep()
        image = math.prod(views.shape)
        sizes = [views.height * views.width] * len(_MAPS)
        if method.is_built_in:
            sizes += [image * min(planes or MAIN_SURFACES, most_planes(views)), image]
        if method.name == "sweep-denoise":
            sizes += [image, image // 3]
        # One view ahead, so that none of it is left for the last.
        views.result_memory.prepare(sizes, (views.count + 1) / len(views.samples))

    def preview(
        self, method: Method, settings: MethodSettings, disparities_px: Sequence[float] = ()
    ) -> dict[str, Output]:
        """Planes of the binned views so far, with no denoising. They must not pass for a user's own."""
        if not method.is_built_in:
            return {"central_view": self._central_view()}
        binning, views, tones = self.views.binning, self.views.binned, None
        if method.takes("counter"):
            views, tones = self._counter(views, settings).update()
        else:
            method = load_method("integral", "vcr")  # The header names what really made the planes.
        disparities_px = disparities_px or [rough_disparity(self.views)]
        planes = refocus(views, [disparity / binning for disparity in disparities_px], tones)
        return {"planes": self._as_planes(Output(planes), disparities_px, binning, method, settings)}

    def reconstruct(
        self,
        settings: MethodSettings,
        disparities_px: Sequence[float] = (),
        progress: Callable[[float], None] = lambda _: None,
        method: Method | Callable[..., Any] | None = None,
    ) -> dict[str, Output]:
        """Every output. With no disparities, the planes go to the scene's main surfaces.

        `method` stands in for that of the settings.
        """
        method, views = load_method("integral", method or settings.method), self.views
        self._check_planes(disparities_px)
        if not method.takes("counter"):
            self._counters.clear()
        hot_pixels, found = self._sweep()
        disparities_px = disparities_px or main_disparities(found, views)
        progress(1 / (len(disparities_px) + 2))
        returned = method(
            {"views": views.to_array, "offsets": views.offsets.copy},
            {
                "disparities_px": lambda: np.array(disparities_px),
                "disparity_px": lambda: self._full_size(found.disparity_px),
                "confidence": lambda: self._full_size(found.confidence),
                "geometry": lambda: self.geometry,
                "noise": lambda: self.noise,
                "settings": lambda: settings,
                # The same in the forms that need no copy, for the built-in methods.
                "stored": lambda: views,
                "found": lambda: found,
                "hot_pixels": lambda: hot_pixels,
                "counter": lambda: self._counter(views, settings),
                "progress": lambda: progress,
            },
        )
        outputs = self._described(
            method_outputs(method, returned, ["views_taken"]), method, settings, disparities_px
        )
        if outputs.keys().isdisjoint(_MAPS):
            outputs |= self._map_outputs(found)
        outputs.setdefault("central_view", self._central_view())
        views.result_memory.release()
        return outputs

    def parallax_is_reversed(self) -> bool:
        """True if the last reconstruction put most of the scene behind infinity."""
        if self._swept is None or self.geometry is None:
            return False
        found = self._swept[2]
        sure = found.disparity_px[found.confidence > 0.5] / self.views.binning
        return sure.size > 0.01 * found.confidence.size and bool(np.median(sure) < -0.2)

    def _views_to_sweep(self) -> int:
        """Large views are slow to come, so their depth is found while the last one is being taken."""
        capacity = len(self.views.samples)
        return capacity - (self.views.binning > 1 and capacity >= _VIEWS_TO_SPARE_ONE)

    def _sweep(self) -> tuple[tuple[Index, ...], DisparityMap]:
        views = self.views.moved_to(self.views.offsets[: self._views_to_sweep()])
        if self._swept is None or self._swept[0] != views.count:
            hot_pixels = find_hot_pixels(views)
            with hot_pixels_hidden(views, hot_pixels):
                self._swept = views.count, hot_pixels, estimate_disparity(views)
        _, hot_pixels, found = self._swept
        # A view that was not swept shares any stretch or turn of the grid that the others showed.
        before, after = np.split(
            np.column_stack([self.views.offsets, np.ones(self.views.count)]), [views.count]
        )
        late = after[:, :2] + after @ np.linalg.lstsq(before, found.offsets - views.offsets)[0]
        return hot_pixels, replace(found, offsets=np.vstack([found.offsets, late]))

    def _central_view(self) -> Output:
        """As it was taken, for comparison."""
        binned = self.views.binned
        pixels = np.moveaxis(binned.values(binned.central), 0, 2).reshape(binned.shape).copy()
        meta = {"axes": _IMAGE_AXES[: pixels.ndim], "binning": self.views.binning}
        return Output(pixels, self.unit, {**self.image_meta, **meta})

    def _check_planes(self, disparities_px: Sequence[float]) -> None:
        views = self.views
        if len(disparities_px) > most_planes(views):
            raise InputError(
                f"{len(disparities_px)} such planes are over the limit of {MAX_PLANE_BYTES >> 30} GiB; "
                f"ask for at most {most_planes(views)}"
            )
        if not all(abs(disparity) < 1e9 for disparity in disparities_px):
            raise InputError("a plane's disparity is not a usable number; check the depths and the geometry")

    def _counter(self, views: Views, settings: MethodSettings) -> PhotonCounter:
        if views not in self._counters or not self._counters[views].follows(settings):
            self._counters[views] = PhotonCounter(views, settings)
        return self._counters[views]

    def _described(
        self,
        outputs: dict[str, Output],
        method: Method,
        settings: MethodSettings,
        disparities_px: Sequence[float],
    ) -> dict[str, Output]:
        """The method's outputs, with what their names and shapes tell. A stack of images is `planes`."""
        described, shape = {}, self.views.shape
        image_shapes = shape, shape[:2]
        for name, output in outputs.items():
            data = output.data
            is_stack = data.shape[1:] in image_shapes and len(data) == len(disparities_px)
            if name == "planes" and not is_stack:
                raise InputError(
                    f"{method.name}: its planes must have the shape {(len(disparities_px), *shape)}, one for "
                    f"each of disparities_px, not {data.shape}; or give them another name"
                )
            if name == "planes" or (is_stack and list(outputs) == ["image"]):
                described["planes"] = self._as_planes(output, disparities_px, 1, method, settings)
            elif name in ("image", "all_in_focus") and data.shape in image_shapes:
                described[name] = self._as_image(output, method, settings)
            else:
                unit = output.unit or _MAPS.get(name, "")
                described[name] = Output(data, unit, {"method": method.name, **output.meta})
        return described

    def _as_image(self, output: Output, method: Method, settings: MethodSettings) -> Output:
        counts_photons = method.takes("counter")
        balance = {} if counts_photons and not settings.shared_colour_map else self.image_meta
        meta = {**balance, "axes": _IMAGE_AXES[: output.data.ndim], "method": method.name, **output.meta}
        return Output(output.data, output.unit or ("photons" if counts_photons else self.unit), meta)

    def _as_planes(
        self,
        output: Output,
        disparities_px: Sequence[float],
        binning: int,
        method: Method,
        settings: MethodSettings,
    ) -> Output:
        axis, meta = "disparity_px", {"binning": binning, "disparity_px": list(disparities_px)}
        if self.geometry and min(disparities_px) > 0:
            axis = "depth_mm"
            meta[axis] = [round(self.geometry.depth_mm(d, self.views.width), 6) for d in disparities_px]
        meta["axes"] = [axis, *_IMAGE_AXES][: output.data.ndim]
        return self._as_image(replace(output, meta={**meta, **output.meta}), method, settings)

    def _map_outputs(self, found: DisparityMap) -> dict[str, Output]:
        meta = {"axes": ["row", "column"], "sweep_binning": self.views.binning}
        outputs = {"disparity_px": Output(self._full_size(found.disparity_px), "px", meta)}
        if self.geometry:
            measured = (found.confidence > 0) & (found.disparity_px > 1e-6)
            ahead = np.where(measured, found.disparity_px, np.float32("nan"))
            depth = self._full_size(self.geometry.depth_mm(ahead, self.views.width))
            focal_length_px = self.geometry.focal_length_px(self.views.width)
            outputs["depth_mm"] = Output(depth, "mm", {**meta, "focal_length_px": focal_length_px})
        return {**outputs, "confidence": Output(self._full_size(found.confidence), "", meta)}

    def _full_size(self, binned: Image) -> Image:
        rows, columns = (np.arange(length) // self.views.binning for length in self.views.shape[:2])
        full = self.views.result_memory.take(len(rows), len(columns))
        return binned.take(columns, axis=1, mode="clip").take(rows, axis=0, out=full, mode="clip")


def warm_up_kernels(method: Method, settings: MethodSettings, *, large: bool) -> None:
    """On a tiny scan that is kept as a small or a large one is. A user's method is not run."""
    pixels = np.random.default_rng(0).random((4, 32, 32, 3), np.float32)
    scan = Scan(Views(len(pixels), pixels.shape[1:], large=large))
    for view, (row, column) in zip(pixels, np.ndindex(2, 2), strict=True):
        scan.views.add(view, (row - 0.5, column - 0.5))
    scan.reconstruct(settings, [1.0], method=method if method.is_built_in else load_method("integral", "vcr"))
