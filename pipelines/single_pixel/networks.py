"""Runs trained networks on one image at a time. Importing this imports torch."""

import numpy as np
import torch
from torch import Tensor, nn

from scotopic.config.errors import InputError
from scotopic.pipelines.single_pixel.prior import Floats
from scotopic.pipelines.single_pixel.srcnn import MARGIN_PX, Srcnn, enlarge
from scotopic.pipelines.single_pixel.sweep import Sweep
from scotopic.pipelines.single_pixel.unrolled import Unrolled, conditions, data_step
from scotopic.pipelines.single_pixel.weights import NetworkMethod, Weights

CONFIDENCE_TOLERANCE = 0.1
"""Confidence is the chance that a pixel's error is below this share of the picture's range."""


def pick_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    try:
        return torch.zeros(1, device=name).device
    except (RuntimeError, AssertionError, ImportError):
        raise InputError(f"torch cannot use the device {name!r} here; choose auto or cpu") from None


def untrained_network(method: NetworkMethod) -> nn.Module:
    return Unrolled() if method == "unrolled" else Srcnn()


def load_network(weights: Weights) -> nn.Module:
    network = untrained_network(weights.method)
    try:
        network.load_state_dict({name: torch.tensor(tensor) for name, tensor in weights.tensors.items()})
    except RuntimeError:
        raise InputError(f"the weights do not fit the {weights.method} network; train them again") from None
    return network


class Network:
    """Images go in and come out in a sweep's working units."""

    def __init__(self, weights: Weights, device: str) -> None:
        self._device = pick_device(device)
        self._module = load_network(weights).to(self._device).eval()
        self._module.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    @torch.inference_mode()
    def super_resolve(self, image: Floats) -> Floats:
        """With SRCNN weights."""
        peak = max(float(image.max()), 1e-3)
        return _array(self._module(enlarge(self._tensor(image / peak), MARGIN_PX))) * peak

    @torch.inference_mode()
    def unroll(self, sweep: Sweep) -> tuple[Floats, Floats]:
        """With unrolled weights: the enlarged image, and the confidence in each pattern pixel."""
        told = torch.tensor([conditions(sweep)], device=self._device)
        image, log_doubt, _ = self._module(self._tensor(sweep.wiener), told, lambda x: data_step([sweep], x))
        # The network gives the mean of an exponentially distributed absolute error.
        return _array(image), -np.expm1(-CONFIDENCE_TOLERANCE * np.exp(-_array(log_doubt).clip(-20, 20)))

    def _tensor(self, image: Floats) -> Tensor:
        return torch.from_numpy(image[None, None]).to(self._device)


def _array(images: Tensor) -> Floats:
    array: Floats = images.cpu().numpy()[0, 0]
    return array
