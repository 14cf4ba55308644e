"""The default method on scenes with known truth. The programs in benchmarks/lidar measure its targets."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import load_file

from scotopic.pipelines.lidar import from_cube, from_photons, gaussian_pulse, measured_pulse, reconstruct
from scotopic.pipelines.lidar.methods.pooled import WEIGHTS
from scotopic.pipelines.lidar.scoring import score_depth
from scotopic.pipelines.lidar.training.recipe import train
from scotopic.simulators.lidar.cubes import make_cube

PULSE = gaussian_pulse(213 / 55)
ORDINARY = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/lidar/ordinary.py"))


def echo(position, photons, bins=200):
    offsets = (np.arange(bins) - np.asarray(position)[..., None]) / PULSE.sigma_bins
    return photons * np.exp(-0.5 * offsets**2) / (2.5066 * PULSE.sigma_bins)


@pytest.mark.parametrize("scene", ORDINARY["SCENES"])
@pytest.mark.parametrize("response", ORDINARY["RESPONSES"])
def test_it_misses_at_most_a_point_more_than_the_better_plain_method(scene, response):
    rng = np.random.default_rng([700, len(scene), len(response)])
    lost = []
    for signal in np.rint(10 ** rng.uniform([0, 1, 2], [1, 2, 3.5])).astype(int):
        light = signal, signal * 10 ** rng.uniform(-1.5, 1)
        # A point is too fine a margin for fewer histograms.
        seeds = rng.integers(2**31, size=400 if scene == "histogram" else 1)
        errors = np.hstack([ORDINARY["trial"](scene, response, *light, seed)[0] for seed in seeds])
        *plain, ours = ORDINARY["missed"](errors)
        lost.append(ours - min(plain))
    assert max(lost) <= 1


@pytest.mark.parametrize("sky_rows", [2, 6, 14])
@pytest.mark.parametrize("light", [(5, 2), (50, 10)])
def test_open_sky_costs_the_foliage_below_it_no_answers(sky_rows, light):
    lost, _ = ORDINARY["beside_sky"]("foliage", "gaussian", *light, 702, sky_rows)
    assert lost <= 1


@pytest.mark.parametrize("light", [(1, 1), (2, 20), (10, 100), (1000, 100)])
def test_sigma_and_confidence_match_the_errors(light):
    trials = [ORDINARY["trial"](scene, "gaussian", *light, 701) for scene in ORDINARY["SCENES"]]
    errors, sigmas, confidence = np.hstack(
        [[errors[-1], found.sigma_bins.ravel(), found.confidence.ravel()] for errors, found in trials]
    )
    answered, is_right = np.isfinite(errors), errors <= 3
    assert 0.92 < np.mean((errors < 2 * sigmas)[answered]) < 0.985
    assert confidence[answered].mean() == pytest.approx(is_right[answered].mean(), abs=0.04)
    assert np.sum(~is_right[confidence > 0.99]) <= 0.01 * np.sum(confidence > 0.99)


def test_sigma_is_published_in_metres_and_only_with_a_depth():
    rate = np.where(np.arange(24)[:, None, None] < 12, echo(80.3, 400), 0) + np.full((24, 24, 200), 0.05)
    outputs = reconstruct(from_cube(np.random.default_rng(7).poisson(rate)), PULSE).outputs(55, 1.0)
    depth, sigma = outputs["depth_m"], outputs["depth_sigma_m"]
    assert sigma.unit == "m"
    assert np.array_equal(np.isnan(sigma.data), np.isnan(depth.data))
    assert np.median(sigma.data[:12]) == pytest.approx(depth.data[:12].std(), rel=0.35)


@pytest.mark.parametrize("is_given", [True, False])
def test_a_second_hump_of_the_response_is_not_taken_for_the_surface(is_given):
    rng = np.random.default_rng(8)
    truth = rng.uniform(40, 120, (16, 16))
    cube = rng.poisson(echo(truth, 32) + echo(truth + 30, 24) + 0.02)
    # As an instrument records it: on a floor, and wrapped round the laser period.
    record = np.roll(echo(100, 32) + echo(130, 24) + 0.3, -100)
    found = reconstruct(from_cube(cube), measured_pulse(record) if is_given else PULSE)
    plain = reconstruct(from_cube(cube), PULSE, "xcorr")
    assert np.mean(abs(plain.position_bins - truth) < 1.5) < 0.9
    assert np.mean(abs(found.position_bins - truth) < 1.5) > 0.98
    assert found.photons.mean() == pytest.approx(56, rel=0.1)


def test_measured_steps_behind_side_lobes_lie_on_a_line(measured_data):
    paths = sorted(
        measured_data.glob("lidar/thermal-steps/*"), key=lambda path: float(path.name.split("mm")[0])
    )
    row = np.array([np.loadtxt(path)[:, 1] for path in paths])[None]
    alone = [
        reconstruct(from_cube(row[:, [step]]), gaussian_pulse(6)).position_bins.item() for step in range(21)
    ]
    for bins in (np.array(alone), reconstruct(from_cube(row), gaussian_pulse(6)).position_bins.ravel()):
        assert np.std(2.998 * bins + 2.5 * np.arange(21)) < 0.5


def test_a_large_image_has_no_seams_and_a_long_axis_no_gaps():
    rng = np.random.default_rng(9)
    truth = 2000 + np.add.outer(np.arange(20) * 0.5, np.arange(170) * 0.4) + 500_000 * (np.arange(170) > 100)
    pixels = np.arange(truth.size).repeat(rng.poisson(4, truth.size))
    ticks = rng.normal(truth.ravel()[pixels], PULSE.sigma_bins)
    ticks = np.where(rng.random(len(ticks)) < 0.8, ticks, rng.uniform(0, 1e6, len(ticks)))
    found = reconstruct(from_photons(pixels, ticks, truth.shape), PULSE)
    assert np.mean(abs(found.position_bins - truth) < 2) > 0.995


def test_training_repeats_itself_and_makes_the_shipped_kind_of_weights(tmp_path):
    for name in "ab":
        train(tmp_path / name, steps=2)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    made, shipped = (
        {name: each.shape for name, each in load_file(path).items()} for path in (tmp_path / "a", WEIGHTS)
    )
    assert made == shipped


@pytest.mark.parametrize(
    ("signal", "backscatter", "missed"), [(2, 100, 0.09), (30, 0, 0.06), (3000, 3000, 0.04)]
)
def test_finds_objects_and_leaves_open_water_empty(signal, backscatter, missed):
    cube = make_cube((48, 48), 200, signal_photons=signal, backscatter_photons=backscatter, seed=11)
    found = reconstruct(from_cube(cube.counts), PULSE)
    score = score_depth(found.position_bins[0], cube.depth_bins, 3)
    assert score.missed < missed
    assert score.invented < 0.05
    assert np.median(found.confidence[0][np.isfinite(cube.depth_bins)]) > 0.9


@pytest.mark.parametrize(
    ("signal", "backscatter", "start_m", "seed"),
    [(1, 1, 14.2, 103), (1, 10, 3.0, 102), (3, 1, 14.2, 101), (10_000, 100, 3.0, 101)],
)
def test_halos_and_faint_shadows_make_no_surface(signal, backscatter, start_m, seed):
    cube = make_cube(
        (64, 64), 200, signal_photons=signal, backscatter_photons=backscatter, seed=seed, start_m=start_m
    )
    score = score_depth(reconstruct(from_cube(cube.counts), PULSE).position_bins[0], cube.depth_bins, 3)
    assert score.invented < 0.035
    assert score.missed < 0.2


def test_a_surface_of_a_third_of_a_photon_does_not_fill_its_gaps():
    invented = []
    for seed in range(20, 28):
        cube = make_cube((32, 32), 260, signal_photons=0.3, backscatter_photons=0, seed=seed, start_m=13.0)
        found = reconstruct(from_cube(cube.counts), PULSE)
        invented.append(score_depth(found.position_bins[0], cube.depth_bins, 3).invented)
    assert 0 < np.mean(invented) < 0.04


@pytest.mark.parametrize("photons", [1, 100, 1e6])
def test_the_front_of_the_backscatter_is_no_surface(photons):
    bins = np.arange(300)
    shape = np.exp(-bins / 50) / (1 + np.exp((40 - bins) / 2))
    cube = np.random.default_rng(0).poisson(photons * shape / shape.sum(), (32, 32, 300))
    assert np.isnan(reconstruct(from_cube(cube), PULSE).position_bins).all()


BINS = np.arange(300)
BACKSCATTER = {
    "turbid": np.exp(-BINS / 20) / (1 + np.exp((40 - BINS) / 2)),
    "fog": BINS**2 * np.exp(-BINS / 15),
    "bank": np.exp(-0.5 * ((BINS - 120) / 15) ** 2),
}


@pytest.mark.parametrize("name", BACKSCATTER)
@pytest.mark.parametrize("photons", [0.3, 100, 1e6])
def test_a_hump_of_backscatter_is_no_surface(name, photons):
    shape = BACKSCATTER[name]
    cube = np.random.default_rng(0).poisson(photons * shape / shape.sum(), (32, 32, 300))
    assert np.isfinite(reconstruct(from_cube(cube), PULSE).position_bins).mean() < 0.005


ACROSS = np.linspace(0, 1, 32)[:, None]
UNEVEN_BACKSCATTER = {
    "fog": BINS**2 * np.exp(-BINS / (17 + 6 * ACROSS)),
    "fall": np.exp(-BINS / (60 + 40 * ACROSS)) / (1 + np.exp((10 - BINS) / 2)),
    "front": np.exp(-BINS / 80) / (1 + np.exp((30 + 8 * ACROSS - BINS) / 2)),
    "both": np.exp(-BINS / (60 + 40 * ACROSS[:, None])) / (1 + np.exp((26 + 7 * ACROSS - BINS) / 2)),
}


@pytest.mark.parametrize("name", UNEVEN_BACKSCATTER)
@pytest.mark.parametrize("photons", [1000, 1e5])
def test_backscatter_that_varies_across_the_image_is_no_surface(name, photons):
    shape = UNEVEN_BACKSCATTER[name]
    cube = np.random.default_rng(0).poisson(
        photons * shape / shape.sum(axis=-1, keepdims=True), (32, 32, 300)
    )
    assert np.isfinite(reconstruct(from_cube(cube), PULSE).position_bins).mean() < 0.05


def test_bright_backscatter_round_faint_objects_is_no_wide_echo():
    rates = (
        make_cube((32, 32), 260, signal_photons=1e5, backscatter_photons=1e8, seed=2, start_m=1).counts / 1e4
    )
    for seed in range(12):
        found = reconstruct(from_cube(np.random.default_rng(seed).poisson(rates)), PULSE)
        assert found.echo_fwhm_bins is None


@pytest.mark.parametrize("shape", [(32, 32, 380), (32, 32, 100), (12, 16, 300)])
@pytest.mark.parametrize("photons", [0.03, 1, 10, 100, 1e4])
def test_dark_counts_and_daylight_are_no_surface(shape, photons):
    rng = np.random.default_rng(10)
    for rates in (1, rng.lognormal(0, 0.5, (*shape[:2], 1))):
        cube = rng.poisson(photons * rates / shape[2], shape)
        assert np.isfinite(reconstruct(from_cube(cube), PULSE).position_bins).mean() < 0.01


def test_a_net_and_the_objects_behind_it_are_both_found():
    cube = make_cube((48, 48), 200, signal_photons=10, backscatter_photons=100, seed=13, target="net")
    found = reconstruct(from_cube(cube.counts), PULSE, surfaces=2).position_bins
    truths = np.array([cube.net_depth_m / 6.185e-3, cube.depth_bins])
    is_found = (abs(found[:, None] - truths) <= 3).any(axis=0)
    assert is_found.all(axis=0)[np.isfinite(truths).all(axis=0)].mean() > 0.85


def test_a_faint_wall_that_fills_the_field_is_not_taken_for_background():
    cube = np.random.default_rng(1).poisson(echo(120.4, 2) + np.exp(-np.arange(200) / 100), (32, 32, 200))
    found = reconstruct(from_cube(cube), PULSE)
    assert np.mean(abs(found.position_bins - 120.4) < 1.5) > 0.95
    assert found.photons.mean() == pytest.approx(2, rel=0.15)


@pytest.mark.parametrize(("widening", "slope", "photons"), [(1, 3, 30), (3, 0, 8), (5, 0, 50), (8, 1.5, 500)])
def test_an_echo_wider_than_the_pulse_is_measured_and_found(widening, slope, photons):
    truth, sigma = np.tile(190 + slope * np.arange(32.0), (32, 1)), widening * PULSE.sigma_bins
    rate = photons * np.exp(-0.5 * ((BINS - truth[..., None]) / sigma) ** 2) / (2.5066 * sigma)
    cube = np.random.default_rng(5).poisson(rate + np.exp(-BINS / 100))
    found = reconstruct(from_cube(cube), PULSE)
    assert np.mean(abs(found.position_bins - truth) < sigma) > 0.95
    assert found.echo_fwhm_bins == (pytest.approx(2.355 * sigma, rel=0.3) if widening > 1 else None)


def test_a_stray_photon_far_along_the_axis_changes_nothing():
    cube = make_cube((32, 32), 200, signal_photons=8, backscatter_photons=60, seed=12)
    pixels, ticks = np.divmod(np.arange(cube.counts.size).repeat(cube.counts.ravel()), 200)
    near, far = (
        reconstruct(from_photons(np.append(pixels, 0), np.append(ticks, last), (32, 32)), PULSE)
        for last in (199, 3_000_000)
    )
    before, after = (score_depth(found.position_bins[0], cube.depth_bins, 3) for found in (near, far))
    assert after.missed < before.missed + 0.05
    assert after.invented < 0.05


def test_a_measured_pulse_may_be_one_bin_wide():
    cube = np.random.default_rng(6).poisson(0.1 + 20 * (np.arange(60) == 30), (8, 8, 60))
    found = reconstruct(from_cube(cube), measured_pulse(np.array([0.0, 1.0, 0.0])))
    assert found.position_bins == pytest.approx(30, abs=0.5)


def test_a_comb_hides_no_echo_and_makes_none():
    rng = np.random.default_rng(2)
    cube = rng.poisson(0.05, (16, 16, 400))
    cube[..., ::8] += rng.poisson(rng.lognormal(2, 0.7, 50) * rng.lognormal(0, 0.3, (16, 16, 50)))
    assert np.isnan(reconstruct(from_cube(cube), PULSE).position_bins).all()
    cube += rng.poisson(echo(np.full((16, 16), 203.0), 80, 400))
    assert np.mean(abs(reconstruct(from_cube(cube), PULSE).position_bins - 203) < 1) > 0.95


@pytest.mark.parametrize("method", ["pooled-likelihood", "manipop"])
def test_layers_run_near_to_far_and_the_strongest_is_the_depth(method):
    cube = np.random.default_rng(3).poisson(echo(50, 6) + echo(130, 25) + 0.02, (18, 18, 200))
    outputs = reconstruct(from_cube(cube), PULSE, method, surfaces=2).outputs(55, 1.0)
    bins = outputs["layer_depth_m"].data / (55 * 149.896e-6)
    assert np.mean(abs(bins - np.array([50, 130])[:, None, None]) < 2) > 0.93
    assert np.mean(outputs["depth_m"].data == outputs["layer_depth_m"].data[1]) > 0.97


def test_pile_up_is_corrected_given_the_pulses():
    rate, pulses = echo(100, 1.5) + 0.002, 3000
    cube = np.random.default_rng(4).poisson(
        -pulses * np.expm1(-rate) * np.exp(rate - rate.cumsum()), (8, 8, 200)
    )
    plain = reconstruct(from_cube(cube), PULSE)
    corrected = reconstruct(from_cube(cube), PULSE, armed_pulses=np.full(64, float(pulses)))
    assert np.median(plain.position_bins) < 99.5
    assert np.median(corrected.position_bins) == pytest.approx(100, abs=0.2)
    assert np.median(corrected.photons) == pytest.approx(1.5 * pulses, rel=0.1)


@given(
    shape=st.tuples(st.integers(1, 9), st.integers(1, 9), st.integers(1, 90)),
    level=st.sampled_from([0, 0.002, 0.1, 5, 1e7]),
    fwhm_bins=st.sampled_from([0.1, 2, 4, 30, 400]),
    method=st.sampled_from(["pooled-likelihood"] * 3 + ["xcorr", "sum-xcorr", "knn-xcorr", "knn-manipop"]),
    seed=st.integers(0, 1000),
)
@pytest.mark.filterwarnings("error")
def test_any_small_cube_gives_sound_outputs(shape, level, fwhm_bins, method, seed):
    rng = np.random.default_rng(seed)
    cube = rng.poisson(level * rng.lognormal(0, 2, shape[2]) * rng.lognormal(0, 1, (*shape[:2], 1)))
    found = reconstruct(from_cube(cube), gaussian_pulse(fwhm_bins), method, surfaces=2)
    assert ((found.confidence >= 0) & (found.confidence <= 1)).all()
    assert (np.isfinite(found.photons) & (found.photons >= 0)).all()
    assert not np.isinf(found.position_bins).any()
    assert level or np.isnan(found.position_bins).all()
