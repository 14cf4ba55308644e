from contextlib import closing, contextmanager
from dataclasses import replace

import numpy as np
import pytest

from scotopic.config.errors import DeviceError, InputError
from scotopic.config.frames import Output
from scotopic.config.lidar.scan import pack_pixels
from scotopic.pipelines.lidar.live import LidarPipeline
from scotopic.pipelines.lidar.steering import unsure_pixels
from scotopic.testing import local_bench

ROWS, COLUMNS = 24, 32
SMALL = {
    "mirrors.rows": ROWS,
    "mirrors.columns": COLUMNS,
    "mirrors.dwell_us": 300.0,
    "pooled.method": "xcorr",
}


@contextmanager
def scanning(changes=None, **options):
    with (
        local_bench("sim-lidar-scanned", SMALL | (changes or {})) as bench,
        closing(bench.blocks(10**6, **options)) as blocks,
    ):
        yield bench, blocks
        bench.world.repair()


def passes(blocks, count=1):
    taken = []
    while sum(block.ends_cycle for block in taken) < count:
        taken.append(next(blocks))
    return taken


def finals(bench, blocks):
    return [result for result in bench.results("pooled", blocks) if result.final]


def errors_m(bench, result):
    truth_m = bench.truth()["depth_m"].data
    return (result.outputs["depth_m"].data - truth_m)[np.isfinite(truth_m)]


def exposure_is(result, expected_us):
    """The card rounds its rate."""
    return np.allclose(result.outputs["exposure_us"].data, expected_us, rtol=1e-3)


def share_right(bench, result):
    return np.mean(np.abs(errors_m(bench, result)) < 0.015)


@pytest.fixture(scope="module")
def two_passes():
    with scanning() as (bench, blocks):
        taken = passes(blocks, 2)
        blocks.close()
        yield bench, taken


def test_a_pass_gives_a_true_map_with_nothing_lost(two_passes):
    bench, blocks = two_passes
    assert [line for block in blocks for line in block.meta["lines"]] == 2 * [
        [row, 0, COLUMNS] for row in range(ROWS)
    ]
    result = finals(bench, blocks)[-1]
    assert share_right(bench, result) > 0.9
    assert abs(np.nanmedian(errors_m(bench, result))) < 0.002
    assert exposure_is(result, 300)
    assert result.meta["session_photons"] == sum(len(block.data.events) for block in blocks)
    counts = result.meta["tagger_counts"]
    assert counts["overflows"] > 1000
    assert (counts["lost_markers"], counts["fifo_full"], bench.warnings, result.notice) == (0, 0, [], "")


def test_previews_fill_in_and_do_not_depend_on_earlier_ones(two_passes):
    bench, blocks = two_passes
    *previews, final = bench.results("pooled", passes(iter(blocks)))
    assert previews
    for preview in previews:
        depth_m, rows = preview.outputs["depth_m"].data, preview.meta["rows_done"]
        assert not preview.final
        assert np.isnan(depth_m[rows:]).all()
        assert np.array_equal(depth_m[:rows], final.outputs["depth_m"].data[:rows], equal_nan=True)
    pipeline = LidarPipeline(bench.rig.pipelines["pooled"], bench.rig)
    dues = (block for block in blocks if pipeline.accumulate(block))
    for _ in previews:
        next(dues)
    assert np.array_equal(
        pipeline.reconstruct().outputs["intensity"].data, previews[-1].outputs["intensity"].data
    )


def test_lost_lines_have_no_depth_and_false_headers_are_refused(two_passes):
    bench, blocks = two_passes
    first = passes(iter(blocks))
    result = finals(bench, first[:2] + first[3:])[0]
    unseen = result.outputs["exposure_us"].data == 0
    assert np.flatnonzero(unseen.all(axis=1)).tolist() == [row for row, _, _ in first[2].meta["lines"]]
    assert np.isnan(result.outputs["depth_m"].data[unseen]).all()
    for lines in ([[ROWS, 0, 1]] * first[0].frame_count, []):
        with pytest.raises(InputError, match="lines"):
            finals(bench, [replace(first[0], meta={**first[0].meta, "lines": lines})])


def test_a_pass_that_was_lost_whole_gives_an_empty_map(two_passes):
    bench, blocks = two_passes
    lost = replace(blocks[-1], data=blocks[-1].data.part(0, 0), first_frame=2 * ROWS)
    pipeline = LidarPipeline(
        bench.rig.pipelines["pooled"].model_copy(update={"method": "pooled-likelihood"}), bench.rig
    )
    for block in [*passes(iter(blocks)), lost]:
        pipeline.accumulate(block)
    result = pipeline.reconstruct()
    assert np.isnan(result.outputs["depth_m"].data).all()
    assert pipeline.steer(result, 0.01) == {"sequence.revisit": pack_pixels(np.ones((ROWS, COLUMNS), bool))}


def test_a_window_of_0_keeps_every_pass_and_knn_results_say_how_they_were_made(two_passes):
    bench, blocks = two_passes
    settings = bench.rig.pipelines["pooled"].model_copy(
        update={"method": "knn-xcorr", "window_cycles": 0, "knn_neighbours": 3}
    )
    pipeline = LidarPipeline(settings, bench.rig)
    for block in blocks:
        pipeline.accumulate(block)
    result = pipeline.reconstruct()
    assert exposure_is(result, 600)
    assert (result.meta["method"], result.meta["knn_neighbours"], result.notice) == ("knn-xcorr", 3, "")
    assert result.meta["knn_classes"] > 2

    axis = {"start_ps": 9000.0, "bin_width_ps": 80.0}
    pipeline.reset()
    pipeline.attach("calibration/knn_reference", Output(np.ones((ROWS, COLUMNS, 200), np.float32), meta=axis))
    for block in blocks:
        pipeline.accumulate(block)
    result = pipeline.reconstruct()
    assert (result.meta["calibrations"], result.meta["knn_trained_on"]) == (["knn_reference"], "reference")
    assert "one class" in result.notice


def test_steering_goes_to_what_is_unsure_and_comes_back_to_open_water():
    depth_m, sigma_m, exposure_us = np.full((3, 30, 60), np.reshape([2.0, 1e-4, 100], (3, 1, 1)))
    depth_m[:, 40:], sigma_m[:, :5] = np.nan, 0.004
    outputs = {
        "depth_m": Output(depth_m),
        "depth_sigma_m": Output(sigma_m),
        "exposure_us": Output(exposure_us),
    }
    wanted = unsure_pixels(outputs, 0.003, 50, np.ones((30, 60), bool))
    assert wanted[:, [0, 4, 39, 40]].all()
    assert not wanted[:, [20, 50]].any()
    exposure_us[:, :42] *= 100
    assert not unsure_pixels(outputs, 0.003, 50, wanted)[:, :40].any()


def test_the_region_and_the_dwell_change_live():
    with scanning() as (bench, blocks):
        taken = [*passes(blocks), next(blocks)]
        bench.set(
            {
                "mirrors.rows": 12,
                "mirrors.width_deg": 3.0,
                "mirrors.centre_x_deg": -1.0,
                "mirrors.dwell_us": 400.0,
            }
        )
        taken += passes(blocks, 2)
        before, _, after = finals(bench, taken)
        assert before.outputs["depth_m"].data.shape == (ROWS, COLUMNS)
        assert exposure_is(after, np.full((12, COLUMNS), 400))
        assert share_right(bench, after) > 0.9
        assert not any(block.loss_reason for block in taken)


def test_revisits_add_to_the_last_whole_pass_until_they_end():
    wanted = np.zeros((ROWS, COLUMNS), bool)
    wanted[4:16, 4:12] = wanted[10:16, 16:32] = True
    with scanning({"sequence.revisit": pack_pixels(wanted)}) as (bench, blocks):
        taken = passes(blocks, 3)
        bench.set({"sequence.revisit": ""})
        taken += passes(blocks, 2)
        whole, _, revisited, *_, again = finals(bench, taken)
        assert exposure_is(revisited, 300 + 2 * 1200 * wanted)
        assert share_right(bench, revisited) > 0.9
        brightness = [result.outputs["intensity"].data[wanted].mean() for result in (whole, revisited)]
        assert brightness[1] == pytest.approx(brightness[0], rel=0.1)
        assert exposure_is(again, 300)


def test_lost_markers_and_a_full_fifo_are_counted_and_the_scan_goes_on():
    with scanning() as (bench, blocks):
        taken = [next(blocks)]
        bench.world.inject("spad", "marker-lost")
        taken += passes(blocks, 2)
        assert share_right(bench, finals(bench, taken)[-1]) > 0.85
        bench.world.inject("spad", "fifo-full")
        taken += passes(blocks)
        assert "FIFO" in taken[-1].loss_reason
        bench.world.repair()
        taken += passes(blocks, 2)
        result = finals(bench, taken)[-1]
        assert min(result.meta["tagger_counts"][key] for key in ("lost_markers", "fifo_full")) > 0
        assert result.stop_frame == 5 * ROWS
        assert share_right(bench, result) > 0.9


@pytest.mark.parametrize(
    ("device", "fault", "words"),
    [
        ("mirrors", "marker-cable-out", "may have stopped"),
        ("mirrors", "stalled", "may have stopped"),
        ("spad", "fifo-full", "no pass could be finished"),
    ],
)
def test_a_scan_that_cannot_go_on_ends(device, fault, words):
    with scanning() as (bench, blocks):
        next(blocks)
        bench.world.inject(device, fault)
        with pytest.raises(DeviceError, match=words):
            passes(blocks, 3)


def test_with_no_sync_an_unarmed_scan_counts_its_lines_as_lost():
    with scanning(armed=False) as (bench, blocks):
        bench.world.inject("laser", "no-sync-while-locked")
        (block,) = passes(blocks)
        assert (block.first_frame, block.frame_count) == (ROWS, 0)
        assert "no sync" in block.loss_reason


@pytest.mark.parametrize("dead_time_ns", [25.0, 70.0])
def test_pile_up_is_corrected_at_many_photons_a_pixel(dead_time_ns):
    wall = {"scene.target": "wall", "scene.attenuation_per_m": 0.1, "scene.brightness": 1.2}
    small = {"mirrors.rows": 8, "mirrors.columns": 8, "mirrors.width_deg": 1.0, "mirrors.height_deg": 1.0}
    changes = wall | small | {"spad.dead_time_ns": dead_time_ns, "pooled.method": "pooled-likelihood"}
    with scanning(changes) as (bench, blocks):
        taken = passes(blocks)
        blocks.close()
        result, true_photons = finals(bench, taken)[0], bench.truth()["intensity"].data.mean()
        assert true_photons > 4000
        assert result.meta["session_photons"] / 64 < 0.85 * true_photons
        assert abs(errors_m(bench, result).mean()) < 0.0015
        assert result.outputs["intensity"].data.mean() == pytest.approx(true_photons, rel=0.08)
