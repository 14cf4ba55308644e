"""Applies the bench's calibrations to the views that they were measured for."""

import numpy as np

from scotopic.config.frames import CALIBRATION_PREFIX, Output
from scotopic.config.integral.calibration import (
    DARK_FRAME,
    ELECTRONS_PER_COUNT,
    NAMES,
    READ_NOISE_E,
    STAGE_TO_SENSOR,
    rotate_offset,
)
from scotopic.config.integral.geometry import Geometry
from scotopic.config.integral.view import ViewMeta
from scotopic.pipelines.integral.bands import Image
from scotopic.pipelines.integral.preparation.noise import NoiseModel


class Corrections:
    def __init__(self) -> None:
        self._assets: dict[str, Output] = {}

    def attach(self, name: str, asset: Output) -> None:
        if name.startswith(CALIBRATION_PREFIX) and (own := name.removeprefix(CALIBRATION_PREFIX)) in NAMES:
            self._assets[own] = asset

    def usable(self, view: ViewMeta, shape: tuple[int, ...]) -> set[str]:
        return {name for name in self._assets if self._fitting(name, view, shape) is not None}

    def unusable(self, view: ViewMeta, shape: tuple[int, ...]) -> list[str]:
        """A notice for each attached calibration that does not fit the view."""
        return [
            f"{CALIBRATION_PREFIX}{name} does not fit these views' size, shutter or ISO, so it is not used; "
            "calibrate again"
            for name in sorted(self._assets.keys() - self.usable(view, shape))
        ]

    def less_dark(self, view: ViewMeta, pixels: Image) -> Image:
        dark = self._fitting(DARK_FRAME, view, pixels.shape)
        return pixels if dark is None else pixels - dark

    def noise(self, view: ViewMeta, shape: tuple[int, ...]) -> NoiseModel | None:
        electrons, read_noise_e = (
            self._fitting(name, view, shape) for name in (ELECTRONS_PER_COUNT, READ_NOISE_E)
        )
        if electrons is None or read_noise_e is None:
            return None
        return NoiseModel.of(1 / electrons, (read_noise_e / electrons) ** 2)

    def geometry(self, view: ViewMeta) -> Geometry:
        focal_length_mm = view.geometry.focal_length_mm * self._scale_and_rotation(view)[0]
        return view.geometry.model_copy(update={"focal_length_mm": focal_length_mm})

    def offset(self, view: ViewMeta) -> tuple[float, float]:
        return rotate_offset(view.offset_steps, self._scale_and_rotation(view)[1])

    def _scale_and_rotation(self, view: ViewMeta) -> tuple[float, float]:
        values = self._fitting(STAGE_TO_SENSOR, view, ())
        return (1.0, 0.0) if values is None else (float(values[0]), float(values[1]))

    def _fitting(self, name: str, view: ViewMeta, shape: tuple[int, ...]) -> Image | None:
        if name not in self._assets:
            return None
        data, meta = self._assets[name].data.astype(np.float32, copy=False), self._assets[name].meta
        same_iso = meta.get("iso", view.iso) == view.iso
        if name == STAGE_TO_SENSOR:
            fits = data.shape == (2,) and data[0] > 0
        elif name == DARK_FRAME:
            fits = (
                same_iso
                and data.shape == shape
                and np.isclose(meta.get("exposure_s", view.exposure_s), view.exposure_s)
            )
        else:
            fits = same_iso and data.shape == (shape[2:] or (1,)) and data.min() > 0
        return data if fits else None
