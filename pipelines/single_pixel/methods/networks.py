"""Builds the network that a file of weights is for."""

from typing import Any

import torch
from numpy.typing import NDArray
from torch import nn

from scotopic.config.errors import InputError
from scotopic.pipelines.networks.device import pick_device
from scotopic.pipelines.single_pixel.methods.srcnn import Srcnn
from scotopic.pipelines.single_pixel.methods.unrolled import UnrolledNetwork
from scotopic.pipelines.single_pixel.methods.weights import NetworkMethod, Weights


def untrained_network(method: NetworkMethod) -> nn.Module:
    return UnrolledNetwork() if method == "unrolled" else Srcnn()


def load_network(weights: Weights, device: str) -> nn.Module:
    network = untrained_network(weights.method)
    try:
        network.load_state_dict({name: torch.tensor(tensor) for name, tensor in weights.tensors.items()})
    except RuntimeError:
        raise InputError(f"the weights do not fit the {weights.method} network; train them again") from None
    network.to(pick_device(device), memory_format=torch.channels_last)  # type: ignore[call-overload]
    return network


def stored_tensors(network: nn.Module) -> dict[str, NDArray[Any]]:
    return {name: tensor.cpu().half().contiguous().numpy() for name, tensor in network.state_dict().items()}
