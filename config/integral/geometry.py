"""The camera grid, and how depth turns into disparity."""

from typing import TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from scotopic.config.settings import Settings

_Values = TypeVar("_Values", float, NDArray[np.float32], NDArray[np.float64])


class Geometry(Settings):
    """A grid of parallel pinhole cameras. Rows count downwards and columns to the right, seen from behind.

    A point at pixel (y, x) of the central view lies at (y - d * i, x - d * j) in the view i rows and j
    columns from the centre. The disparity d is in pixels per step, and larger means nearer.
    """

    rows: int = Field(ge=1)
    """Views from top to bottom."""
    columns: int = Field(ge=1)
    """Views from left to right."""
    pitch_mm: float = Field(gt=0)
    """Distance between neighbouring views."""
    focal_length_mm: float = Field(gt=0)
    """Distance from the pinhole to the sensor."""
    sensor_width_mm: float = Field(gt=0)
    """Width of the sensor area that a view shows."""

    def focal_length_px(self, width_px: int) -> float:
        return width_px * self.focal_length_mm / self.sensor_width_mm

    def disparity_px(self, depth_mm: _Values, width_px: int) -> _Values:
        return self.focal_length_px(width_px) * self.pitch_mm / depth_mm

    def depth_mm(self, disparity_px: _Values, width_px: int) -> _Values:
        """Only a positive disparity has a depth."""
        # Their product is constant, so the conversion is its own inverse.
        return self.disparity_px(disparity_px, width_px)

    def steps_from_centre(self, row: int, column: int) -> tuple[float, float]:
        """(i, j) of a view: half-integers along a side with an even number of views."""
        return row - (self.rows - 1) / 2, column - (self.columns - 1) / 2
