"""The default method's network: from the Wiener estimate, rounds of a step towards the data and a small CNN.

It sees the patterns only through that step, so one set of weights serves every pattern set and size.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from scotopic.pipelines.single_pixel.forward import UPSCALE
from scotopic.pipelines.single_pixel.srcnn import enlarge
from scotopic.pipelines.single_pixel.sweep import Sweep

DataStep = Callable[[Tensor], Tensor]
"""From (batch, 1, H, W) images to the change that would make them fit their readings."""

_CHANNELS = 32
_ROUNDS = 3
_CONDITIONS = 3
# Features live on cells of 2 x 2 pattern pixels, which doubles their reach for a quarter of the work.
_CELL = 2
_HAS_ONEDNN = torch.backends.mkldnn.is_available()


def conditions(sweep: Sweep) -> list[float]:
    """What the network is told besides images, each from about -1 to 1."""
    sensing = sweep.sensing
    share = max(sensing.sampled_share, 0.03)
    return [math.log10(sweep.noise) + 1.5, math.log10(share) * 1.5 + 1, 2 * sensing.coverage - 1]


def data_step(sweeps: Sequence[Sweep], images: Tensor) -> Tensor:
    """The `DataStep` for one image of each sweep. It goes less far where the patterns barely measure."""
    changes = []
    for sweep, image in zip(sweeps, images.detach().cpu().contiguous().numpy(), strict=True):
        precisions = sweep.sensing.precisions
        changes.append(
            sweep.sensing.correction(image[0], sweep.coefficients, 2 * precisions / (precisions + 1))[0]
        )
    return torch.from_numpy(np.stack(changes)[:, None]).to(images.device)


class _Convolution(nn.Conv2d):
    """3 x 3. For one small image torch would pick its plain kernel, which takes twice as long as oneDNN's."""

    def __init__(self, inputs: int, outputs: int, scale: float = 1.0) -> None:
        super().__init__(inputs, outputs, 3, padding=1)
        with torch.no_grad():
            for parameter in self.parameters():
                parameter.mul_(scale)

    def forward(self, features: Tensor) -> Tensor:
        if _HAS_ONEDNN and features.is_cpu and not self.training:
            return torch.mkldnn_convolution(features, self.weight, self.bias, (1, 1), (1, 1), (1, 1), 1)
        return super().forward(features)


class _Round(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.take_step = _Convolution(_CELL**2, _CHANNELS)
        self.steer = nn.Linear(_CHANNELS + _CONDITIONS, 2 * _CHANNELS)
        self.expand, self.merge = _Convolution(_CHANNELS, _CHANNELS), _Convolution(_CHANNELS, _CHANNELS, 0.3)
        self.expand_again = _Convolution(_CHANNELS, _CHANNELS)
        self.merge_again = _Convolution(_CHANNELS, _CHANNELS, 0.3)

    def forward(self, features: Tensor, step: Tensor, told: Tensor) -> Tensor:
        features = features.add(self.take_step(_fold(step)), alpha=4)
        # Pooling lets the whole picture correct the estimated noise and tell how blurred the water leaves it.
        summary = torch.cat([features.abs().mean((2, 3)), told], 1)
        gain, bias = self.steer(summary)[:, :, None, None].chunk(2, 1)
        features = features + self.merge(torch.addcmul(bias, self.expand(features), gain.sigmoid()).relu_())
        refined: Tensor = features + self.merge_again(self.expand_again(features).relu_())
        return refined


class Unrolled(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.start = _Convolution(_CELL**2, _CHANNELS)
        self.rounds = nn.ModuleList(_Round() for _ in range(_ROUNDS))
        self.updates = nn.ModuleList(_Convolution(_CHANNELS, _CELL**2, 0.1) for _ in range(_ROUNDS - 1))
        self.detail = _Convolution(_CHANNELS, (_CELL * UPSCALE) ** 2, 0.1)
        self.doubt = _Convolution(_CHANNELS, _CELL**2, 0.1)

    def forward(self, wiener: Tensor, told: Tensor, step: DataStep) -> tuple[Tensor, Tensor, Tensor]:
        """The enlarged image, its log expected error in each pattern pixel, and what the patterns saw."""
        height, width = wiener.shape[2:]
        seen, features = wiener, self.start(_fold(2 * wiener - 0.7))
        for index, one_round in enumerate(self.rounds):
            if index:
                seen = wiener + _unfold(self.updates[index - 1](features), 1, height, width)
            features = one_round(features, step(seen), told)
        image = enlarge(wiener) + _unfold(self.detail(features), UPSCALE, height, width)
        return image, _unfold(self.doubt(features.abs()), 1, height, width) - 3, seen


def _fold(images: Tensor) -> Tensor:
    height, width = images.shape[2:]
    if height % _CELL or width % _CELL:
        images = functional.pad(images, (0, width % _CELL, 0, height % _CELL), mode="replicate")
    return functional.pixel_unshuffle(images, _CELL).contiguous(memory_format=torch.channels_last)


def _unfold(cells: Tensor, scale: int, height: int, width: int) -> Tensor:
    return functional.pixel_shuffle(cells, _CELL * scale)[:, :, : height * scale, : width * scale].float()
