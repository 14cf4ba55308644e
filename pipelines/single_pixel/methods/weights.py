"""Trained weights: safetensors files that say what they were trained for."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from scotopic.config.errors import InputError
from scotopic.config.single_pixel.patterns import PatternSet

NetworkMethod = Literal["unrolled", "srcnn", "cs-srcnn"]
WEIGHTS_VERSION = "1"
ANY_PATTERNS = "any"
MAX_WEIGHTS_BYTES = 16 * 2**20


def shipped_weights_path(method: str) -> Path:
    return Path(__file__).parents[1] / "models" / f"{method}.safetensors"


@dataclass(frozen=True)
class Weights:
    method: NetworkMethod
    patterns_id: str
    """The `masks_id` of the only set that they suit, or `ANY_PATTERNS`."""
    recipe: Mapping[str, Any]
    """How they were trained: scenes, patterns, water, steps and seed."""
    tensors: Mapping[str, NDArray[Any]]
    tv_weight: float | None = None
    """The fixed weight of the TV images that CS-SRCNN learnt from, and so needs."""

    @cached_property
    def id(self) -> str:
        """Equal for the same numbers, whatever file they came in."""
        numbers = b"".join(self.tensors[name].tobytes() for name in sorted(self.tensors))
        return hashlib.sha256(numbers).hexdigest()[:16]

    def suit(self, patterns: PatternSet) -> bool:
        return self.patterns_id in (ANY_PATTERNS, patterns.masks_id)

    def to_bytes(self) -> bytes:
        metadata = {
            "format_version": WEIGHTS_VERSION,
            "method": self.method,
            "patterns_id": self.patterns_id,
            "recipe": json.dumps(self.recipe),
            "tv_weight": json.dumps(self.tv_weight),
        }
        return safetensors.numpy.save(dict(self.tensors), metadata)


def read_weights(path: Path) -> Weights:
    try:
        if path.stat().st_size > MAX_WEIGHTS_BYTES:
            raise ValueError(f"over {MAX_WEIGHTS_BYTES >> 20} MiB")
        with safetensors.safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            if metadata["format_version"] != WEIGHTS_VERSION:
                raise InputError(
                    f"{path}: these weights have a format that is unknown here; upgrade Scotopic"
                )
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if metadata["method"] not in get_args(NetworkMethod):
            raise ValueError("unknown method")
        if not all(np.isfinite(tensor).all() for tensor in tensors.values()):
            raise ValueError("NaN in the weights")
        tv_weight = json.loads(metadata["tv_weight"])
        if tv_weight is not None and not 0 < tv_weight < 100:
            raise ValueError("impossible TV weight")
        recipe = dict(json.loads(metadata["recipe"]))
        return Weights(metadata["method"], metadata["patterns_id"], recipe, tensors, tv_weight)
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror or error}); correct the path") from None
    except (safetensors.SafetensorError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path}: is not a file from `scotopic train` ({error}); train it again") from None
