from dataclasses import replace

import numpy as np
import pytest

from scotopic.config.frames import RawBlock
from scotopic.config.rig_file import load_rig
from scotopic.config.single_pixel.patterns import PatternSet
from scotopic.config.single_pixel.pipeline import SinglePixelPipelineSettings
from scotopic.pipelines.metrics import psnr_db
from scotopic.pipelines.single_pixel.live import SinglePixelPipeline
from scotopic.pipelines.single_pixel.preparation.forward import noise_deviation, noisy_readings
from scotopic.simulators.single_pixel.targets import target_image

PATTERNS = PatternSet.named("hadamard-radial", 16, 150)
MASKS = PATTERNS.masks().astype(np.float32)
FIRST, SECOND = target_image("digit-3", 16), target_image("digit-8", 16)


def sweeps(scenes, snr_db=10, measured_share=1.0):
    """The sequence measures `measured_share` of the noise."""
    rng, blocks = np.random.default_rng(3), []
    for cycle, scene in enumerate(scenes):
        noise_v = measured_share * noise_deviation(scene, snr_db) * rng.uniform(0.95, 1.05)
        meta = {"patterns_id": PATTERNS.id, "gain_db": 30, "noise_v": noise_v}
        readings = noisy_readings(MASKS, scene, snr_db, rng)
        blocks.append(RawBlock("daq", "readings", readings[None], cycle, 0.0, "V", cycle, meta=meta))
    return blocks


def fed(blocks, method="tv", **settings):
    pipeline = SinglePixelPipeline(
        SinglePixelPipelineSettings(method=method, **settings), load_rig("sim-single-pixel")
    )
    pipeline.attach(PATTERNS.asset_name, PATTERNS.to_asset())
    for block in blocks:
        assert pipeline.accumulate(block)
    return pipeline


def image(pipeline):
    return pipeline.reconstruct().outputs["image"].data


def test_a_still_target_gives_the_image_of_its_mean_readings():
    blocks = sweeps([FIRST] * 20)
    result = fed(blocks).reconstruct()
    assert (result.first_frame, result.stop_frame, result.meta["sweeps"]) == (0, 20, 20)
    mean = replace(blocks[0], data=np.mean([block.data for block in blocks], axis=0))
    np.testing.assert_allclose(result.outputs["image"].data, image(fed([mean])), atol=2e-3)
    assert psnr_db(image(fed(blocks)), FIRST) > psnr_db(image(fed(blocks[-1:])), FIRST) + 2


@pytest.mark.parametrize(
    "after",
    [SECOND, 0.5 * FIRST, np.roll(FIRST, 1, axis=0), FIRST + np.pad(np.ones((2, 2), np.float32), (1, 13))],
    ids=["another target", "dimmer", "moved by a pixel", "a dot appears"],
)
def test_two_sweeps_after_a_change_nothing_of_the_old_scene_is_left(after):
    assert fed(sweeps([FIRST] * 30 + [after] * 2)).reconstruct().first_frame == 30


def test_a_moving_target_is_not_smeared():
    blocks = sweeps([np.roll(FIRST, step, axis=1) for step in range(8)])
    assert fed(blocks).reconstruct().meta["sweeps"] == 1


def test_noise_that_one_exposure_does_not_show_is_averaged_too():
    assert fed(sweeps([FIRST] * 20, measured_share=0.1)).reconstruct().meta["sweeps"] == 20


def test_a_lamp_that_drifts_a_little_is_no_change():
    blocks = sweeps([FIRST * (1 + 0.001 * step) for step in range(20)], snr_db=50)
    assert fed(blocks).reconstruct().meta["sweeps"] == 20


@pytest.mark.parametrize("window", [1, 5])
def test_an_explicit_window_holds_across_a_change(window):
    pipeline = fed(sweeps([FIRST] * 6 + [SECOND] * 2), window_cycles=window)
    assert (pipeline.reconstruct().first_frame, pipeline.history_cycles()) == (8 - window, window - 1)


@pytest.mark.parametrize("window", [None, 5])
def test_nothing_is_pooled_across_a_change_of_the_devices_settings(window):
    blocks = sweeps([FIRST] * 6)
    blocks[4] = replace(blocks[4], meta={**blocks[4].meta, "gain_db": 20})
    assert fed(blocks, window_cycles=window).reconstruct().first_frame == 5


def test_a_change_of_method_keeps_the_sweeps():
    pipeline = fed(sweeps([FIRST] * 6))
    assert pipeline.configure(SinglePixelPipelineSettings(tv_strength=2, method="tv"))
    assert pipeline.reconstruct().meta["sweeps"] == 6


@pytest.mark.parametrize("method", ["tv", "unrolled"])
def test_a_result_depends_on_its_stated_history_and_on_no_earlier_result(method):
    blocks = sweeps([SECOND] * 3 + [FIRST] * 125)
    del blocks[60]  # As if it had been lost.
    pipeline = fed([], method)
    for block in blocks:
        pipeline.accumulate(block)
        if block.cycle % 20 == 2:
            pipeline.reconstruct()
    recent = [block for block in blocks if block.cycle >= 127 - pipeline.history_cycles()]
    assert len(recent) == pipeline.reconstruct().meta["sweeps"] == 119
    np.testing.assert_array_equal(image(pipeline), image(fed(recent, method)))


def test_inverted_readings_are_a_warning_with_no_confidence():
    (block,) = sweeps([FIRST])
    result = fed([replace(block, data=-block.data)], "unrolled").reconstruct()
    assert "negative light" in result.notice
    assert not result.outputs["confidence"].data.any()


def test_counted_photons_reach_the_method_with_the_variances_of_their_mean(tmp_path):
    path = tmp_path / "mine.py"
    path.write_text("def noise(y, a, *, variances): return {'noise': variances}", encoding="utf-8")
    counts = np.random.default_rng(0).poisson(50 * (MASKS * FIRST).sum(axis=(1, 2)), (4, 1, 150))
    blocks = [replace(one, data=counts[one.cycle], unit="count") for one in sweeps([FIRST] * 4)]
    result = fed(blocks, f"{path}:noise", window_cycles=4).reconstruct()
    np.testing.assert_allclose(result.outputs["noise"].data, counts.sum(axis=(0, 1)) / 16)
