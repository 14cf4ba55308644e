"""Trains the denoiser of `sweep-denoise`."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from safetensors.numpy import save_file

from scotopic.pipelines.integral.bands import Image
from scotopic.pipelines.integral.methods.sweep_denoise.network import (
    FORMAT_VERSION,
    LAYERS,
    OPPONENT,
    features,
    forward,
)
from scotopic.pipelines.integral.training.scenes import training_images
from scotopic.pipelines.integral.training.textures import crop
from scotopic.pipelines.networks.device import mixed_precision, pick_device
from scotopic.pipelines.networks.muon import orthogonalised

STEPS = 26_000
_BATCH = 12
_CROP_PX = 64
_IMAGES = 3000


def train(
    path: Path, steps: int = STEPS, progress: Callable[[float], None] = lambda _: None, device: str = "auto"
) -> None:
    """Write seeded weights to `path`. The default takes about 22 minutes of one core with bfloat16 units."""
    place = pick_device(device)
    random = np.random.default_rng(0)
    images = training_images(min(max(steps, 3), _IMAGES), random)
    kernels = {name: _new_kernel(name, random).to(place).requires_grad_() for name in LAYERS}
    biases = {name: kernel.new_zeros(len(kernel), requires_grad=True) for name, kernel in kernels.items()}
    momenta = {name: torch.zeros_like(kernel) for name, kernel in kernels.items()}
    bias_optimiser = torch.optim.Adam(biases.values(), foreach=True)
    weights = kernels | {f"{name}.bias": bias for name, bias in biases.items()}
    for step in range(steps):
        inputs, noise, scored = (torch.from_numpy(array).to(place) for array in _batch(images, random))
        with mixed_precision(inputs.device):
            predicted = forward(inputs, weights)
        # The logarithm makes a decibel worth the same at every light level.
        (((predicted - noise) * scored).square().mean(dim=(1, 2, 3)) + 0.03).log().mean().backward()
        pace = min((step + 1) / 100, 1, (1 - step / steps) / 0.7)
        bias_optimiser.param_groups[0]["lr"] = 2e-3 * pace
        bias_optimiser.step()
        bias_optimiser.zero_grad()
        for name, kernel in kernels.items():
            _orthogonal_step(kernel, momenta[name], 0.012 * pace)
        progress((step + 1) / steps)
    arrays = {name: tensor.detach().cpu().numpy().astype(np.float16) for name, tensor in weights.items()}
    save_file(arrays, path, {"version": FORMAT_VERSION})


def _new_kernel(name: str, random: np.random.Generator) -> torch.Tensor:
    side, channels, outputs = LAYERS[name]
    # Branches start nearly silent, so the network starts nearly linear.
    size = 0.1 if name.endswith("b") or name.startswith("leave") else 1.0
    values = random.normal(0, size / np.sqrt(side**2 * channels), (outputs, side, side, channels))
    return torch.tensor(values, dtype=torch.float32)


@torch.no_grad()
def _orthogonal_step(kernel: torch.Tensor, momentum: torch.Tensor, rate: float) -> None:
    """Muon: step along the momentum, with its singular values evened out."""
    assert kernel.grad is not None
    # A rare bright crop must not take the momentum over.
    kernel.grad.div_(kernel.grad.norm() + 1e-12)
    momentum.lerp_(kernel.grad, 0.07)
    update = kernel.grad.lerp_(momentum, 0.93).flatten(1)
    tall = update.shape[0] > update.shape[1]
    update = orthogonalised(update.T if tall else update, 4, torch.bfloat16)
    kernel.mul_(1 - 0.02 * rate).sub_((update.T if tall else update).reshape(kernel.shape), alpha=rate)
    kernel.grad = None


def _batch(images: Image, random: np.random.Generator) -> tuple[Image, Image, Image]:
    """Inputs, the noise in them, and which colour channels count."""
    side = _CROP_PX + 1
    signal = np.empty((_BATCH, side, side, 3), np.float32)
    spread = np.ones((_BATCH, side, side, 1), np.float32)
    scored = np.ones((_BATCH, 1, 1, 3), np.float32)
    for index in range(_BATCH):
        light = np.rot90(crop(images[random.integers(len(images))], side, random), int(random.integers(4)))
        light = light[:: random.choice([-1, 1]), :, random.permutation(3)] * random.lognormal(0, 0.2, 3)
        # Stabilised as under any mix of shot and read noise, with white this many deviations above black.
        white = np.exp(random.uniform(*np.log((2.5, 14) if random.random() < 0.75 else (8, 200))))
        black, top = np.sqrt(random.uniform(0.02, 1.5) + np.arange(2))
        signal[index] = (np.sqrt(light + black**2) - black) @ OPPONENT.T * (white / (top - black))
        scored[index, ..., 1:] = random.random() > 0.15
        spread[index] = random.uniform(0.95, 1.05)
        if random.random() < 0.3:
            start, stop = np.sort(random.integers(side + 1, size=2))
            np.rot90(spread[index], int(random.integers(2)))[start:stop] *= random.uniform(1, 1.8)
    noise = random.standard_normal(signal.shape, np.float32) * spread * scored
    share = (
        random.uniform(0, 0.5, scored[..., :1].shape) * (random.random(scored[..., :1].shape) < 0.2)
    ).astype(np.float32)
    signal, noise = (_interpolate(values, share) for values in (signal * scored, noise))
    stated_spread = np.round(spread[:, 1:, 1:, 0] * 5) / 5
    return features(signal + noise, stated_spread, (share * (1 - share))[..., 0]), noise, scored


def _interpolate(images: Image, share: Image) -> Image:
    rows = images[:, 1:] + share * (images[:, :-1] - images[:, 1:])
    shifted: Image = rows[:, :, 1:] + share * (rows[:, :, :-1] - rows[:, :, 1:])
    return shifted
