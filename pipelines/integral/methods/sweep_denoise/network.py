"""A small U-Net that predicts the noise in a stabilised image."""

from collections.abc import Mapping
from functools import cache
from typing import Final

import numpy as np
import torch
from safetensors import safe_open
from scipy.ndimage import uniform_filter
from torch import Tensor

from scotopic.config.errors import ScotopicError
from scotopic.pipelines.integral.bands import Image
from scotopic.pipelines.integral.methods.sweep_denoise import WEIGHTS
from scotopic.pipelines.networks.device import mixed_precision, pick_device, repeatable_inference

FORMAT_VERSION: Final = "2"
WIDTHS: Final = (48, 80, 64, 64)
"""Channels at a half, a quarter, an eighth and a sixteenth of the image's size."""
LAYERS: Final = {
    "enter0": (3, 32, WIDTHS[0]),
    **{f"enter{n}": (1, 4 * WIDTHS[n - 1], WIDTHS[n]) for n in range(1, len(WIDTHS))},
    **{f"down{n}{part}": (3, width, width) for n, width in enumerate(WIDTHS) for part in "ab"},
    **{f"leave{n}": (1, WIDTHS[n], 4 * WIDTHS[n - 1]) for n in range(1, len(WIDTHS))},
    **{f"up{n}{part}": (3, width, width) for n, width in enumerate(WIDTHS[:-1]) for part in "ab"},
    "leave0": (3, WIDTHS[0], 12),
}
"""Side of the kernel, channels in and channels out."""
OPPONENT: Final = np.array([[1, 1, 1], [1, 0, -1], [1, -2, 1]] / np.sqrt([[3], [2], [6]]), np.float32)
"""Turns colours into brightness and two colour differences, and keeps white noise white."""
_SIDE_MULTIPLE = 2 ** len(WIDTHS)
_MEAN_WINDOW = 15

Network = Mapping[str, Tensor]
"""Each layer's kernel as (output, row, column, input), and its `.bias`."""


def features(opponent: Image, spread: Image, blur: Image) -> Image:
    """The network's input, from (image, H, W, 3) whose noise has a standard deviation of about one.

    `spread` is the exact deviation, and `blur` the f (1 - f) of any interpolation. Grey has no colour
    differences at all.
    """
    mean = uniform_filter(opponent, (1, _MEAN_WINDOW, _MEAN_WINDOW, 1))
    stacked = np.empty((*opponent.shape[:3], 8), np.float32)
    stacked[..., :3] = (opponent - mean) / 2
    stacked[..., 3:6] = np.tanh(mean / 4)
    stacked[..., 6] = spread - 1
    stacked[..., 7] = 4 * blur
    return stacked


def forward(inputs: Tensor, network: Network, level: int = 0) -> Tensor:
    """On (image, H, W, channel). Each level works at half the size of its input, and calls the next."""

    def convolve(x: Tensor, name: str) -> Tensor:
        kernel, bias = network[name].permute(0, 3, 1, 2), network[f"{name}.bias"]
        y = torch.nn.functional.conv2d(x.permute(0, 3, 1, 2), kernel, bias, padding=LAYERS[name][0] // 2)
        return y.permute(0, 2, 3, 1)

    def block(x: Tensor, name: str) -> Tensor:
        return x + convolve(convolve(x, f"{name}a").relu_(), f"{name}b")

    x = block(convolve(_fold(inputs), f"enter{level}"), f"down{level}")
    if level + 1 < len(WIDTHS):
        x = block(x + forward(x, network, level + 1), f"up{level}")
    return _unfold(convolve(x, f"leave{level}"))


@cache
def load_network(device: str) -> Network:
    place = pick_device(device)
    with safe_open(WEIGHTS, "pt") as file:
        if file.metadata().get("version") != FORMAT_VERSION:
            raise ScotopicError(f"{WEIGHTS} is from another version; install Scotopic again")
        names = file.keys()
        return {name: file.get_tensor(name).to(place, torch.float32) for name in names}


@repeatable_inference()
def predict_noise(network: Network, inputs: Image, passes: int) -> Image:
    """(H, W, 3) from `features` of any size, as the mean of up to four passes over mirror images."""
    height, width, _ = inputs.shape
    padded = np.pad(inputs, ((0, -height % _SIDE_MULTIPLE), (0, -width % _SIDE_MULTIPLE), (0, 0)), "reflect")
    batch = torch.from_numpy(padded[None]).to(network["enter0"].device)
    total = torch.zeros_like(batch[..., :3])
    # It was trained in bfloat16, whose rounding is under a hundredth of the noise that it predicts.
    with mixed_precision(batch.device):
        for axes in ((), (1, 2), (1,), (2,))[:passes]:
            total += forward(batch.flip(axes), network).flip(axes)
    noise: Image = total[0, :height, :width].cpu().numpy() / passes
    return noise


def _fold(x: Tensor) -> Tensor:
    """Each 2 x 2 block becomes one pixel with four times the channels."""
    count, height, width, channels = x.shape
    blocks = x.reshape(count, height // 2, 2, width // 2, 2 * channels).swapaxes(2, 3)
    return blocks.reshape(count, height // 2, width // 2, 4 * channels)


def _unfold(x: Tensor) -> Tensor:
    count, height, width, channels = x.shape
    blocks = x.reshape(count, height, width, 2, channels // 2).swapaxes(2, 3)
    return blocks.reshape(count, 2 * height, 2 * width, channels // 4)
