"""Settings of the LiDAR pipeline."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from scotopic.config.settings import LIVE, PipelineSettings, RigPath

Method = Literal["pooled-likelihood", "xcorr", "sum-xcorr", "knn-xcorr", "manipop", "knn-manipop"]
DEFAULT_METHOD: Method = "pooled-likelihood"
MAX_WINDOW_CYCLES = 300


class LidarPipelineSettings(PipelineSettings):
    """A `[pipelines.NAME]` table with `pipeline = "lidar"`."""

    method: Annotated[Method, LIVE] = DEFAULT_METHOD
    """How histograms become depths."""
    window_cycles: Annotated[int, LIVE] = Field(1, ge=1, le=MAX_WINDOW_CYCLES)
    """How many of the latest cycles each result is made from."""
    gate_bins: Annotated[tuple[int, int] | None, LIVE] = None
    """First bin and one past the last bin to search, on the axis of the `histogram` output. Default: all."""
    refractive_index: Annotated[float, LIVE] = Field(1.333, ge=1.0, le=4.0)
    """Of the medium: 1.333 for water, 1.0 for air."""
    pulse_fwhm_ps: Annotated[float, LIVE] = Field(200.0, ge=10.0, le=5000.0)
    """Width at half height of the whole instrument's response. A `response` calibration replaces it."""
    surfaces: Annotated[int, LIVE] = Field(1, ge=1, le=4)
    """Surfaces to look for in each pixel. Above 1, `pooled-likelihood` and ManiPoP add the `layer_*` outputs."""
    knn_neighbours: Annotated[int | None, LIVE] = Field(None, ge=1, le=25)
    """K of the KNN methods. Default: cross-validated on a reference capture, and 5 without one."""
    knn_reference: RigPath | None = None
    """A clean capture (row, column, bin) on the axis of the `histogram` output, to train the KNN methods."""
    knn_labels: RigPath | None = None
    """An image with one value for each class of `knn_reference`."""
    pixel_histograms_cycles: Annotated[int, LIVE] = Field(15, ge=0, le=100_000)
    """Publish `pixel_histograms` once in this many cycles. 0 switches it off."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.gate_bins and not 0 <= self.gate_bins[0] < self.gate_bins[1]:
            raise ValueError("gate_bins must be [first, stop] with 0 <= first < stop")
        if self.knn_labels and not self.knn_reference:
            raise ValueError("knn_labels needs knn_reference, the capture that it labels")
        return self
