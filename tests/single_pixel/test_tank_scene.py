import numpy as np
import pytest

from scotopic.config.errors import InputError
from scotopic.simulators.single_pixel.targets import TARGET_NAMES, target_image
from scotopic.simulators.single_pixel.water import Water
from scotopic.testing import local_bench

RIG = "sim-single-pixel-random"


def test_targets_are_distinct_transmittances():
    images = np.array([target_image(name, 48) for name in TARGET_NAMES])
    assert (images.dtype, images.shape[1:], images.min(), images.max()) == (np.float32, (48, 48), 0, 1)
    assert len(np.unique(images, axis=0)) == len(TARGET_NAMES)
    with pytest.raises(InputError, match="choose from"):
        target_image("Q", 48)


def test_turbid_water_dims_and_blurs():
    target = target_image("+", 96)
    clear, turbid = (Water(ntu).sensitivity(target) for ntu in (0, 60))
    assert turbid.sum() < 0.35 * clear.sum()
    assert np.abs(np.diff(turbid / turbid.max())).max() < 0.3 * np.abs(np.diff(clear / clear.max())).max()


def test_the_signal_to_noise_ratio_falls_as_documented():
    with local_bench(RIG) as bench:
        for ntu, expected_db in [(20, 25), (40, 15), (60, 10)]:
            bench.set({"scene.turbidity_ntu": ntu})
            *_, block = bench.blocks(1)
            ratio_db = 10 * np.log10(block.data.var() / block.meta["noise_v"] ** 2 - 1)
            assert ratio_db == pytest.approx(expected_db, abs=2)


def test_the_truth_follows_a_moving_target():
    with local_bench(RIG, {"scene.target": "moving", "sequence.count": 100}) as bench:
        first, second = (bench.truth()["image"].data for block in bench.blocks(2) if block.ends_cycle)
    assert (first.shape, first.dtype) == ((96, 96), np.float32)
    assert np.abs(first - second).max() > 0.3
    assert first.sum() == pytest.approx(second.sum(), rel=0.03)
