"""Settings of the LiDAR pipeline."""

import math
from typing import Annotated, Self

from pydantic import Field, model_validator

from scotopic.config.errors import RigError
from scotopic.config.lidar.sequence import parts_of
from scotopic.config.methods import MethodOf, own_function
from scotopic.config.rig import Rig
from scotopic.config.settings import LIVE, PipelineSettings, RigPath

DEFAULT_METHOD = "pooled-likelihood"


class LidarPipelineSettings(PipelineSettings):
    """A `[pipelines.NAME]` table with `pipeline = "lidar"`."""

    bench = "lidar"
    steered_keys = ("sequence.revisit",)

    method: Annotated[str, MethodOf("lidar"), LIVE] = DEFAULT_METHOD
    """How histograms become depths. In a rig file or at launch it may also be your own `FILE.py:FUNCTION`."""
    window_cycles: Annotated[int | None, LIVE] = Field(None, ge=0, le=120)
    """How many of the latest cycles each result is made from. Default: 1, but `pooled-likelihood` gives each
    pixel of an array up to 128, for as long as the scene stands still there. 0 keeps the whole session."""
    gate_bins: Annotated[tuple[int, int] | None, LIVE] = None
    """First bin and one past the last to search, on the axis of `histogram`. Default: the sequence's gate."""
    refractive_index: Annotated[float | None, LIVE] = Field(None, ge=1, le=4)
    """Of the medium. Default: the sequence's."""
    pulse_fwhm_ps: Annotated[float | None, LIVE] = Field(None, ge=10, le=10_000)
    """Width of the whole system's response. Default: the `response` calibration, else the sequence's."""
    surfaces: Annotated[int, LIVE] = Field(1, ge=1, le=4)
    """Surfaces to report in each pixel. Above 1, the `layer_*` outputs are added."""
    learn_skew: bool = True
    """Without a `skew_ps` calibration, learn skew and bin widths from the echo of the instrument's window."""
    knn_neighbours: Annotated[int | None, LIVE] = Field(None, ge=1, le=25)
    """K of the KNN methods. Default: cross-validated on a reference capture, and 5 without one."""
    knn_reference: RigPath | None = None
    """A clean capture (row, column, bin) on the axis of `histogram`, to train the KNN methods."""
    knn_labels: RigPath | None = None
    """An image with one value or colour for each class of `knn_reference`."""
    pixel_histograms_s: Annotated[float, LIVE] = Field(0.5, ge=0, le=3600)
    """Camera time from one `pixel_histograms` output to the next. 0 switches them off."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.gate_bins and not 0 <= self.gate_bins[0] < self.gate_bins[1]:
            raise ValueError("gate_bins must be [first, stop] with 0 <= first < stop")
        if self.knn_labels and not self.knn_reference:
            raise ValueError("knn_labels needs knn_reference, the capture that it labels")
        return self

    def goal_kinds(self, rig: Rig) -> set[str]:
        may_give_sigma = self.method == DEFAULT_METHOD or own_function(self.method)
        unsure = {"within", "adaptive"} if parts_of(rig).mirrors else {"within"}
        return {"photons", *unsure} if may_give_sigma else {"photons"}

    def goal_settings(self, rig: Rig) -> dict[str, object]:
        return {"window_cycles": 0} if parts_of(rig).mirrors and self.window_cycles is None else {}

    def check_rig(self, rig: Rig) -> None:
        super().check_rig(rig)
        sequence, source, *_ = parts_of(rig)
        bins = math.ceil(1000 * (sequence.gate_stop_ns - sequence.gate_start_ns) / source.bin_width_ps)
        if self.gate_bins and self.gate_bins[0] >= bins:
            key = self.key_in(rig)
            raise RigError(f"{key}.gate_bins: the sequence's gate has only {bins} bins; start before that")
