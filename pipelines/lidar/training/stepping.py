"""Steps of the optimiser in few calls, since the network has many small weights."""

import torch
from torch import Tensor, nn

from scotopic.pipelines.networks.muon import orthogonalised

_DECAY = 0.04


class StackedMuon:
    """Muon, on all weights of one shape at once. A bias is a matrix of one row."""

    def __init__(self, network: nn.Module) -> None:
        self._weights = weights = list(network.parameters())
        shapes = sorted({each.shape for each in weights})
        self._groups = [[i for i, each in enumerate(weights) if each.shape == shape] for shape in shapes]
        self._momenta = [torch.zeros_like(self._stack(weights, group)) for group in self._groups]

    def step(self, loss: Tensor, rate: float) -> None:
        gradients = list(torch.autograd.grad(loss, self._weights))
        with torch.no_grad():
            norm = torch.nn.utils.get_total_norm(gradients).clamp(min=1)
            for group, momentum in zip(self._groups, self._momenta, strict=True):
                stack = self._stack(gradients, group) / norm
                updates = torch.vmap(orthogonalised)(stack.lerp_(momentum.lerp_(stack, 0.05), 0.95), rounds=5)
                updates = rate * updates.add_(self._stack(self._weights, group), alpha=_DECAY)
                for index, update in zip(group, updates, strict=True):
                    self._weights[index].sub_(update.view_as(self._weights[index]))

    @staticmethod
    def _stack(tensors: list[Tensor] | list[nn.Parameter], group: list[int]) -> Tensor:
        return torch.stack([torch.atleast_2d(tensors[index]) for index in group])
