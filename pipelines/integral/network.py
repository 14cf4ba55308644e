"""A small U-Net that predicts the noise in a stabilised image.

Its wiring is written once, on channel-last arrays of either library: torch trains it, and NumPy runs it,
which spares a reconstruction torch's start-up time and memory.
"""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, Final

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from safetensors import safe_open
from scipy.ndimage import uniform_filter

from scotopic.config.errors import ScotopicError
from scotopic.pipelines.integral.bands import Image

WEIGHTS: Final = Path(__file__).with_name("denoiser.safetensors")
FORMAT_VERSION: Final = "1"
LAYERS: Final = {
    "enter": (3, 32, 32),
    **{f"{block}{n}": (3, 32, 32) for block in ("fine_down", "fine_up") for n in (1, 2)},
    "to_middle": (1, 128, 64),
    **{f"{block}{n}": (3, 64, 64) for block in ("middle_down", "middle_up") for n in (1, 2)},
    "to_coarse": (1, 256, 64),
    **{f"coarse{n}": (3, 64, 64) for n in (1, 2)},
    "from_coarse": (1, 64, 256),
    "from_middle": (1, 64, 128),
    "leave": (3, 32, 12),
}
"""Side of the kernel, channels in and channels out."""
SIDE_MULTIPLE: Final = 8
OPPONENT: Final = np.array([[1, 1, 1], [1, 0, -1], [1, -2, 1]] / np.sqrt([[3], [2], [6]]), np.float32)
"""Turns colours into brightness and two colour differences, and keeps white noise white."""
_MEAN_WINDOW = 15
_BAND_VALUES = 200_000

Convolve = Callable[[Any, str, bool], Any]
"""Applies the named layer to (image, H, W, channel), and then a rectifier if asked."""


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


def forward(inputs: Any, convolve: Convolve) -> Any:
    def block(x: Any, name: str) -> Any:
        return x + convolve(convolve(x, f"{name}1", True), f"{name}2", False)

    fine = block(convolve(_fold(inputs), "enter", False), "fine_down")
    middle = block(convolve(_fold(fine), "to_middle", False), "middle_down")
    coarse = block(convolve(_fold(middle), "to_coarse", False), "coarse")
    middle = block(middle + _unfold(convolve(coarse, "from_coarse", False)), "middle_up")
    fine = block(fine + _unfold(convolve(middle, "from_middle", False)), "fine_up")
    return _unfold(convolve(fine, "leave", False))


def predict_noise(inputs: Image) -> Image:
    """(H, W, 3) from the `features` of one image of any size."""
    _, height, width, _ = inputs.shape
    padding = ((0, 0), (0, -height % SIDE_MULTIPLE), (0, -width % SIDE_MULTIPLE), (0, 0))
    noise: Image = forward(np.pad(inputs, padding, "reflect"), _convolve)[0, :height, :width]
    return noise


def _fold(x: Any) -> Any:
    """Each 2 x 2 block becomes one pixel with four times the channels."""
    count, height, width, channels = x.shape
    blocks = x.reshape(count, height // 2, 2, width // 2, 2 * channels).swapaxes(2, 3)
    return blocks.reshape(count, height // 2, width // 2, 4 * channels)


def _unfold(x: Any) -> Any:
    count, height, width, channels = x.shape
    blocks = x.reshape(count, height, width, 2, channels // 2).swapaxes(2, 3)
    return blocks.reshape(count, 2 * height, 2 * width, channels // 4)


@cache
def _weights() -> dict[str, Image]:
    with safe_open(WEIGHTS, "numpy") as file:
        if file.metadata().get("version") != FORMAT_VERSION:
            raise ScotopicError(f"{WEIGHTS} is from another version; install Scotopic again")
        names = file.keys()
        return {name: file.get_tensor(name).astype(np.float32) for name in names}


def _convolve(x: Image, name: str, rectify: bool) -> Image:
    side, channels, outputs = LAYERS[name]
    kernel, bias = _weights()[name].reshape(outputs, -1).T, _weights()[f"{name}.bias"]
    _, height, width, _ = x.shape
    padded = x[0] if side == 1 else np.pad(x[0], ((1, 1), (1, 1), (0, 0)))
    patches = sliding_window_view(padded, (side, side, channels))
    result = np.empty((1, height, width, outputs), np.float32)
    # A few rows at a time, so that the copied patches stay in the cache.
    rows = max(1, _BAND_VALUES // (width * len(kernel)))
    for first in range(0, height, rows):
        band = result[0, first : first + rows].reshape(-1, outputs)
        np.matmul(patches[first : first + rows].reshape(len(band), -1), kernel, out=band)
        band += bias
        if rectify:
            np.maximum(band, 0, out=band)
    return result
