"""The `[pipelines.NAME]` table of the single-pixel bench."""

from typing import Annotated, Literal

from pydantic import Field

from scotopic.config.settings import LIVE, PipelineSettings, RigPath, TorchDevice

Method = Literal["unrolled", "tv", "srcnn", "cs-srcnn"]
TvNorm = Literal["isotropic", "anisotropic"]


class SinglePixelPipelineSettings(PipelineSettings):
    """Turns each sweep of readings into an image."""

    bench = "single-pixel"

    pipeline: str = "single-pixel"
    """Name of the pipeline."""
    method: Annotated[Method, LIVE] = "unrolled"
    """`unrolled` suits any patterns. The others are the paper's; `cs-srcnn` needs weights for the set."""
    tv_norm: Annotated[TvNorm, LIVE] = "isotropic"
    """How `tv` measures a gradient. `anisotropic` favours edges along the rows and columns."""
    tv_strength: Annotated[float, LIVE] = Field(1.0, ge=0.01, le=100)
    """Multiplies the weight that `tv` sets from the estimated noise. Higher is smoother."""
    weights: RigPath | None = None
    """A file from `scotopic train`, in place of the shipped weights of its method."""
    device: TorchDevice = "auto"
    """Where networks run: `auto` takes a GPU if there is one, or name `cpu`, `cuda`, `cuda:N` or `mps`."""
