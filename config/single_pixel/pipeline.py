"""The `[pipelines.NAME]` table of the single-pixel bench."""

from typing import Annotated, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from scotopic.config.errors import InputError, RigError
from scotopic.config.methods import MethodOf, own_function
from scotopic.config.rig import Rig
from scotopic.config.settings import LIVE, PipelineSettings, RigPath, TorchDevice
from scotopic.config.single_pixel.patterns import PatternSet
from scotopic.config.single_pixel.sequence import SinglePixelSequenceSettings

TvNorm = Literal["isotropic", "anisotropic"]
MAX_SIDE = 512
MAX_ENTRIES = 2**27
MAX_RANK = 5000
MAX_WINDOW_CYCLES = 120


class SinglePixelPipelineSettings(PipelineSettings):
    """Turns each sweep of readings into an image."""

    bench = "single-pixel"

    pipeline: str = "single-pixel"
    """Name of the pipeline."""
    method: Annotated[str, MethodOf("single-pixel"), LIVE] = "unrolled"
    """`unrolled` suits any patterns. The others are the paper's; `cs-srcnn` needs weights for the set.

    `FILE.py:FUNCTION` is your own.
    """
    window_cycles: Annotated[int | None, LIVE] = Field(None, ge=1, le=MAX_WINDOW_CYCLES)
    """How many of the latest sweeps are averaged. Default: those since the scene changed, up to 120.

    Your own method gets one by default, and always if it takes `memory`.
    """
    undo_blur: Annotated[bool, LIVE] = True
    """Let `unrolled` sharpen what looks like a cut-out in turbid water. Turn it off for soft objects."""
    tv_norm: Annotated[TvNorm, LIVE] = "isotropic"
    """How `tv` measures a gradient. `anisotropic` favours edges along the rows and columns."""
    tv_strength: Annotated[float, LIVE] = Field(1.0, ge=0.01, le=100)
    """Multiplies the weight that `tv` sets from the estimated noise. Higher is smoother."""
    weights: RigPath | None = None
    """A file from `scotopic train`, in place of the shipped weights of its method."""
    device: TorchDevice = "auto"
    """Where networks run: `auto` takes a GPU if there is one, or name `cpu`, `cuda`, `cuda:N` or `mps`."""

    def goal_kinds(self, rig: Rig) -> set[str]:
        return {"right"} if self.method == "unrolled" or own_function(self.method) else set()

    def check_rig(self, rig: Rig) -> None:
        super().check_rig(rig)
        if not isinstance(rig.sequence, SinglePixelSequenceSettings):
            return
        patterns = rig.sequence.pattern_set()
        try:
            (check_distinct if own_function(self.method) else check_factorisable)(patterns)
        except InputError as error:
            raise RigError(f"sequence.count: for {self.key_in(rig)}, {error}") from None


def check_distinct(patterns: PatternSet) -> None:
    first = patterns.masks(0, 1)
    if all(np.array_equal(patterns.masks(index, index + 1), first) for index in range(1, patterns.count)):
        problem = "one pattern gives no picture" if patterns.count == 1 else "the patterns are all the same"
        raise InputError(f"{problem}; give at least 2 different ones")


def check_factorisable(patterns: PatternSet) -> None:
    """Refuse what the built-in methods cannot take."""
    count, (height, width) = patterns.count, patterns.shape
    if not 2 <= min(height, width) <= max(height, width) <= MAX_SIDE:
        raise InputError(
            f"cannot reconstruct from patterns of {height}x{width}; give sides of 2 to {MAX_SIDE} pixels"
        )
    is_large = count * height * width > MAX_ENTRIES or min(count, height * width) > MAX_RANK
    if is_large and distinct_hadamard_rows(patterns) is None:
        raise InputError(
            f"{count} patterns of {height}x{width} are too many to factorise: the limits are "
            f"{MAX_ENTRIES:,} pixels in all, and {MAX_RANK} for the lesser of patterns and pixels; "
            "use fewer, or Hadamard patterns"
        )
    check_distinct(patterns)


def distinct_hadamard_rows(patterns: PatternSet) -> NDArray[np.int64] | None:
    """Only a set that has these can go through the fast transform."""
    rows = patterns.hadamard_rows
    return rows if rows is not None and len(np.unique(rows)) == len(rows) else None
