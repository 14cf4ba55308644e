"""Trains SRCNN to undo a bicubic enlargement, and CS-SRCNN to undo water, sampling and TV as well."""

from collections.abc import Callable

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from scotopic.pipelines.networks.device import mixed_precision
from scotopic.pipelines.single_pixel.methods.srcnn import MARGIN_PX, enlarge
from scotopic.pipelines.single_pixel.preparation.prior import Floats
from scotopic.pipelines.single_pixel.training.fitting import Progress, clipped_error, fit

_IMAGES_PER_BATCH = 8
_PATCH_PX = 48
_RATE = 0.01


def train_srcnn(
    network: nn.Module,
    draw: Callable[[Generator], tuple[Floats, Floats]],
    steps: int,
    rng: Generator,
    progress: Progress,
) -> None:
    """`draw` gives a small image for the network to enlarge, and the true scene on the same scale."""
    device = next(network.parameters()).device

    def batch_loss() -> Tensor:
        inputs, truths = [], []
        for _ in range(_IMAGES_PER_BATCH):
            small, scene = draw(rng)
            peak = max(float(small.max()), 1e-3)
            patch = min(_PATCH_PX, *scene.shape)
            top, left = (rng.integers(length - patch + 1) for length in scene.shape)
            enlarged = enlarge(torch.from_numpy(small / peak)[None, None], MARGIN_PX)[0]
            inputs.append(enlarged[:, top : top + patch + 2 * MARGIN_PX, left : left + patch + 2 * MARGIN_PX])
            truths.append(scene[None, top : top + patch, left : left + patch] / peak)
        with mixed_precision(device):
            images = network(torch.stack(inputs).to(device).contiguous(memory_format=torch.channels_last))
        return (
            clipped_error(images.float(), torch.from_numpy(np.stack(truths)).to(device)).square().mean() * 10
        )

    fit(network, batch_loss, steps, _RATE, progress)
