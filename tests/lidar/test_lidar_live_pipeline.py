"""Windows, losses, calibrations and outputs of the live pipeline."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from scotopic.config.errors import InputError, RigError
from scotopic.config.frames import Output, PhotonList, RawBlock
from scotopic.config.lidar.pipeline import LidarPipelineSettings
from scotopic.config.lidar.timing import FrameTiming, range_m_per_ps
from scotopic.config.rig_file import load_rig
from scotopic.pipelines.lidar import count_codes, new_code_counts
from scotopic.pipelines.lidar.live import LidarPipeline
from scotopic.pipelines.lidar.scoring import score_depth
from scotopic.testing import local_bench

FRAMES = 100
TIMING = FrameTiming(
    mode="tcspc", frame_time_us=1000, bin_width_ps=55, laser_period_ps=50_000, sync_divider=1,
    delay_ps=13_000, sync_offset_ps=18_000, gate_start_ps=9000, gate_stop_ps=30_000, refractive_index=1.333,
    pulse_fwhm_ps=180, intensity_percent=50, emitting=True,
)  # fmt: skip


def pipeline_with(**settings):
    return LidarPipeline(
        LidarPipelineSettings(pipeline="lidar", **{"method": "xcorr", **settings}), load_rig("sim-lidar")
    )


def block(cycle, code=300, *, ends_cycle=True, **timing):
    frames = np.zeros((FRAMES, 32, 32), np.uint16)
    frames[::4] = code
    frames.flags.writeable = False
    meta = TIMING.model_copy(update=timing).to_meta()
    return RawBlock("spad", "frames", frames, cycle * FRAMES, 0.0, "code", cycle, ends_cycle, meta=meta)


def results(pipeline, blocks):
    return [pipeline.reconstruct() for each in blocks if pipeline.accumulate(each)]


def depth_m(code, timing=TIMING):
    return pytest.approx(float(timing.time_of_flight_ps(code)) * range_m_per_ps(1.333), abs=0.001)


@pytest.mark.parametrize("pixels", [1024, 70])
@pytest.mark.parametrize("occupancy", [0.05, 0.3, 0.7])
def test_frames_and_photon_lists_are_counted_alike(pixels, occupancy):
    rng = np.random.default_rng(0)
    frames = (rng.integers(1, 1100, (50, pixels)) * (rng.random((50, pixels)) < occupancy)).astype(np.uint16)
    frame, pixel = np.nonzero(frames)
    expected = new_code_counts(pixels, 1024)
    np.add.at(expected, (pixel, np.minimum(frames[frame, pixel], 1024)), 1)
    events = (pixel << 16 | frames[frame, pixel]).astype(np.uint32)
    for data in (
        frames,
        PhotonList((pixels,), np.bincount(frame, minlength=50).cumsum().astype(np.uint32), events),
    ):
        counts = new_code_counts(pixels, 1024)
        count_codes(data, counts)
        assert np.array_equal(counts, expected)


def test_the_window_slides_by_cycle_over_lost_blocks_and_lost_cycle_ends():
    blocks = [block(0), block(1), block(2, ends_cycle=False), block(3), block(6, 200)]
    made = results(pipeline_with(window_cycles=3), blocks)
    assert [(r.first_frame, r.stop_frame, r.meta["frames"]) for r in made] == [
        (0, 100, 100), (0, 200, 200), (100, 400, 300), (600, 700, 100)
    ]  # fmt: skip
    assert made[2].outputs["depth_m"].data == depth_m(300)
    assert made[3].outputs["depth_m"].data == depth_m(200)
    assert made[2].outputs["histogram"].data.sum() == pytest.approx(75 * 1024)
    assert (made[2].meta["firing_share"], made[2].meta["count_rate_hz"]) == pytest.approx((0.25, 256_000))


def test_a_timing_change_restarts_the_window_and_settling_frames_are_left_out():
    later = {"delay_ps": 15_000}
    blocks = [
        block(0),
        block(1, 111, settling=True, **later),
        block(2, **later),
        block(3, refractive_index=1.0, **later),
    ]
    _, settling, after, in_air = results(pipeline_with(window_cycles=5), blocks)
    assert np.isnan(settling.outputs["depth_m"].data).all()
    assert (after.first_frame, after.meta["frames"], in_air.meta["frames"]) == (200, 100, 200)
    assert after.outputs["depth_m"].data == depth_m(300, TIMING.model_copy(update=later))
    assert in_air.outputs["depth_m"].data == pytest.approx(1.333 * after.outputs["depth_m"].data)


def test_pixel_histograms_hold_every_frame_once_even_across_a_change():
    blocks = [block(cycle, delay_ps=13_000 if cycle < 4 else 14_000) for cycle in range(9)]
    made = results(pipeline_with(pixel_histograms_s=0.3), blocks)
    cubes = [result.outputs["pixel_histograms"] for result in made if "pixel_histograms" in result.outputs]
    assert [(c.meta["first_frame"], c.meta["stop_frame"]) for c in cubes] == [
        (0, 300),
        (300, 400),
        (400, 600),
        (600, 900),
    ]
    assert sum(cube.data.sum() for cube in cubes) == pytest.approx(9 * 25 * 1024)
    assert not any(
        "pixel_histograms" in r.outputs for r in results(pipeline_with(pixel_histograms_s=0), blocks)
    )


def test_reconstruct_changes_nothing_and_skipped_results_give_up_their_pixel_histograms():
    pipeline, made = pipeline_with(pixel_histograms_s=0.2), []
    for cycle in range(31):
        pipeline.accumulate(block(cycle))
        if cycle % 3:
            made += pipeline.skip()
        else:
            made.append(pipeline.reconstruct())
            again = pipeline.reconstruct().outputs
            assert ("pixel_histograms" in again) == ("pixel_histograms" in made[-1].outputs) == cycle % 2
    made += pipeline.finish()
    cubes = [result.outputs["pixel_histograms"] for result in made if "pixel_histograms" in result.outputs]
    assert [cube.meta["first_frame"] for cube in cubes] == list(range(0, 31 * FRAMES, 2 * FRAMES))
    assert sum(cube.data.sum() for cube in cubes) == pytest.approx(31 * 25 * 1024)


def test_blocks_say_what_shape_and_codes_they_have():
    forward = TIMING.model_copy(update={"code_count": 4096, "direction": "forward", "bin_width_ps": 20.0})
    codes = 1500 + 20 * np.arange(15).reshape(3, 5)
    frames = np.zeros((FRAMES, 3, 5), np.uint16)
    frames[::4] = codes
    other = replace(block(1), data=frames, meta=forward.to_meta())
    first, second = results(pipeline_with(window_cycles=2), [block(0), other])
    assert second.meta["frames"] == FRAMES
    true_ps = 31_000 + 20 * codes - 50_000
    assert second.outputs["depth_m"].data == pytest.approx(true_ps * range_m_per_ps(1.333), abs=0.001)
    assert [each.outputs["histogram"].meta["sync_ps"] for each in (first, second)] == [31_000, -19_000]
    with pytest.raises(InputError, match="in all"):
        pipeline_with().accumulate(
            replace(block(0, code_count=65_536), data=np.zeros((1, 99, 99), np.uint16))
        )


def test_blocks_recorded_by_the_first_release_read_as_they_did():
    newer = ("code_count", "first_good_code", "direction", "device_revision")
    meta = {key: value for key, value in TIMING.to_meta().items() if key not in newer}
    pipeline = pipeline_with()
    pipeline.attach("calibration/zero_range_ps", Output(np.array([0.0]), meta={"sync_offset_ps": 17_450.0}))
    (result,) = results(pipeline, [replace(block(0), meta=meta)])
    assert result.outputs["depth_m"].data == depth_m(310)


@pytest.mark.parametrize(
    ("entered_ps", "true_ps", "doubted"),
    [(16_500, 18_000, False), (18_000, 18_000, False), (19_000, 19_000, True)],
)
def test_a_stored_zero_holds_until_another_offset_is_entered(entered_ps, true_ps, doubted):
    pipeline = pipeline_with()
    pipeline.attach(
        "calibration/zero_range_ps", Output(np.array([-1500.0]), meta={"sync_offset_ps": 16_500.0})
    )
    (result,) = results(pipeline, [block(0, sync_offset_ps=entered_ps)])
    assert result.outputs["depth_m"].data == depth_m(
        300, TIMING.model_copy(update={"sync_offset_ps": true_ps})
    )
    assert ("zero-range" in result.notice) == doubted


@pytest.mark.parametrize(
    "change", [{"delayer.edge": "rising"}, {"delayer.threshold_mv": -300}, {"delayer.pulse_width_ns": 8}]
)
def test_no_result_mixes_frames_from_either_side_of_a_devices_change(change):
    quick = {"sequence.frames_per_cycle": 1000, "knn.method": "xcorr", "knn.window_cycles": 120}
    with local_bench("sim-lidar", quick) as bench, closing(bench.blocks(10**6)) as stream:
        blocks = [next(stream), next(stream)]
        bench.set(change)
        while len(blocks) < 3 or blocks[-1].meta["settling"] or not blocks[-1].ends_cycle:
            blocks.append(next(stream))
        assert bench.results("knn", blocks)[-1].first_frame >= blocks[2].first_frame


@pytest.mark.parametrize(
    "array",
    [
        {"rows": 12, "columns": 21, "code_count": 2500, "bin_width_ps": 24.0},
        {"rows": 21, "columns": 12, "code_count": 200, "bin_width_ps": 200.0, "direction": "reverse"},
        {"rows": 1, "columns": 40},
    ],
)
def test_any_array_finds_the_tank(array):
    offset_ps = 33_000.0 if "direction" in array else -6000.0
    changes = {f"spad.{key}": value for key, value in array.items()}
    changes |= {"scene.sync_offset_ps": offset_ps, "sequence.sync_offset_ps": offset_ps}
    # A single row would mix objects from the whole height of the tank.
    scene = {"scene.target": "tank" if array["rows"] > 1 else "wall", "scene.motion_speed": 0.0}
    scene |= {"scene.attenuation_per_m": 0.5}
    with local_bench("sim-lidar-array", changes | scene) as bench:
        last, truth = bench.results("pooled", list(bench.blocks(2)))[-1], bench.truth()["depth_m"].data
    score = score_depth(last.outputs["depth_m"].data, truth, 0.03)
    assert last.meta["skew"] == "learned"
    # So few pixels are mostly edges, and a seventh of them are hot. Skew left in would be 17 mm or more.
    assert score.missed < 0.35
    assert score.median_error < 0.012


def noisy_block(cycle, codes):
    """About three photons of echo and as many of background in each pixel."""
    rng = np.random.default_rng(cycle)
    draw, echoes = rng.random((FRAMES, 32, 32)), np.rint(rng.normal(codes, 1.4, (FRAMES, 32, 32)))
    frames = np.select([draw < 0.03, draw < 0.06], [echoes, rng.integers(20, 400, draw.shape)])
    return replace(block(cycle), data=frames.astype(np.uint16))


def test_by_default_what_stands_still_improves_and_what_moves_stays_sharp():
    rough = np.random.default_rng(0).integers(295, 305, (32, 32))
    scenes = [np.where(np.arange(32) < 8, 200 - 60 * (cycle >= 38), rough) for cycle in range(40)]
    blocks = [noisy_block(cycle, codes) for cycle, codes in enumerate(scenes)]
    truth_m = TIMING.time_of_flight_ps(scenes[-1]) * range_m_per_ps(1.333)

    def last(window_cycles):
        pipeline = pipeline_with(method="pooled-likelihood", window_cycles=window_cycles, learn_skew=False)
        for each in blocks:
            pipeline.accumulate(each)
        result = pipeline.reconstruct()
        errors_m = np.nan_to_num(abs(result.outputs["depth_m"].data - truth_m), nan=1)
        return result, errors_m[:, :8].mean(), errors_m[:, 20:].mean()

    (grown, moved, still), (one, _, still_in_one), (_, moved_in_all, still_in_all) = map(last, (None, 1, 40))
    assert still < 1.3 * still_in_all < 0.4 * still_in_one
    assert moved < 0.005 < 0.3 < moved_in_all
    assert (grown.first_frame, one.first_frame) == (0, 39 * FRAMES)
    for part in (np.s_[:, :8], np.s_[:, 20:]):
        assert grown.outputs["intensity"].data[part].mean() == pytest.approx(3, rel=0.15)


def test_the_default_window_depends_on_no_more_cycles_than_it_says():
    whole, late = (pipeline_with(method="pooled-likelihood", learn_skew=False) for _ in range(2))
    scenes = [noisy_block(seed, 300) for seed in range(5)]
    last = 159
    for cycle in range(last + 1):
        each = replace(scenes[cycle % 5], cycle=cycle, first_frame=cycle * FRAMES)
        whole.accumulate(each)
        if cycle % 50 == 0:
            whole.reconstruct()
        if cycle >= last - late.history_cycles():
            late.accumulate(each)
    ours, theirs = whole.reconstruct(), late.reconstruct()
    assert ours.first_frame == theirs.first_frame == (last - late.history_cycles()) * FRAMES
    for name, output in ours.outputs.items():
        assert np.array_equal(output.data, theirs.outputs[name].data, equal_nan=True)


def test_changed_settings_redo_the_last_result():
    pipeline = pipeline_with(window_cycles=3)
    results(pipeline, [block(0), block(1), block(2, 200)])
    assert pipeline.configure(
        pipeline.settings.model_copy(update={"gate_bins": (150, 300), "method": "knn-xcorr"})
    )
    outputs = pipeline.reconstruct().outputs
    assert outputs["depth_m"].data == depth_m(200)
    assert "labels" in outputs


def test_a_gate_outside_the_sequences_is_refused():
    with pytest.raises(RigError, match=r"pipelines\.knn\.gate_bins"):
        load_rig("sim-lidar", {"pipelines.knn.gate_bins": [900, 1000]})


def test_calibrations_shift_and_mask_pixels():
    pipeline = pipeline_with()
    skew, width, hot, dark = (
        np.zeros((32, 32)),
        np.full((32, 32), 55.0),
        np.zeros((32, 32), bool),
        np.zeros((32, 32)),
    )
    skew[0, 0], width[0, 1], hot[0, 2], dark[0, 3] = 110, 55 * 310 / 300, True, 1e5
    for name, data in {
        "skew_ps": skew,
        "bin_width_ps": width,
        "hot_pixels": hot,
        "dark_rate_hz": dark,
    }.items():
        pipeline.attach(f"calibration/{name}", Output(data))
    pipeline.attach("calibration/zero_range_ps", Output(np.array([550.0])))
    pipeline.attach(
        "calibration/response", Output(np.array([0.1, 0.6, 1, 0.6, 0.1]), meta={"bin_width_ps": 80})
    )
    row = results(pipeline, [block(0)])[0].outputs["depth_m"].data[0]
    assert [row[0], row[1], row[4]] == [depth_m(312), depth_m(320), depth_m(310)]
    assert np.isnan(row[2:4]).all()
    with pytest.raises(InputError, match="skew_ps"):
        pipeline.attach("calibration/skew_ps", Output(np.zeros((8, 8))))


def test_a_reference_from_calibrations_or_files_names_the_classes(tmp_path):
    labels = np.where(np.arange(32) < 10, 4, 9) + np.zeros((32, 1), int)
    scene = block(0, np.where(labels == 4, 300, 200))
    reference = results(pipeline_with(pixel_histograms_s=0.1), [scene])[0].outputs["pixel_histograms"]
    attached = pipeline_with(method="knn-xcorr", knn_neighbours=3)
    attached.attach("calibration/knn_reference", reference)
    attached.attach("calibration/knn_labels", Output(labels))
    files = {"knn_reference": tmp_path / "reference.npy", "knn_labels": tmp_path / "labels.npy"}
    np.save(files["knn_reference"], reference.data)
    np.save(files["knn_labels"], labels)
    for pipeline in (attached, pipeline_with(method="knn-xcorr", knn_neighbours=3, **files)):
        assert np.array_equal(results(pipeline, [scene])[0].outputs["labels"].data, labels)


def test_counting_mode_and_pile_up_get_a_notice():
    (counted,) = results(pipeline_with(), [block(0, 3, mode="counting")])
    assert list(counted.outputs) == ["intensity"]
    assert (counted.outputs["intensity"].data == 75).all()
    assert "counting" in counted.notice
    calm, piled = results(pipeline_with(), [block(0), block(1, frame_time_us=0.1)])
    assert (calm.notice, "pile-up" in piled.notice) == ("", True)


def test_the_simulated_tank_is_found_with_no_calibration_whichever_results_are_skipped():
    with local_bench("sim-lidar", {"scene.motion_speed": 0.0}) as bench:
        blocks = list(bench.blocks(12))
        last, truth = bench.results("pooled", blocks)[-1], bench.truth()["depth_m"].data
        skipping = LidarPipeline(bench.rig.pipelines["pooled"], replace(bench.rig, scene=None))
    score = score_depth(last.outputs["depth_m"].data, truth, 0.03)
    assert last.meta["skew"] == "learned"
    assert score.missed < 0.18
    assert score.invented < 0.06
    assert score.median_error < 0.008
    for each in blocks:
        skipping.accumulate(replace(each, data=each.dense()))
    outputs = skipping.reconstruct().outputs
    for name, output in last.outputs.items():
        assert np.array_equal(output.data, outputs[name].data, equal_nan=True)


@pytest.mark.parametrize("ambient_hz", [0.0, 5000.0])
def test_without_laser_light_the_default_finds_no_surface(ambient_hz):
    with local_bench("sim-lidar", {"scene.brightness": 0.0, "scene.ambient_hz": ambient_hz}) as bench:
        made = results(LidarPipeline(bench.rig.pipelines["pooled"], bench.rig), bench.blocks(6))
    assert len(made) == 6
    assert max(np.isfinite(each.outputs["depth_m"].data).mean() for each in made) < 0.01
