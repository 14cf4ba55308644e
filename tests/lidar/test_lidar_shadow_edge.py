import numpy as np
import pytest
from numba import njit

from scotopic.pipelines.lidar.shadows import DEEP_SHADOW, shadow_edge


@njit
def edge_of(scores, spans, cumulative):
    return shadow_edge(scores, spans, cumulative, 330.0, 1.0)


@pytest.mark.parametrize("seed", range(5))
def test_walking_only_the_spans_finds_the_edge_that_every_bin_gives(seed):
    rng = np.random.default_rng(seed)
    photons = np.append(rng.integers(0, 3000, 200), rng.integers(3000, 5000, 5))
    spans = np.column_stack([photons - 6, photons + 7]).clip(0, 5000)
    scores = np.zeros(5000, np.float32)
    for first, stop in spans:
        scores[first:stop] += 1 / 13
    evidence = np.cumsum((np.log(DEEP_SHADOW) * scores + (1 - DEEP_SHADOW) * 330 / 5000)[::-1])[::-1]
    found = edge_of(scores, spans, np.linspace(0, 1, 5001))
    assert found == pytest.approx((evidence.argmax() - 0.7, evidence.max()))
