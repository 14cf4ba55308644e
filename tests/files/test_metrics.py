import numpy as np
import pytest

from scotopic.config.errors import InputError
from scotopic.pipelines.metrics import best_gain, mse, ncc, psnr_db, region_visibility, ssim, visibility

IMAGE = np.random.default_rng(0).random((16, 16))


def test_scores_of_known_pairs():
    assert mse(np.uint8([0, 0]), np.uint8([200, 0])) == 20_000
    assert psnr_db(IMAGE + 0.1, IMAGE) == pytest.approx(20)
    assert psnr_db(IMAGE, IMAGE) == np.inf
    assert ncc(3 - 2 * IMAGE, IMAGE) == pytest.approx(-1)
    assert best_gain(IMAGE / 4, IMAGE) == pytest.approx(4)
    assert visibility([1, 2, 3]) == 0.5
    assert region_visibility([0, 2, 3, 3], [0, 0, 1, 1]) == 0.5
    assert ncc(0 * IMAGE, IMAGE) == best_gain(0 * IMAGE, IMAGE) == visibility(0 * IMAGE) == 0


def test_ssim_has_a_fixed_range_and_averages_colours():
    grey = np.ones((16, 16))
    expected = (2 * 0.01 * 0.02 + 0.01**2) / (0.01**2 + 0.02**2 + 0.01**2)
    assert ssim(0.01 * grey, 0.02 * grey) == pytest.approx(expected)
    colour = ssim(np.dstack([0.01 * grey, IMAGE, IMAGE]), np.dstack([0.02 * grey, IMAGE, IMAGE]))
    assert colour == pytest.approx((expected + 2) / 3)


def test_shapes_are_never_broadcast():
    with pytest.raises(InputError, match="cannot be scored"):
        mse(IMAGE, IMAGE[:1])
