"""The few coarse patterns of a large Hadamard set are a set of smaller ones, with larger pixels."""

from dataclasses import replace

import numpy as np

from scotopic.config.frames import Output
from scotopic.config.single_pixel.patterns import PatternSet
from scotopic.pipelines.single_pixel.preparation.forward import bicubic

_SMALLEST_SIDE = 32


def in_blocks(patterns: PatternSet) -> PatternSet:
    """With one pixel for each square of them that no pattern divides, down to the size of training."""
    rows, (height, width) = patterns.hadamard_rows, patterns.shape
    if rows is None:
        return patterns
    down, across = np.divmod(rows, width)
    side = 1
    while min(height, width) > side * _SMALLEST_SIDE and not ((down | across) & side).any():
        side *= 2
    shape = height // side, width // side
    return PatternSet(patterns.name, shape, patterns.complements, down // side * shape[1] + across // side)


def in_pixels(outputs: dict[str, Output], side: int) -> dict[str, Output]:
    """From blocks of `side` x `side` pattern pixels back to the pixels themselves."""
    image, confidence = outputs["image"], outputs["confidence"]
    return outputs | {
        "image": replace(
            image,
            data=np.maximum(bicubic(image.data / side**2, side), 0),
            meta={**image.meta, "blur_px": image.meta["blur_px"] * side},
        ),
        "confidence": replace(confidence, data=confidence.data.repeat(side, 1).repeat(side, 0)),
    }
