"""Trains the network of `pooled-likelihood`, on generated captures that are prepared as real ones are."""

from collections import deque
from collections.abc import Callable
from itertools import count
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from scotopic.pipelines.lidar.methods.pooled.candidates import propose
from scotopic.pipelines.lidar.methods.pooled.evidence import weigh_evidence
from scotopic.pipelines.lidar.methods.pooled.network import Belief, Network, of_each_pixel, save_network
from scotopic.pipelines.lidar.preparation.histograms import full_histograms
from scotopic.pipelines.lidar.preparation.hot_pixels import hot_pixel_counts
from scotopic.pipelines.lidar.training.captures import random_capture
from scotopic.pipelines.lidar.training.lessons import pick_lesson
from scotopic.pipelines.lidar.training.stepping import StackedMuon
from scotopic.pipelines.networks.device import mixed_precision, pick_device

STEPS = 48_000
_USES_OF_A_BATCH = 3
_KEPT_BATCHES = 100
_FIRST_BATCHES = 400
_RATE = 0.003
_NEAR_CELLS = 2.5
# Images in a batch, rows, columns, and how often that is chosen.
_LAYOUTS = (
    (4, 32, 32, 0.56),
    (2, 43, 47, 0.14),
    (1, 70, 70, 0.12),
    (8, 16, 19, 0.06),
    (12, 7, 8, 0.03),
    (16, 3, 3, 0.02),
    (12, 1, 21, 0.02),
    (48, 1, 1, 0.05),
)


def train(
    path: Path, steps: int = STEPS, progress: Callable[[float], None] = lambda _: None, device: str = "auto"
) -> None:
    """Write seeded weights to `path`."""
    where = pick_device(device)
    torch.set_num_threads(1)  # Rounding follows the number of threads.
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        network = Network().to(where)
    optimiser = StackedMuon(network)
    fresh = map(_batch, count())
    kept: deque[list[Tensor]] = deque(maxlen=_KEPT_BATCHES)
    for step in range(steps):
        if step % _USES_OF_A_BATCH == 0 or len(kept) < _KEPT_BATCHES:
            kept.append([each.to(where) for each in next(fresh)])
        # Each batch is used when new, and again at even intervals until it is dropped.
        cells, features, links, rises, positions, photons = kept[
            -1 - step % _USES_OF_A_BATCH * len(kept) // _USES_OF_A_BATCH
        ]
        with mixed_precision(where):
            belief = network(cells, features.float(), links, rises)
        # A batch of a few pixels says little, and must not steer as hard as the others.
        weight = min(1, (photons[..., 0].numel() / 2000) ** 0.25)
        rate = _RATE * min((step + 1) / 100, 1, 2 * (1 - step / steps))
        optimiser.step(weight * _loss(belief, cells, positions, photons), rate)
        progress((step + 1) / steps)
    save_network(network, path)


def _batch(index: int) -> list[Tensor]:
    random = np.random.default_rng([1, index])
    images, rows, columns, _ = _LAYOUTS[random.choice(len(_LAYOUTS), p=[each[-1] for each in _LAYOUTS])]
    examples = [_example(random, (rows, columns), index >= _FIRST_BATCHES) for _ in range(images)]
    return [torch.stack(each) for each in zip(*examples, strict=True)]


def _example(random: np.random.Generator, shape: tuple[int, int], is_later: bool) -> list[Tensor]:
    """The network's input, and the true positions in cells and photons, as (row, column, layer)."""
    capture = random_capture(random, shape, pick_lesson(random, shape, is_later))
    histograms = full_histograms(capture.counts)
    evidence = weigh_evidence(histograms, capture.pulse, hot_pixel_counts(histograms).reshape(shape))
    cells, features, links, rises = map(torch.from_numpy, propose(evidence))
    truths = (capture.positions + 0.5) / evidence.cell_bins - 0.5, capture.photons
    return [
        *(cells, features.bfloat16(), links, rises.bfloat16()),
        *(torch.from_numpy(each).float().movedim(0, -1) for each in truths),
    ]


def _loss(belief: Belief, cells: Tensor, positions: Tensor, photons: Tensor) -> Tensor:
    """Minus the log likelihood of the truth, with more weight on finding a surface than on placing it."""
    _, rows, columns, _ = positions.shape
    main, further, position, scale, log_photons = (each.movedim(0, -1)[:, :rows, :columns] for each in belief)
    cells = of_each_pixel(cells).movedim(0, -1)[:, :rows, :columns]
    # Each candidate answers for the layer that is nearest to it, if any is near.
    distance, layer = (positions.nan_to_num(-1e4)[..., None, :] - cells[..., None]).abs().min(dim=-1)
    is_near, is_empty = distance < _NEAR_CELLS, positions[..., :1].isnan()
    is_main, is_further = is_near & (layer == 0), is_near & (layer > 0)
    is_found = is_main.any(dim=-1, keepdim=True)
    shares = main.masked_fill(~torch.cat([is_main, ~is_found & ~is_empty, is_empty], dim=-1), -1e3)
    finding = -shares.logsumexp(dim=-1)

    errors = (positions.gather(-1, layer).nan_to_num() - position).abs() / scale
    densities = -errors - 2 * functional.softplus(-errors) - scale.log()
    placing = -((shares[..., :-2] + densities).logsumexp(dim=-1) + finding) * is_found[..., 0]
    layering = functional.binary_cross_entropy_with_logits(further, is_further.float(), reduction="none")
    brightness = functional.smooth_l1_loss(
        log_photons, (photons.gather(-1, layer) + 0.05).log(), reduction="none"
    )
    rest = 0.6 * layering - 0.1 * densities * is_further + 0.03 * brightness * is_near
    # The root makes an easy scene's few mistakes count for more than as many in a hopeless one.
    weights = (finding.detach().mean(dim=(1, 2), keepdim=True) + 0.05 + 2 / (rows * columns)).rsqrt() / 2
    return (weights * finding + 0.3 * placing + rest.sum(dim=-1)).mean()
