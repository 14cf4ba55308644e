from unittest.mock import patch

import numpy as np
import pytest
from scipy import ndimage

from scotopic.config.errors import InputError
from scotopic.config.integral.pipeline import MethodSettings
from scotopic.pipelines.integral.depth.disparity import estimate_disparity
from scotopic.pipelines.integral.methods.sweep_denoise import WEIGHTS
from scotopic.pipelines.integral.methods.sweep_denoise.network import (
    features,
    load_network,
    predict_noise,
)
from scotopic.pipelines.integral.methods.sweep_denoise.resample import merge_sharply
from scotopic.pipelines.integral.preparation.hot_pixels import find_hot_pixels, hot_pixels_hidden
from scotopic.pipelines.integral.preparation.views import Views
from scotopic.pipelines.integral.scan import Scan
from scotopic.pipelines.method import load_method
from scotopic.pipelines.metrics import best_gain, psnr_db, ssim
from scotopic.simulators.integral.light_field import render_light_field

DEPTHS_MM = (450, 530, 610)


def toys(peak_electrons, **options):
    return render_light_field(seed=200, width_px=192, pitch_mm=8.0, peak_electrons=peak_electrons, **options)


def flat_scene(offsets, disparity, shape=(64, 80)):
    texture = ndimage.gaussian_filter(np.random.default_rng(0).random((200, 200)), 1.5)
    views = Views(len(offsets), shape)
    for offset, nominal in zip(offsets, np.round(offsets * 2) / 2, strict=True):
        view = ndimage.shift(texture, -60 - disparity * offset)[: shape[0], : shape[1]]
        views.add(view.astype(np.float32), nominal)
    return views


def grid(rows, columns):
    return np.indices((rows, columns)).reshape(2, -1).T - np.array([rows - 1, columns - 1]) / 2


@pytest.mark.parametrize("method", ["sweep-denoise", "vcr", "ppci"])
def test_each_object_is_found_and_is_sharpest_at_its_own_depth(method):
    field = toys(200.0)
    scan = Scan(Views.from_array(field.views), field.geometry)
    outputs = scan.reconstruct(MethodSettings(method=method), scan.disparities_at(DEPTHS_MM))
    detail = np.square(ndimage.gaussian_laplace(outputs["planes"].data.mean(axis=3), 1, axes=(1, 2)))
    for index, depth_mm in enumerate(DEPTHS_MM):
        inside = ndimage.binary_erosion(field.truth["labels"].data == index + 1, iterations=3)
        assert detail[:, inside].mean(axis=1).argmax() == index
        assert np.nanmedian(outputs["depth_mm"].data[inside]) == pytest.approx(depth_mm, rel=0.02)
        assert np.median(outputs["confidence"].data[inside]) > 0.5
    assert np.median(outputs["confidence"].data[:10]) < 0.05


@pytest.mark.parametrize("peak_electrons", [20.0, 500.0])
def test_only_measured_surfaces_have_a_depth(peak_electrons):
    field = toys(peak_electrons)
    outputs = Scan(Views.from_array(field.views), field.geometry).reconstruct(MethodSettings(method="vcr"))
    has_depth, objects = np.isfinite(outputs["depth_mm"].data), field.truth["labels"].data > 0
    assert has_depth[objects].mean() > 0.95
    assert has_depth[ndimage.distance_transform_edt(~objects) > 10].mean() < 0.02
    assert not has_depth[outputs["confidence"].data == 0].any()


@pytest.mark.parametrize("side", [2, 3, 5])
def test_noise_alone_has_no_depth(side):
    noise = np.random.default_rng(0).normal(size=(side, side, 128, 192)).astype(np.float32)
    outputs = Scan(Views.from_array(noise), toys(2.0).geometry).reconstruct(MethodSettings(method="vcr"))
    assert np.isfinite(outputs["depth_mm"].data).mean() < 0.01


@pytest.mark.parametrize("large", [False, True])
def test_merging_keeps_fine_detail_at_any_shift(large):
    def ripples(y, x):
        return np.cos(1.5 * y) + np.cos(1.2 * x + 1)

    places, views = np.indices((40, 50)), Views(9, (40, 50), large=large)
    for offset in grid(3, 3):
        views.add(ripples(*(places + 1.37 * offset[:, None, None])).astype(np.float32), offset)
    merged = np.empty((1, 40, 50), np.float32)
    merge_sharply(views, np.full((40, 50), 1.37, np.float32), np.ones((9, 40, 50), bool), merged)
    np.testing.assert_allclose(merged[0, 6:-6, 6:-8], ripples(*places)[6:-6, 6:-8], atol=0.06)
    assert np.abs(merged).max() < 2.1


@pytest.mark.parametrize("shape", [(37, 90), (16, 16), (48, 96)])
def test_the_network_finds_the_noise_at_any_size(shape):
    noisy = np.random.default_rng(0).normal(2, 1, (1, *shape, 3)).astype(np.float32)
    predicted = predict_noise(load_network("cpu"), features(noisy, np.ones(1), np.zeros(1))[0], 4)
    assert np.std(noisy[0] - predicted) < 0.2


@pytest.mark.parametrize(("may_use_bfloat16", "tolerance"), [(True, 0.02), (False, 0.002)])
def test_released_weights_give_the_released_noise(monkeypatch, may_use_bfloat16, tolerance):
    if not may_use_bfloat16:
        monkeypatch.setattr("torch.cpu._is_avx512_bf16_supported", lambda: False)
    noisy = (2 + 1.4 * np.cos(np.arange(37 * 90 * 3) ** 2)).reshape(1, 37, 90, 3).astype(np.float32)
    predicted = predict_noise(load_network("cpu"), features(noisy, np.ones(1), np.zeros(1))[0], 4)
    in_the_first_release = [[0.17, 1.379, -1.319], [-1.269, -1.102, 1.083], [1.26, 1.266, -1.356]]
    np.testing.assert_allclose(predicted[20, 40:43], in_the_first_release, atol=tolerance)


def test_a_missing_gpu_is_named():
    with pytest.raises(InputError, match="cuda:99"):
        Scan(Views.from_array(np.ones((1, 2, 20, 20)))).reconstruct(MethodSettings(device="cuda:99"))


def test_planes_go_to_the_main_surfaces_when_none_are_asked_for():
    field = toys(200.0)
    planes = Scan(Views.from_array(field.views), field.geometry).reconstruct(MethodSettings(method="vcr"))[
        "planes"
    ]
    assert planes.meta["depth_mm"] == pytest.approx(DEPTHS_MM, rel=0.02)


@pytest.mark.parametrize(
    ("rows", "columns", "disparity"), [(2, 2, 3.3), (4, 3, -1.7), (1, 5, 6.1), (11, 11, 0.4)]
)
def test_any_grid_finds_a_disparity_of_either_sign(rows, columns, disparity):
    found = estimate_disparity(flat_scene(grid(rows, columns), disparity))
    assert np.mean(np.abs(found.disparity_px - disparity)[8:-8, 16:-16] < 0.1) > 0.95
    assert found.confidence[8:-8, 16:-16].min() > 0


@pytest.mark.parametrize("side", [2, 4])
def test_an_even_grid_finds_objects_before_a_dark_ground(side):
    field = toys(500.0, rows=side, columns=side)
    truth = field.truth["disparity_px"].data
    errors = np.abs(estimate_disparity(Views.from_array(field.views)).disparity_px - truth)
    assert np.mean(errors[truth > 0] < 0.5) > 0.95


def test_misplaced_views_are_found_where_they_really_were():
    true = grid(5, 5) * [0.93, 1]
    true[7] += [0.1, -0.15]
    np.testing.assert_allclose(estimate_disparity(flat_scene(true, 4.0)).offsets, true, atol=0.03)


def test_dark_views_beat_peii_and_a_blur_and_reveal_their_noise():
    field = toys(2.0)
    truth, scan = field.clean[2, 2], Scan(Views.from_array(field.views))
    ours, plain, peii = (
        scan.reconstruct(MethodSettings(method=method), [4.0])["all_in_focus"]
        for method in ("sweep-denoise", "vcr", "ppci")
    )
    blurred = (ndimage.gaussian_filter(plain.data, (blur, blur, 0)) for blur in (0.5, 0.7, 1))
    assert psnr_db(ours.data, truth) > max(psnr_db(image, truth) for image in blurred) + 2
    assert ssim(ours.data, truth, 2) > 2 * ssim(peii.data * best_gain(peii.data, truth), truth, 2)
    assert np.mean(ours.meta["noise_read_variance"]) == pytest.approx(1.5**2, rel=0.15)


@pytest.mark.parametrize("large", [False, True])
@pytest.mark.parametrize("peak_electrons", [20.0, 10_000.0])
def test_denoising_does_no_harm_in_any_light_or_size(peak_electrons, large):
    field = toys(peak_electrons, lit_background=True)
    views = Views(25, field.views.shape[2:], large=large)
    for index, offset in enumerate(grid(5, 5)):
        views.add(field.views[divmod(index, 5)] / 7, offset)
    clean, ours, plain = (
        Scan(source).reconstruct(MethodSettings(method=method), [4.2])
        for source, method in (
            (Views.from_array(field.clean / 7), "vcr"),
            (views, "sweep-denoise"),
            (views, "vcr"),
        )
    )
    for name, truth in (("planes", clean["planes"].data), ("all_in_focus", field.clean[2, 2] / 7)):
        assert psnr_db(ours[name].data, truth) > psnr_db(plain[name].data, truth) - 0.3


def test_large_views_are_swept_before_the_last_one_as_they_would_be_after_it():
    field, settings = toys(50.0), MethodSettings(method="vcr")
    early, late = (Scan(Views(25, field.views.shape[2:], large=True)) for _ in range(2))
    for index, offset in enumerate(grid(5, 5)):
        for scan in (early, late):
            scan.views.add(field.views[divmod(index, 5)], offset)
        early.catch_up(load_method("integral", "vcr"), settings, 1)
    with patch("scotopic.pipelines.integral.scan.estimate_disparity", side_effect=AssertionError):
        outputs = early.reconstruct(settings, [4.0])
    for name, output in late.reconstruct(settings, [4.0]).items():
        np.testing.assert_array_equal(outputs[name].data, output.data)


@pytest.mark.parametrize("count", [1, 4])
@pytest.mark.parametrize("level", [0.0, 5.0])
def test_featureless_views_come_back_unchanged_and_unsure(level, count):
    outputs = Scan(Views.from_array(np.full((1, count, 20, 20), level))).reconstruct(MethodSettings())
    np.testing.assert_allclose(outputs["all_in_focus"].data, level, rtol=1e-3, atol=1e-9)
    assert outputs["confidence"].data.max() < 0.05


def test_hot_pixels_are_hidden_only_for_a_while():
    array = np.random.default_rng(0).normal(size=(3, 3, 32, 32)).astype(np.float32)
    array[..., 5, 7] += 40
    array[..., 31, 0] += 40
    views = Views.from_array(array)
    with hot_pixels_hidden(views, find_hot_pixels(views)):
        assert views.samples.max() < 6
    np.testing.assert_array_equal(views.samples.reshape(array.shape), array)


def test_training_writes_weights_like_the_shipped_ones(tmp_path, scotopic):
    from safetensors.numpy import load_file

    done = scotopic("train", "integral-denoiser", "-o", tmp_path / "new.safetensors", "--steps", 2)
    assert done.returncode == 0, done.stderr
    new, shipped = load_file(tmp_path / "new.safetensors"), load_file(WEIGHTS)
    assert {name: array.shape for name, array in new.items()} == {
        name: array.shape for name, array in shipped.items()
    }
    assert all(np.isfinite(array).all() and array.any() for array in new.values())
