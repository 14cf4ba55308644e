"""Settings of the integral-imaging pipeline."""

from typing import Annotated, Final, Literal

from pydantic import BeforeValidator, Field

from scotopic.config.settings import LIVE, PipelineSettings, Settings, TorchDevice

Method = Literal["sweep-denoise", "vcr", "mle", "map", "ppci"]
MAX_PLANES: Final = 256


def _as_tuple(value: object) -> object:
    """Lets `set depths_mm=530` name a single plane."""
    if isinstance(value, list):
        return tuple(value)
    return (value,) if isinstance(value, int | float) else value


Depths = Annotated[tuple[Annotated[float, Field(ge=1, le=1e9)], ...], BeforeValidator(_as_tuple)]


class MethodSettings(Settings):
    """How views become images, live or from files."""

    method: Annotated[Method, LIVE] = "sweep-denoise"
    """`vcr` is plain gain; `mle`, `map` and `ppci` count photons before VCR; `sweep-denoise` is the best."""
    photons_per_pixel: Annotated[float, LIVE] = Field(0.55, ge=1e-4, le=1e3)
    """The photon budget Np of `mle`, `map` and `ppci`, over the number of pixels in a view."""
    window_fraction: Annotated[float, LIVE] = Field(500 / 4128, ge=0.01, le=1)
    """Side of the `ppci` window, as a share of the view's width."""
    shared_colour_map: Annotated[bool, LIVE] = False
    """Give the colour channels one photon budget, which keeps their balance. The paper gives each its own."""
    sampled: Annotated[bool, LIVE] = False
    """Draw Poisson photons as the paper does. Otherwise use their expected value, which adds no noise."""
    seed: Annotated[int, LIVE] = Field(0, ge=0, le=2**32 - 1)
    """Seed of the draws when `sampled` is on."""
    device: TorchDevice = "auto"
    """Where the denoiser runs: `auto`, which takes a GPU if there is one, `cpu`, `cuda[:N]` or `mps`."""


class IntegralPipelineSettings(MethodSettings, PipelineSettings):
    """A `[pipelines.NAME]` table with `pipeline = "integral"`."""

    bench = "integral"

    depths_mm: Annotated[Depths, LIVE] = Field((), max_length=MAX_PLANES)
    """Distances of the focal planes. If there are none, the planes go where the scene's main surfaces are."""
