"""The network of `unrolled` in torch, for training and for GPUs."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from scotopic.pipelines.single_pixel.forward import UPSCALE
from scotopic.pipelines.single_pixel.srcnn import enlarge
from scotopic.pipelines.single_pixel.sweep import Sweep
from scotopic.pipelines.single_pixel.unrolled import (
    CELL,
    CHANNELS,
    CONDITIONS,
    DETAIL_CHANNELS,
    EDGE_CHANNELS,
    EDGE_STEEPNESS,
    ROUNDS,
    STEP_GAIN,
    TYPICAL_BRIGHT,
    TYPICAL_LOG_ERROR,
    WIENER_CENTRE,
    data_step,
)

DataStep = Callable[[Tensor], Tensor]


def data_steps(sweeps: Sequence[Sweep], images: Tensor) -> Tensor:
    """`data_step` for (batch, 1, H, W), one image for each sweep."""
    arrays = images.detach().cpu().contiguous().numpy()
    changes = [data_step(sweep, image[0]) for sweep, image in zip(sweeps, arrays, strict=True)]
    return torch.from_numpy(np.stack(changes)[:, None]).to(images.device)


def _convolution(inputs: int, outputs: int, scale: float = 1.0) -> nn.Conv2d:
    layer = nn.Conv2d(inputs, outputs, 3, padding=1)
    with torch.no_grad():
        for parameter in layer.parameters():
            parameter.mul_(scale)
    return layer


class _Round(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.take_step = _convolution(CELL**2, CHANNELS)
        self.steer = nn.Linear(CHANNELS + CONDITIONS, 2 * CHANNELS)
        self.expand, self.merge = _convolution(CHANNELS, CHANNELS), _convolution(CHANNELS, CHANNELS, 0.3)
        self.expand_again = _convolution(CHANNELS, CHANNELS)
        self.merge_again = _convolution(CHANNELS, CHANNELS, 0.3)

    def forward(self, features: Tensor, step: Tensor, told: Tensor) -> Tensor:
        features = features.add(self.take_step(_fold(step)), alpha=STEP_GAIN)
        # Pooling lets the whole picture correct the estimated noise and tell how blurred the water leaves it.
        summary = torch.cat([features.abs().mean((2, 3)), told], 1)
        gain, bias = self.steer(summary)[:, :, None, None].chunk(2, 1)
        features = features + self.merge(torch.addcmul(bias, self.expand(features), gain.sigmoid()).relu_())
        refined: Tensor = features + self.merge_again(self.expand_again(features).relu_())
        return refined


class TorchUnrolled(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.start = _convolution(CELL**2, CHANNELS)
        self.rounds = nn.ModuleList(_Round() for _ in range(ROUNDS))
        self.updates = nn.ModuleList(_convolution(CHANNELS, CELL**2, 0.1) for _ in range(ROUNDS - 1))
        self.detail = _convolution(CHANNELS, DETAIL_CHANNELS + EDGE_CHANNELS, 0.1)
        self.doubt = _convolution(CHANNELS, CELL**2, 0.1)

    def forward(self, wiener: Tensor, told: Tensor, step: DataStep) -> tuple[Tensor, Tensor, Tensor]:
        """The enlarged image, its log expected error in each pattern pixel, and what the patterns saw."""
        height, width = wiener.shape[2:]
        seen, features = wiener, self.start(_fold(2 * (wiener - WIENER_CENTRE)))
        for index, one_round in enumerate(self.rounds):
            if index:
                seen = wiener + _unfold(self.updates[index - 1](features), 1, height, width)
            features = one_round(features, step(seen), told)
        detail, edges = self.detail(features).split([DETAIL_CHANNELS, EDGE_CHANNELS], 1)
        smooth = enlarge(wiener) + _unfold(detail, UPSCALE, height, width)
        image = _with_edges(smooth, _unfold(edges, 1, height, width))
        return image, _unfold(self.doubt(features.abs()), 1, height, width) + TYPICAL_LOG_ERROR, seen


def _with_edges(smooth: Tensor, edges: Tensor) -> Tensor:
    share, dark, bright = edges.contiguous().chunk(3, 1)
    share, dark, bright = (
        functional.interpolate(each, scale_factor=UPSCALE)
        for each in (0.5 + 0.5 * functional.softsign(share), dark, bright + TYPICAL_BRIGHT)
    )
    steep = EDGE_STEEPNESS * smooth - (EDGE_STEEPNESS - 1) / 2 * (dark + bright)
    return smooth.lerp(steep.clamp(dark, bright), share)


def _fold(images: Tensor) -> Tensor:
    height, width = images.shape[2:]
    if height % CELL or width % CELL:
        images = functional.pad(images, (0, width % CELL, 0, height % CELL), mode="replicate")
    return functional.pixel_unshuffle(images, CELL).contiguous(memory_format=torch.channels_last)


def _unfold(cells: Tensor, scale: int, height: int, width: int) -> Tensor:
    return functional.pixel_shuffle(cells, CELL * scale)[:, :, : height * scale, : width * scale].float()
