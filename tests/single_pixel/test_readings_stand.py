"""The default method keeps what the readings measure, and trusts no readings that it cannot explain."""

from functools import cache

import numpy as np
import pytest
import scipy.io
import scipy.linalg

from scotopic.config.single_pixel.patterns import PatternSet
from scotopic.config.single_pixel.pipeline import SinglePixelPipelineSettings
from scotopic.pipelines.metrics import psnr_db
from scotopic.pipelines.single_pixel.methods.reconstructor import Reconstructor
from scotopic.pipelines.single_pixel.preparation.evidence import NEGATIVE, NOISE, weigh
from scotopic.pipelines.single_pixel.preparation.forward import as_patterns_see, noisy_readings
from scotopic.pipelines.single_pixel.preparation.sweep import analyse_sweep, factorise
from scotopic.simulators.single_pixel.targets import PHOTOGRAPHS, target_image

FULL = PatternSet.named("hadamard", 32)
ORDERED = PatternSet.named("hadamard-zigzag", 32, 307)
RANDOM = PatternSet.named("random", 32, 300)
Y, X = np.indices((32, 32))
RANKS = np.random.default_rng(1).permutation(1024).reshape(32, 32)
FINE_DETAIL = {
    "points": RANKS < 6,
    "points on grey": 0.3 + 0.7 * (RANKS < 15),
    "code": RANKS < 500,
    "code of four greys": 0.25 + RANKS % 4 / 4,
    "bar code": RANKS[0][X] < 500,
    "chequer": (X + Y) % 2,
    "stripes": X % 2,
    "slanted grating": 0.5 + 0.4 * np.sin(1.9 * X + 1.1 * Y),
}

sensing_of = cache(factorise)


@cache
def prepare(patterns, **settings):
    return Reconstructor(patterns, SinglePixelPipelineSettings(**settings), sensing=sensing_of(patterns))


def measure(patterns, scene, snr_db=30):
    masks = patterns.masks().astype(np.float32)
    return noisy_readings(masks, scene.astype(np.float32), snr_db, np.random.default_rng(2))


def image_of(patterns, readings, **settings):
    return as_patterns_see(prepare(patterns, **settings)(readings)["image"].data, patterns.shape)


def contrast(image, scene):
    return np.polyfit(scene.ravel().astype(float), image.ravel(), 1)[0]


def evidence(patterns, readings):
    return weigh(analyse_sweep(sensing_of(patterns), readings))


def in_order(name, readings):
    """The readings of `FULL`, as a set in another order gives them."""
    return readings[PatternSet.named(name, 32).hadamard_rows]


# At 15 dB four greys merge into one smooth histogram.
@pytest.mark.parametrize(
    ("name", "snr_db"),
    [(name, snr_db) for name in FINE_DETAIL for snr_db in (25 if "four" in name else 15, 30, 200)],
)
def test_fine_detail_from_a_full_set_keeps_its_contrast(name, snr_db):
    scene = FINE_DETAIL[name]
    outputs = prepare(FULL)(measure(FULL, scene, snr_db))
    assert contrast(as_patterns_see(outputs["image"].data, (32, 32)), scene) == pytest.approx(1, abs=0.1)
    assert not outputs["image"].meta["unexplained"]


@pytest.mark.parametrize(
    ("patterns", "snr_db"),
    [(PatternSet.named("random", 16, 400), 15), (PatternSet.from_masks(np.eye(256).reshape(-1, 16, 16)), 60)],
    ids=["more random masks than pixels", "a raster scan with no dark reading"],
)
def test_a_code_keeps_its_contrast_through_other_patterns(patterns, snr_db):
    scene = FINE_DETAIL["code"][:16, :16]
    assert contrast(image_of(patterns, measure(patterns, scene, snr_db)), scene) > 0.9


@pytest.mark.parametrize(
    ("patterns", "snr_db"),
    [(ORDERED, 20), (ORDERED, 40), (RANDOM, 20), (RANDOM, 40), (FULL, 20), (FULL, 25)],
    ids=lambda value: getattr(value, "name", value),
)
def test_photographs_gain_half_a_db_over_tv_from_the_same_readings(patterns, snr_db):
    gains = []
    for name in PHOTOGRAPHS:
        scene = target_image(name, 32)
        readings = measure(patterns, scene, snr_db)
        ours, tv = (image_of(patterns, readings, method=method) for method in ("unrolled", "tv"))
        gains.append(psnr_db(ours, scene) - psnr_db(tv, scene))
    assert np.mean(gains) > 0.5


def test_measured_car_is_not_behind_tv(measured_data):
    readings = scipy.io.loadmat(measured_data / "single-pixel/unam-car/Car_half_roi_201_data.mat")["data"][0]
    full = (scipy.linalg.hadamard(1024) @ readings / 1024).reshape(32, 32)
    kept = readings[ORDERED.hadamard_rows] / 2
    ours, tv = (image_of(ORDERED, kept, method=method) for method in ("unrolled", "tv"))
    assert psnr_db(ours, full) > psnr_db(tv, full) - 0.3


def test_blur_is_undone_for_a_cut_out_unless_that_is_turned_off():
    sharp = target_image("G", 32)
    soft = as_patterns_see(target_image("G", 96), (32, 32), 1.0)
    readings = measure(ORDERED, soft, 25)
    assert psnr_db(image_of(ORDERED, readings), sharp) > psnr_db(soft, sharp) + 6
    assert psnr_db(image_of(ORDERED, readings, undo_blur=False), soft) > 35


@pytest.mark.parametrize("target", ["G", "cameraman"])
@pytest.mark.parametrize(
    ("patterns", "spoil", "problem"),
    [
        (RANDOM, np.negative, NEGATIVE),
        (ORDERED, np.negative, NEGATIVE),
        (FULL, np.negative, NEGATIVE),
        (RANDOM, lambda readings: np.roll(readings, 1), NOISE),
        (ORDERED, lambda readings: np.roll(readings, 1), NEGATIVE),
        (FULL, lambda readings: np.roll(readings, 1), NEGATIVE),
    ],
)
def test_inverted_or_late_readings_get_no_confidence(target, patterns, spoil, problem):
    readings = measure(patterns, target_image(target, 32))
    outputs = prepare(patterns)(spoil(readings))
    assert outputs["image"].meta["unexplained"] == problem
    assert not outputs["confidence"].data.any()
    assert evidence(patterns, readings).beats(evidence(patterns, spoil(readings)))


@pytest.mark.parametrize("patterns", [ORDERED, RANDOM, FULL], ids=["ordered", "random", "full"])
@pytest.mark.parametrize("target", ["G", "coins", "white"])
def test_very_noisy_readings_are_still_explained(patterns, target):
    assert not evidence(patterns, measure(patterns, target_image(target, 32), 3)).problem


@pytest.mark.parametrize("target", ["digit-4", "astronaut"])
def test_the_right_order_beats_one_that_only_shuffles_the_pixels(target):
    readings = measure(FULL, target_image(target, 32))
    wrong = evidence(FULL, in_order("hadamard-sequency", readings))
    assert not wrong.problem
    assert evidence(FULL, readings).beats(wrong)


@pytest.mark.parametrize("snr_db", [15, 200])
@pytest.mark.parametrize("name", FINE_DETAIL)
def test_fine_detail_is_not_taken_for_a_wrong_order(name, snr_db):
    readings = measure(FULL, FINE_DETAIL[name], snr_db)
    for order in ("hadamard-sequency", "hadamard-radial"):
        assert not evidence(FULL, in_order(order, readings)).beats(evidence(FULL, readings))
