"""`unrolled`, the default: from the Wiener estimate, rounds of a step towards the data and a small CNN.

The network sees the patterns only through that step, so one set of weights serves every pattern set and size.
`fidelity` then holds its picture to the readings.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from scotopic.config.frames import Output
from scotopic.config.single_pixel.pipeline import SinglePixelPipelineSettings
from scotopic.pipelines.networks.device import repeatable_inference
from scotopic.pipelines.single_pixel.methods.fidelity import true_to_readings
from scotopic.pipelines.single_pixel.methods.residual import image_and_residual
from scotopic.pipelines.single_pixel.methods.weights import ANY_PATTERNS, Weights
from scotopic.pipelines.single_pixel.preparation.forward import UPSCALE, bicubic
from scotopic.pipelines.single_pixel.preparation.sweep import Sweep

CHANNELS = 32
ROUNDS = 10
CONDITIONS = 3
CELL = 2
"""Features live on cells of 2 x 2 pattern pixels, which doubles their reach for a quarter of the work."""
STEP_GAIN = 4
WIENER_CENTRE = 0.35
TYPICAL_LOG_ERROR = -3
"""These three bring inputs and outputs to about unit size."""
CONFIDENCE_TOLERANCE = 0.1
EDGE_STEEPNESS = 2.5
TYPICAL_BRIGHT = 0.85
PIXEL_OUTPUTS = UPSCALE**2 + 3
"""For each pattern pixel: its detail, then how much of a two-level edge to blend in, and those two levels.

Detail alone is linear in the features, and cannot put a sharp edge at every place within a cell.
"""

DataStep = Callable[[Tensor], Tensor]


def unrolled(
    *, sweep: Sweep, settings: SinglePixelPipelineSettings, weights: Weights, network: nn.Module
) -> dict[str, Output]:
    with repeatable_inference():
        places, log_error, seen = network([sweep], partial(data_steps, [sweep]))
    sharp, log_doubt, smooth = (
        each[0, 0].cpu().numpy() for each in (functional.pixel_shuffle(places, UPSCALE), log_error, seen)
    )
    doubt = np.exp(log_doubt.clip(-9, 0))
    # Weights that learnt from one bench undo its flaws, which holding them to the readings would bring back.
    if weights.patterns_id == ANY_PATTERNS:
        sharp = true_to_readings(sweep, sharp, smooth, doubt, undo_blur=settings.undo_blur)
    # The chance that an exponentially distributed error of this mean is within the tolerance.
    chance = -np.expm1(-CONFIDENCE_TOLERANCE / doubt)
    return image_and_residual(sweep, sharp) | {
        "confidence": Output(chance.repeat(UPSCALE, 1).repeat(UPSCALE, 0))
    }


def data_steps(sweeps: Sequence[Sweep], images: Tensor) -> Tensor:
    """The changes that would make (batch, 1, H, W) fit its sweeps, damped where patterns barely measure."""
    changes = [
        sweep.sensing.correction(image[0], sweep.coefficients, sweep.sensing.trust)[0]
        for sweep, image in zip(sweeps, images.detach().cpu().contiguous().numpy(), strict=True)
    ]
    return torch.from_numpy(np.stack(changes)[:, None]).to(images.device)


def _conditions(sweep: Sweep) -> list[float]:
    """What the network is told besides images, each from about -1 to 1."""
    share = max(sweep.sensing.sampled_share, 0.03)
    return [math.log10(sweep.noise) + 1.5, math.log10(share) * 1.5 + 1, 2 * sweep.sensing.coverage - 1]


def _convolution(inputs: int, outputs: int, side: int = 3, scale: float = 1.0) -> nn.Conv2d:
    layer = nn.Conv2d(inputs, outputs, side, padding=side // 2)
    with torch.no_grad():
        for parameter in layer.parameters():
            parameter.mul_(scale)
    return layer


class _Round(nn.Module):
    def __init__(self, steered: bool) -> None:
        super().__init__()
        self.propose = _convolution(CHANNELS, CELL**2, 1, 0.1)
        self.take_step = _convolution(CELL**2, CHANNELS, 1)
        self.steer = nn.Linear(CHANNELS + CONDITIONS, 2 * CHANNELS) if steered else None
        self.expand, self.merge = _convolution(CHANNELS, CHANNELS), _convolution(CHANNELS, CHANNELS, 3, 0.3)

    def forward(
        self, features: Tensor, wiener: Tensor, told: Tensor, step: DataStep
    ) -> tuple[Tensor, Tensor]:
        seen = wiener + _unfold(self.propose(features), wiener)
        features = features.add(self.take_step(_fold(step(seen))), alpha=STEP_GAIN)
        hidden = self.expand(features)
        if self.steer:
            # The whole picture corrects the estimated noise, and tells how blurred the water leaves it.
            summary = torch.cat([features.abs().mean((2, 3)), told], 1)
            gain, bias = self.steer(summary)[:, :, None, None].chunk(2, 1)
            hidden = torch.addcmul(bias, hidden, gain.sigmoid())
        return features + self.merge(hidden.relu_()), seen


class UnrolledNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.start = _convolution(CELL**2, CHANNELS)
        self.rounds = nn.ModuleList(_Round(steered=index % 3 == 0) for index in range(ROUNDS))
        self.detail = _convolution(CHANNELS, PIXEL_OUTPUTS * CELL**2, 3, 0.1)
        self.doubt = _convolution(CHANNELS, CELL**2, 3, 0.1)

    def forward(self, sweeps: Sequence[Sweep], step: DataStep) -> tuple[Tensor, Tensor, Tensor]:
        """The enlarged image, its log expected error, and what the patterns saw. All are (batch, _, H, W).

        The image has a channel for each place within a pattern pixel, as `pixel_shuffle` takes it.
        """
        estimates = np.stack([sweep.wiener for sweep in sweeps])[:, None]
        told = np.array([_conditions(sweep) for sweep in sweeps], np.float32)
        wiener, enlarged, told_tensor = (
            torch.from_numpy(each).to(self.start.weight.device)
            for each in (estimates, bicubic(estimates), told)
        )
        features = self.start(_fold(2 * (wiener - WIENER_CENTRE)))
        for one_round in self.rounds:
            features, seen = one_round(features, wiener, told_tensor, step)
        detail, edges = _unfold(self.detail(features), wiener).split([UPSCALE**2, 3], 1)
        image = _with_edges(functional.pixel_unshuffle(enlarged, UPSCALE) + detail, edges)
        return image, _unfold(self.doubt(features.abs()), wiener) + TYPICAL_LOG_ERROR, seen


def _with_edges(smooth: Tensor, edges: Tensor) -> Tensor:
    share, dark, bright = edges.chunk(3, 1)
    bright = bright + TYPICAL_BRIGHT
    steep = EDGE_STEEPNESS * smooth - (EDGE_STEEPNESS - 1) / 2 * (dark + bright)
    # A clamp, whose own gradient is several times slower.
    sharp = bright - (bright - dark - (steep - dark).relu()).relu()
    return smooth.lerp(sharp, 0.5 + 0.5 * functional.softsign(share))


def _fold(images: Tensor) -> Tensor:
    height, width = images.shape[2:]
    if height % CELL or width % CELL:
        images = functional.pad(images, (0, width % CELL, 0, height % CELL), mode="replicate")
    return functional.pixel_unshuffle(images, CELL).contiguous(memory_format=torch.channels_last)


def _unfold(cells: Tensor, like: Tensor) -> Tensor:
    return functional.pixel_shuffle(cells, CELL)[:, :, : like.shape[2], : like.shape[3]].contiguous().float()
