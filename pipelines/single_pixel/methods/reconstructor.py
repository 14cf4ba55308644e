"""From readings to an image by any method. Files, recordings and live sweeps all come through here."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scotopic.config.errors import InputError
from scotopic.config.frames import Meta, Output
from scotopic.config.single_pixel.patterns import PatternSet
from scotopic.config.single_pixel.pipeline import SinglePixelPipelineSettings
from scotopic.pipelines.method import Inputs, Method, load_method
from scotopic.pipelines.outputs import method_outputs
from scotopic.pipelines.single_pixel.methods.weights import (
    Weights,
    read_weights,
    shipped_weights_path,
)
from scotopic.pipelines.single_pixel.preparation.arrays import pattern_array, reading_array, variance_array
from scotopic.pipelines.single_pixel.preparation.blocks import in_blocks, in_pixels
from scotopic.pipelines.single_pixel.preparation.evidence import weigh
from scotopic.pipelines.single_pixel.preparation.sensing import Sensing
from scotopic.pipelines.single_pixel.preparation.sweep import (
    analyse_sweep,
    checked_readings,
    checked_variances,
    factorise,
)


class Reconstructor:
    """One method, prepared for one pattern set.

    Weights for other patterns are not used: `method` is then `tv`, and `fallback` says why.
    """

    def __init__(
        self,
        patterns: PatternSet,
        settings: SinglePixelPipelineSettings | None = None,
        *,
        method: str | Callable[..., Any] | Method | None = None,
        sensing: Sensing | None = None,
        weights: Weights | None = None,
    ) -> None:
        """`method` and `weights` stand in for those of the settings. `sensing` saves factorising again."""
        self.patterns, self.settings = patterns, settings or SinglePixelPipelineSettings()
        self._function = load_method("single-pixel", self.settings.method if method is None else method)
        self._trained: Inputs = {}
        self._origin: Meta = {}
        self.fallback = ""
        if self._function.is_built_in and self._function.takes("network"):
            path = weights_path(self.method, self.settings.weights)
            name = "given" if weights else path.name if path == self.settings.weights else "shipped"
            self._load(weights or read_weights(path), name)
        self.sensing = None
        if self._function.takes("sweep"):
            grid = in_blocks(patterns) if self.method == "unrolled" and self._trained else patterns
            self.sensing = sensing if sensing and sensing.shape == grid.shape else factorise(grid)

    @property
    def method(self) -> str:
        return self._function.name

    def __call__(
        self,
        readings: NDArray[Any],
        *,
        signed: bool = False,
        dark: float | None = None,
        variances: NDArray[Any] | None = None,
        unit: str = "",
        memory: dict[str, Any] | None = None,
    ) -> dict[str, Output]:
        """Arguments are as for `analyse_sweep`. `unit` is that of the readings.

        `memory` is the method's own, for what it carries from one sweep to the next. Readings that light
        through these patterns cannot explain raise nothing: `unexplained` in the outputs' meta says why, and
        `confidence` is zero.
        """
        values, sensing = checked_readings(np.asarray(readings), self.patterns.count), self.sensing
        variances = None if variances is None else checked_variances(np.asarray(variances), values.shape)
        sweep = sensing and analyse_sweep(sensing, values, signed=signed, dark=dark, variances=variances)
        returned = self._function(
            {
                "readings": lambda: reading_array(values, signed=signed, dark=dark),
                "patterns": lambda: pattern_array(self.patterns, signed=signed or values.ndim == 2),
            },
            {
                "pattern_set": lambda: self.patterns,
                "variances": lambda: variance_array(variances),
                "memory": lambda: {} if memory is None else memory,
                "settings": lambda: self.settings,
                "sweep": lambda: sweep,
                **self._trained,
            },
        )
        outputs = method_outputs(self._function, returned)
        if "image" in outputs and (outputs["image"].data.ndim != 2 or not outputs["image"].data.size):
            raise InputError(
                f"{self.method}: its image must be (H, W), such as {self.patterns.shape}, "
                f"not {outputs['image'].data.shape}"
            )
        if sensing and sensing.shape != self.patterns.shape:
            outputs = in_pixels(outputs, self.patterns.shape[0] // sensing.shape[0])
        meta = {"method": self.method, **self._origin}
        if sweep:
            meta["unexplained"] = weigh(sweep).problem
            if meta["unexplained"] and "confidence" in outputs:
                outputs["confidence"] = replace(outputs["confidence"], data=0 * outputs["confidence"].data)
        units = {"image": f"{unit or 'reading'}/pattern pixel", "residual": unit}
        return {
            name: Output(one.data, one.unit or units.get(name, ""), {**meta, **one.meta})
            for name, one in outputs.items()
        }

    def notice(self, dark: float | None) -> str:
        """What the operator should know about every result."""
        notices = [f"using tv, because {self.fallback}"] if self.fallback else []
        if dark is None and self.sensing and not self.sensing.tells_level:
            notices.append(
                "these patterns cannot tell an offset from uniform light, so the darkest part of the picture "
                "is taken as black; add an all-on pattern, or give the dark reading of 0/1 ones"
            )
        return "; ".join(notices)

    def _load(self, weights: Weights, name: str) -> None:
        from scotopic.pipelines.single_pixel.methods.networks import load_network

        if weights.suit(self.patterns):
            network = load_network(weights, self.settings.device)
            self._trained = {"weights": lambda: weights, "network": lambda: network}
            self._origin = {"weights_id": weights.id, "weights": name}
        else:
            self.fallback = (
                f"the {self.method} weights were trained for other patterns "
                f"({weights.recipe.get('patterns')}); `scotopic train {self.method}` makes some for these"
            )
            self._origin = {"in_place_of": self.method}
            self._function = load_method("single-pixel", "tv")


def weights_path(method: str, own: Path | None) -> Path:
    """The user's file if it is for the method in use, so that the method can still be changed live."""
    return own if own is not None and read_weights(own).method == method else shipped_weights_path(method)
