from dataclasses import replace

import numpy as np
import pytest

from scotopic.client.header import encode_header
from scotopic.client.wire import Message
from scotopic.config.frames import Output, RawBlock
from scotopic.config.single_pixel.patterns import PatternSet
from scotopic.config.single_pixel.pipeline import SinglePixelPipelineSettings
from scotopic.daemon.benches.single_pixel.demo import DEMO
from scotopic.pipelines.metrics import best_gain, psnr_db
from scotopic.pipelines.single_pixel.live import SinglePixelPipeline
from scotopic.pipelines.single_pixel.methods.reconstructor import Reconstructor
from scotopic.testing import local_bench


@pytest.fixture(scope="module")
def session():
    srcnn = {"pipeline": "single-pixel", "method": "srcnn"}
    with local_bench("sim-single-pixel", {"pipelines.srcnn": srcnn}) as bench:
        blocks = list(bench.blocks(3))
        return bench, blocks, bench.truth()["image"].data


def started(bench, **settings):
    pipeline = SinglePixelPipeline(SinglePixelPipelineSettings(**settings), replace(bench.rig, scene=None))
    pipeline.warm_up()
    pipeline.reset()
    for name, asset in bench.assets.items():
        pipeline.attach(name, asset)
    return pipeline


def score(result, truth):
    image = result.outputs["image"].data
    return psnr_db(image * best_gain(image, truth), truth)


def test_each_sweep_of_the_shipped_rig_gives_the_scene(session):
    bench, blocks, truth = session
    results = bench.results("unrolled", blocks)
    assert [(result.first_frame, result.stop_frame) for result in results] == [(0, 1), (0, 2), (0, 3)]
    for result, papers in zip(results, bench.results("srcnn", blocks), strict=True):
        assert score(result, truth) > max(score(papers, truth), 21)
        assert set(result.outputs) == {"image", "confidence", "residual"}
        assert not result.notice
        assert encode_header({**result.meta, **result.outputs["image"].meta})


def test_papers_rig_uses_the_shipped_cs_srcnn():
    with local_bench("sim-single-pixel-random") as bench:
        (result,) = bench.results("cs-srcnn", list(bench.blocks(1)))
        assert result.outputs["image"].meta["method"] == "cs-srcnn"
        assert result.outputs["image"].meta["weights"] == "shipped"
        assert score(result, bench.truth()["image"].data) > 17


def test_live_image_is_that_of_the_mean_readings_in_a_file(session):
    bench, blocks, _ = session
    readings = np.mean([block.data[0] for block in blocks[::-1] if block.stream == "readings"], 0, float)
    from_file = Reconstructor(bench.rig.sequence.pattern_set())(readings)["image"].data
    np.testing.assert_array_equal(bench.results("unrolled", blocks)[-1].outputs["image"].data, from_file)


@pytest.mark.parametrize("method", ["tv", "unrolled"])
def test_skipped_reconstructions_change_nothing(session, method):
    bench, blocks, _ = session
    busy, idle = started(bench, method=method), started(bench, method=method)
    every = [idle.reconstruct() for block in blocks if idle.accumulate(block)]
    for block in blocks:
        busy.accumulate(block)
    np.testing.assert_array_equal(busy.reconstruct().outputs["image"].data, every[-1].outputs["image"].data)


def test_rejected_sweeps_and_raw_samples_give_no_image(session):
    bench, blocks, _ = session
    pipeline = started(bench, method="tv")
    assert not any(pipeline.accumulate(replace(block, data=block.data[:0])) for block in blocks)
    assert not any(pipeline.accumulate(block) for block in blocks if block.stream != "readings")


def test_change_of_method_redoes_the_last_sweep_and_tells_of_a_fallback(session):
    bench, blocks, _ = session
    pipeline = started(bench, method="tv")
    assert not pipeline.configure(SinglePixelPipelineSettings(method="srcnn"))
    for block in blocks:
        pipeline.accumulate(block)
    assert pipeline.configure(SinglePixelPipelineSettings(method="cs-srcnn"))
    result = pipeline.reconstruct()
    assert result.outputs["image"].meta["method"] == "tv"
    assert result.outputs["image"].meta["in_place_of"] == "cs-srcnn"
    assert "weights" not in result.outputs["image"].meta
    assert result.notice.startswith("using tv, because")


def test_new_patterns_and_a_dark_calibration_take_effect(session):
    pipeline, raster = (
        started(session[0], method="tv"),
        PatternSet.from_masks(np.eye(256).reshape(-1, 16, 16)),
    )
    scene = np.repeat([0.5, 1.0], 128)
    block = RawBlock("daq", "readings", scene[None] + 2, 0, 0.0, "V", 0, meta={"patterns_id": raster.id})
    pipeline.attach(raster.asset_name, raster.to_asset())
    pipeline.accumulate(block)
    assert "taken as black" in pipeline.reconstruct().notice
    pipeline.attach("calibration/dark_v", Output(np.array(2.0), "V"))
    pipeline.accumulate(block)
    result = pipeline.reconstruct()
    assert not result.notice
    np.testing.assert_allclose(result.outputs["image"].data.ravel(), scene, atol=0.02)


def test_demo_scores_every_method(tmp_path):
    with local_bench(DEMO.rig, DEMO.changes) as bench:
        blocks = list(bench.blocks(1))
        messages = {"truth/image": Message("truth/image", {}, bench.truth()["image"].data)}
        for name in bench.rig.pipelines:
            topic, image = f"result/{name}/image", bench.results(name, blocks)[-1].outputs["image"]
            messages[topic] = Message(topic, image.meta, image.data)
    lines = DEMO.draw(messages, tmp_path / "demo.png")
    assert [line.split(":")[0] for line in lines] == ["tv", "srcnn", "cs-srcnn", "unrolled"]
    assert (tmp_path / "demo.png").read_bytes().startswith(b"\x89PNG")
