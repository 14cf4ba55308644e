import numpy as np
import pytest
import torch

from scotopic.config.errors import InputError
from scotopic.config.single_pixel.patterns import PatternSet
from scotopic.config.single_pixel.pipeline import SinglePixelPipelineSettings
from scotopic.pipelines.metrics import psnr_db
from scotopic.pipelines.single_pixel.methods import unrolled
from scotopic.pipelines.single_pixel.methods.reconstructor import Reconstructor
from scotopic.pipelines.single_pixel.methods.srcnn import Srcnn
from scotopic.pipelines.single_pixel.methods.weights import read_weights, shipped_weights_path
from scotopic.pipelines.single_pixel.preparation.forward import (
    as_patterns_see,
    bicubic,
    noise_deviation,
    noisy_readings,
)
from scotopic.pipelines.single_pixel.preparation.sweep import analyse_sweep, factorise
from scotopic.simulators.single_pixel.targets import target_image

PAPER_SET = PatternSet.named("random", 32, 300)
HALF_THE_LIGHT = PatternSet.named("hadamard-radial", 32, 150)


def prepare(patterns, method, **settings):
    return Reconstructor(patterns, SinglePixelPipelineSettings(method=method, **settings))


def measure(patterns, scene, blur_px=0.0, snr_db=15, seed=0):
    seen = as_patterns_see(scene, patterns.shape, blur_px)
    return noisy_readings(patterns.masks().astype(np.float32), seen, snr_db, np.random.default_rng(seed))


def mean_psnr_db(patterns, method, scene, blur_px=0.0, **settings):
    reconstruct = prepare(patterns, method, **settings)
    images = [reconstruct(measure(patterns, scene, blur_px, seed=seed))["image"].data for seed in range(3)]
    return np.mean([psnr_db(bicubic(image) if method == "tv" else image, scene) for image in images])


def tuned_tv_db(scene, blur_px=0.0):
    return max(mean_psnr_db(PAPER_SET, "tv", scene, blur_px, tv_strength=each) for each in (0.4, 1.0, 2.0))


def test_srcnn_has_the_papers_size():
    assert sum(parameter.numel() for parameter in Srcnn().parameters()) == 8129


@pytest.mark.parametrize("target", ["G", "+"])
def test_cs_srcnn_beats_srcnn_and_gains_3_db_over_tv(target):
    scene = target_image(target, 96)
    score = mean_psnr_db(PAPER_SET, "cs-srcnn", scene, 1.0)
    assert score > mean_psnr_db(PAPER_SET, "srcnn", scene, 1.0)
    assert score > tuned_tv_db(scene, 1.0) + 3


@pytest.mark.parametrize(("target", "count"), [("G", 150), ("cameraman", 300)])
def test_default_method_gains_1_5_db_over_tv_from_300_random_patterns(target, count):
    scene = target_image(target, 96)
    assert (
        mean_psnr_db(PatternSet.named("hadamard-radial", 32, count), "unrolled", scene)
        > tuned_tv_db(scene) + 1.5
    )


@pytest.mark.parametrize("snr_db", [15, 25])
def test_a_busy_scene_is_not_taken_for_noise(snr_db):
    scene = target_image("coins", 96)
    sweep = analyse_sweep(factorise(HALF_THE_LIGHT), measure(HALF_THE_LIGHT, scene, snr_db=snr_db))
    flat = np.full_like(scene, scene.mean())
    assert psnr_db(bicubic(sweep.light(sweep.wiener)), scene) > psnr_db(flat, scene) + 3


@pytest.mark.parametrize(("shape", "count"), [((17, 23), 200), ((16, 16), 400), ((48, 40), 500)])
def test_default_method_takes_patterns_and_sizes_that_it_never_saw(shape, count):
    patterns = PatternSet.from_masks(np.random.default_rng(1).random((count, *shape)) < 0.2)
    scene = target_image("G", (3 * shape[0], 3 * shape[1]))
    assert mean_psnr_db(patterns, "unrolled", scene) > mean_psnr_db(patterns, "tv", scene)


@pytest.mark.parametrize("shape", [(2, 3), (6, 70)])
def test_default_method_takes_the_thinnest_patterns(shape):
    patterns = PatternSet.from_masks(np.random.default_rng(2).random((60, *shape)) < 0.5)
    scene = target_image("coins", (3 * shape[0], 3 * shape[1]))
    image = prepare(patterns, "unrolled")(measure(patterns, scene))["image"].data
    assert image.shape == scene.shape
    assert image.mean() == pytest.approx(scene.mean(), rel=0.2)


@pytest.mark.parametrize(
    ("method", "in_the_first_release"),
    [
        ("unrolled", [0.0, 1.0405, 1.0083, 1.016, 1.0239, 1.0231, 1.0309, 0.0167]),
        ("srcnn", [0.0, 1.013, 1.0118, 1.0237, 1.0338, 1.0263, 0.9832, 0.0315]),
        ("cs-srcnn", [0.0, 1.2702, 1.1299, 0.984, 1.07, 1.1525, 1.0256, 0.0]),
    ],
)
def test_released_weights_give_the_released_image(method, in_the_first_release, monkeypatch):
    monkeypatch.setattr(unrolled, "true_to_readings", lambda _sweep, network_image, *_, **__: network_image)
    readings = (PAPER_SET.masks() * np.pad(np.tri(16), 8)).sum(axis=(1, 2)) + np.cos(np.arange(300) ** 2)
    image = prepare(PAPER_SET, method)(readings)["image"].data
    np.testing.assert_allclose(image[48, 22:52:4], in_the_first_release, atol=2e-3)


def test_patterns_in_blocks_give_an_image_of_their_own_size_and_scale():
    patterns, scene = PatternSet.named("hadamard-radial", 128, 300), target_image("G", 384)
    outputs = prepare(patterns, "unrolled")(measure(patterns, scene, snr_db=30))
    assert outputs["confidence"].data.shape == scene.shape
    assert psnr_db(outputs["image"].data, scene) > mean_psnr_db(patterns, "tv", scene) + 1


@pytest.mark.parametrize("method", ["tv", "unrolled"])
def test_the_variances_of_counted_photons_improve_a_raster_scan(method):
    patterns, scene = PatternSet.from_masks(np.eye(1024).reshape(-1, 32, 32)), target_image("astronaut", 32)
    counts, reconstruct = np.random.default_rng(0).poisson(10 * scene.ravel()), prepare(patterns, method)
    images = (reconstruct(counts, dark=0, variances=each)["image"].data for each in (None, counts))
    without, with_them = (psnr_db(as_patterns_see(image, scene.shape) / 10, scene) for image in images)
    assert with_them > without


@pytest.mark.parametrize("method", ["unrolled", "srcnn"])
def test_the_number_of_threads_changes_no_bit(method):
    patterns = PatternSet.named("hadamard-radial", 64, 1200)
    reconstruct, readings = prepare(patterns, method), measure(patterns, target_image("coins", 192))
    images, usual = [], torch.get_num_threads()
    for threads in (1, 3, usual):
        torch.set_num_threads(threads)
        images.append(reconstruct(readings)["image"].data)
        assert torch.get_num_threads() == threads
    np.testing.assert_array_equal(*images[:2])


@pytest.mark.parametrize("method", ["unrolled", "cs-srcnn"])
def test_unit_and_offset_leave_the_picture_alone(method):
    reconstruct, readings = prepare(PAPER_SET, method), measure(PAPER_SET, target_image("coins", 96))
    shifted = reconstruct(readings.astype(float) * 1e-6 + 0.01)["image"].data
    assert shifted.min() >= 0
    np.testing.assert_allclose(shifted * 1e6, reconstruct(readings)["image"].data, atol=5e-3)


def test_confidence_is_the_chance_of_a_small_error():
    reconstruct, promised, kept = prepare(HALF_THE_LIGHT, "unrolled"), [], []
    for target in ("G", "cameraman", "astronaut", "coffee"):
        scene = target_image(target, 96)
        outputs = reconstruct(measure(HALF_THE_LIGHT, scene))
        promised.append(outputs["confidence"].data)
        kept.append(np.abs(outputs["image"].data - scene) < 0.1)
    promised, kept = np.array(promised), np.array(kept)
    assert promised.mean() == pytest.approx(kept.mean(), abs=0.1)
    assert kept[promised > 0.9].mean() > 0.85 > 0.65 > kept[promised < 0.5].mean()


def test_residual_stays_near_the_noise_and_shows_a_reading_that_the_image_ignores():
    patterns, scene = PatternSet.named("random", 32, 600), target_image("G", 96)
    reconstruct, readings = prepare(patterns, "unrolled"), measure(patterns, scene, blur_px=1.0)
    noise = noise_deviation(as_patterns_see(scene, (32, 32), 1.0), 15)
    meta = reconstruct(readings)["image"].meta
    assert meta["residual_rms"] == pytest.approx(noise, rel=0.3)
    assert meta["blur_px"] == pytest.approx(1.0, abs=0.25)
    readings[77] += 10 * noise
    assert reconstruct(readings)["residual"].data.argmax() == 77


def test_clear_water_is_not_reported_as_blurred():
    patterns = PatternSet.named("random", 32, 600)
    readings = measure(patterns, target_image("G", 96), snr_db=30)
    assert prepare(patterns, "unrolled")(readings)["image"].meta["blur_px"] <= 0.4


def test_weights_for_other_patterns_give_way_to_tv():
    reconstruct = prepare(PatternSet.named("random", 32, 300, seed=1), "cs-srcnn")
    assert reconstruct.method == "tv"
    assert "trained for other patterns (300 random of 32x32)" in reconstruct.notice(None)


def test_shipped_weights_say_what_they_were_trained_for():
    weights = read_weights(shipped_weights_path("cs-srcnn"))
    assert weights.patterns_id == PAPER_SET.masks_id
    assert weights.recipe["water"] == {"blur_px": 1.0, "snr_db": 15.0}


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:5000], "not a file from `scotopic train`"),
        (lambda data: data.replace(b'"format_version":"1"', b'"format_version":"9"'), "upgrade Scotopic"),
        (lambda data: data.replace(b'"0.bias"', b'"9.bias"'), "do not fit"),
    ],
)
def test_damaged_weights_are_refused(tmp_path, damage, message):
    path = tmp_path / "mine.safetensors"
    path.write_bytes(damage(shipped_weights_path("srcnn").read_bytes()))
    with pytest.raises(InputError, match=message):
        prepare(PAPER_SET, "srcnn", weights=path)


def test_missing_gpu_is_named():
    with pytest.raises(InputError, match="cannot use the device 'cuda:63'"):
        prepare(PAPER_SET, "srcnn", device="cuda:63")
