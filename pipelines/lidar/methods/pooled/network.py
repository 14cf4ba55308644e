"""A small network that passes evidence along the links between candidates, and so along surfaces."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn import functional

from scotopic.config.errors import ScotopicError
from scotopic.pipelines.lidar.methods.pooled import WEIGHTS
from scotopic.pipelines.lidar.methods.pooled.candidates import COUNT, FEATURES, Candidates
from scotopic.pipelines.networks.device import mixed_precision

_FORMAT_VERSION = "3"
_WIDTH, _MESSAGE_WIDTH = 64, 32
_LINKS_OF_LAYERS = (0, 1, 2, 3, 1, 0)
_LEAST_SCALE_CELLS = 0.03


class Belief(NamedTuple):
    """A distribution for each pixel's depth, as (candidate, image, row, column)."""

    main: Tensor
    """The log probability that the brightest surface is here. Two more follow: elsewhere, and nowhere."""
    further: Tensor
    """The log odds that another surface is here."""
    position: Tensor
    scale: Tensor
    """If one is, its depth has a logistic distribution with this middle and width, in cells."""
    log_photons: Tensor


class _Layer(nn.Module):
    """Each candidate hears from the four that it is linked to, from its rivals, and from the whole image."""

    def __init__(self) -> None:
        super().__init__()
        self.say = nn.Linear(_WIDTH, _MESSAGE_WIDTH)
        self.own = nn.Linear(_WIDTH, _WIDTH, bias=False)
        self.linked = nn.Linear(4 * _MESSAGE_WIDTH, _WIDTH, bias=False)
        self.rivals = nn.Linear(2 * _MESSAGE_WIDTH, _WIDTH)
        self.update = nn.Linear(_WIDTH, _WIDTH, bias=False)

    def forward(self, x: Tensor, links: Tensor, rises: Tensor) -> Tensor:
        """On (image, block, candidate, channel)."""
        said = self.say(x).relu_()
        heard = said.flatten(0, 2).gather(0, links.reshape(-1, 1).expand(-1, _MESSAGE_WIDTH))
        with torch.no_grad():
            heard[:, 0].add_(rises.flatten())
        # Pooling is several times quicker than `amax`.
        best = functional.max_pool2d(said.movedim(-1, 1), (1, COUNT)).movedim(1, -1)
        rivals = self.rivals(torch.cat([best, best.mean(dim=1, keepdim=True).expand_as(best)], dim=-1))
        mixed = self.linked(heard.view(*x.shape[:3], -1)).add_(self.own(x)).add_(rivals)
        updated: Tensor = self.update(mixed.relu_()).add_(x)
        return updated


class Network(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.enter = nn.Sequential(nn.Linear(FEATURES, 96), nn.ReLU(inplace=True), nn.Linear(96, _WIDTH))
        self.layers = nn.ModuleList(_Layer() for _ in _LINKS_OF_LAYERS)
        self.leave = nn.Linear(_WIDTH, 4 * 7)

    def forward(self, cells: Tensor, features: Tensor, links: Tensor, rises: Tensor) -> Belief:
        """From the fields of `Candidates`, each with an axis of images in front."""
        images, rows, columns, count = cells.shape
        firsts = torch.arange(images, device=cells.device) * (rows * columns * count)
        links = links + firsts.view(-1, 1, 1, 1, 1, 1)
        x = self.enter(features.flatten(1, 2))
        for layer, step in zip(self.layers, _LINKS_OF_LAYERS, strict=True):
            x = layer(x, links[:, step], rises[:, step])
        blocks = self.leave(x).view(*cells.shape, -1, 2, 2).permute(4, 3, 0, 1, 5, 2, 6)
        main, elsewhere, nowhere, further, offset, scale, log_photons = blocks.reshape(
            -1, count, images, 2 * rows, 2 * columns
        ).float()
        others = [each.mean(dim=0, keepdim=True) for each in (elsewhere, nowhere)]
        return Belief(
            (2 * torch.cat([main, *others])).log_softmax(dim=0),
            3 * further - 5,
            of_each_pixel(cells) + offset / 2,
            _LEAST_SCALE_CELLS + (scale / 2 - 1).clamp(-6, 1).exp(),
            log_photons + 1,
        )


def of_each_pixel(cells: Tensor) -> Tensor:
    """From (image, row, column, candidate) of blocks, to the axes of a `Belief`."""
    return cells.movedim(-1, 0).repeat_interleave(2, dim=2).repeat_interleave(2, dim=3)


def save_network(network: Network, path: Path) -> None:
    weights = {name: each.half().cpu() for name, each in network.state_dict().items()}
    save_file(weights, path, {"version": _FORMAT_VERSION})


@cache
def _shipped_network() -> Network:
    with safe_open(WEIGHTS, "pt") as file:
        if file.metadata().get("version") != _FORMAT_VERSION:
            raise ScotopicError(f"{WEIGHTS} is from another version; install Scotopic again")
    with torch.device("meta"):
        network = Network()
    network.load_state_dict({name: each.float() for name, each in load_file(WEIGHTS).items()}, assign=True)
    return network


def pooled_belief(candidates: Candidates) -> Belief:
    """Of one image, whose sides are rounded up to even numbers."""
    network = _shipped_network()
    with mixed_precision(torch.device("cpu")):
        belief: Belief = network(*(torch.from_numpy(each)[None] for each in candidates))
    return belief
