from dataclasses import replace

import numpy as np
import pytest

from scotopic.config.frames import Output, RawBlock
from scotopic.config.integral import calibration
from scotopic.config.integral.pipeline import IntegralPipelineSettings
from scotopic.config.integral.view import ViewMeta
from scotopic.config.rig_file import load_rig
from scotopic.pipelines.integral import live
from scotopic.pipelines.integral.preparation.views import Views
from scotopic.pipelines.integral.scan import Scan
from scotopic.simulators.integral.light_field import render_light_field

FIELD = render_light_field(seed=201, width_px=96, rows=3, columns=3, pitch_mm=12.0, peak_electrons=100.0)


def settings(method="vcr", depths_mm=(450.0, 610.0), **others):
    return IntegralPipelineSettings(pipeline="integral", method=method, depths_mm=depths_mm, **others)


def scan_blocks(cycle=0, views=FIELD.views):
    blocks = []
    for index, (row, column) in enumerate(np.ndindex(3, 3)):
        places = dict.fromkeys(
            ("commanded_mm", "measured_mm", "offset_mm"), (12.0 * (row - 1), 12.0 * (column - 1))
        )
        meta = ViewMeta(row=row, column=column, geometry=FIELD.geometry, exposure_s=0.02, iso=400, **places)
        data = views[row, column][None].copy()
        data.flags.writeable = False
        blocks.append(
            RawBlock(
                "camera",
                "views",
                data,
                9 * cycle + index,
                0.0,
                "count",
                cycle,
                index == 8,
                "",
                meta.to_meta(),
            )
        )
    return blocks


def new_pipeline(assets=(), **options):
    pipeline = live.IntegralPipeline(settings(**options), replace(load_rig("sim-integral"), scene=None))
    for name, asset in dict(assets).items():
        pipeline.attach(f"calibration/{name}", asset)
    return pipeline


def last_result(pipeline, blocks):
    due = [pipeline.accumulate(block) for block in blocks]
    assert due[-1]
    return pipeline.reconstruct()


def assert_same(result, other):
    assert result.outputs.keys() == other.outputs.keys()
    for name, output in result.outputs.items():
        np.testing.assert_array_equal(output.data, other.outputs[name].data)


@pytest.mark.parametrize(
    "options", [{"method": "sweep-denoise", "depths_mm": ()}, {"method": "ppci", "sampled": True}]
)
def test_every_view_gives_a_preview_and_the_result_does_not_depend_on_them(options):
    pipeline = new_pipeline(**options)
    results = [last_result(pipeline, [block]) for block in scan_blocks()]
    assert [result.final for result in results] == [False] * 8 + [True]
    assert [result.outputs["views_taken"].data.sum() for result in results] == list(range(1, 10))
    assert (results[-1].first_frame, results[-1].stop_frame, results[-1].notice) == (0, 9, "")
    assert_same(results[-1], last_result(new_pipeline(**options), scan_blocks()))
    offline = Scan(Views.from_array(FIELD.views), FIELD.geometry)
    for name, output in offline.reconstruct(
        pipeline.settings, offline.disparities_at(pipeline.settings.depths_mm)
    ).items():
        np.testing.assert_array_equal(output.data, results[-1].outputs[name].data)


def test_a_finished_scan_is_refocused_while_the_next_has_just_begun():
    pipeline = new_pipeline()
    assert not pipeline.configure(settings(depths_mm=(500.0,)))
    last_result(pipeline, scan_blocks() + scan_blocks(1, FIELD.clean)[:2])
    assert pipeline.configure(settings("ppci", (530.0,)))
    result = pipeline.reconstruct()
    assert (result.final, result.stop_frame) == (True, 9)
    assert_same(result, last_result(new_pipeline(method="ppci", depths_mm=(530.0,)), scan_blocks()))
    assert not pipeline.configure(settings("ppci", (530.0,)))


def test_a_scan_too_large_to_keep_makes_way_for_the_next(monkeypatch):
    monkeypatch.setattr(live, "_KEPT_BYTES", 0)
    pipeline, following = new_pipeline(), scan_blocks(1)
    for blocks, depth_mm, first_frame in (
        (scan_blocks() + following[:3], 500.0, 0),
        (following[3:4], 600.0, 9),
    ):
        last_result(pipeline, blocks)
        assert pipeline.configure(settings(depths_mm=(depth_mm,)))
        assert pipeline.reconstruct().first_frame == first_frame


def test_missing_lost_and_unusable_views_are_left_out_and_reported():
    blocks = scan_blocks(views=np.full_like(FIELD.views, 3))
    blocks[4] = replace(blocks[4], data=blocks[4].data[:0])
    blocks[5] = replace(blocks[5], data=blocks[5].data * np.nan)
    blocks[8] = replace(blocks[8], data=blocks[8].data[:0], meta={})
    result = last_result(new_pipeline(), blocks[1:])
    np.testing.assert_array_equal(result.outputs["views_taken"].data, [[0, 1, 1], [1, 0, 0], [1, 1, 0]])
    np.testing.assert_allclose(result.outputs["planes"].data[:, 8:-8, 8:-8], 3, rtol=1e-5)
    assert "4 of 9 views are missing" in result.notice
    assert "NaN" in result.notice


def test_a_scan_whose_end_was_lost_finishes_when_the_next_begins():
    pipeline = new_pipeline()
    result = last_result(pipeline, scan_blocks()[:-1] + scan_blocks(1)[:1])
    assert (result.final, result.stop_frame) == (True, 8)
    assert last_result(pipeline, scan_blocks(1)[1:]).outputs["views_taken"].data.all()


def test_a_reversed_stage_is_pointed_out():
    assert "backwards" in last_result(new_pipeline(), scan_blocks(views=FIELD.views[::-1, ::-1])).notice


def test_calibrations_apply_only_where_they_were_measured():
    dark = np.full(FIELD.views.shape[2:], 50, np.float32)
    for iso, offset in ((400, 0), (800, 50)):
        assets = {
            calibration.DARK_FRAME: Output(dark, meta={"iso": iso, "exposure_s": 0.02}),
            calibration.ELECTRONS_PER_COUNT: Output(np.full(3, 0.5), meta={"iso": iso}),
            calibration.READ_NOISE_E: Output(np.full(3, 1.5), meta={"iso": iso}),
        }
        result = last_result(
            new_pipeline(assets, method="sweep-denoise"), scan_blocks(views=FIELD.views + 50)
        )
        image = result.outputs["all_in_focus"]
        assert image.data[:5].mean() == pytest.approx(offset, abs=0.5)
        assert (image.meta["noise_read_variance"] == [9] * 3) == (iso == 400)
        assert ("calibrate again" in result.notice) == (iso == 800)
        assert result.meta["calibrations"] == (sorted(assets) if iso == 400 else [])
        assert result.meta["method"] == "sweep-denoise"


def test_the_stage_calibration_scales_depth_and_turns_the_offsets():
    plain, scaled = (
        last_result(new_pipeline({calibration.STAGE_TO_SENSOR: Output(np.array([scale, 0]))}), scan_blocks())
        for scale in (1.0, 1.1)
    )
    np.testing.assert_allclose(
        scaled.outputs["depth_mm"].data, 1.1 * plain.outputs["depth_mm"].data, rtol=1e-5
    )
    # With the camera a quarter turn round, a move to the right carries it down.
    turned = new_pipeline({calibration.STAGE_TO_SENSOR: Output(np.array([1, 90]))})
    result = last_result(turned, scan_blocks(views=FIELD.views.swapaxes(0, 1)[::-1]))
    planes = (one.outputs["planes"].data[:, 6:-6, 6:-6] for one in (result, plain))
    np.testing.assert_allclose(*planes, atol=1e-3)
