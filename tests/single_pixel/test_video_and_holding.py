"""A projector that loops its set, and one that holds a pattern for alignment."""

import time

import numpy as np
import pytest

from scotopic.config.errors import RigError
from scotopic.simulators.projectors.ti.dmd_state import DmdState
from scotopic.simulators.single_pixel.analog_inputs import hidden_values
from scotopic.testing import local_bench

RIG = "sim-single-pixel-video"
STILL = {"scene.target": "G", "sequence.size": 32}


def sweeps(blocks):
    return [block for block in blocks if block.ends_cycle]


def are_alike(blocks):
    readings = np.concatenate([block.data for block in blocks])
    return np.abs(readings - readings[0]).max() < 0.02 * readings.max()


@pytest.mark.parametrize("clock_error_ppm", [-1000, 1000])
def test_sweeps_follow_each_other_from_one_start_and_stay_aligned(clock_error_ppm):
    with local_bench(RIG, STILL | {"scene.clock_error_ppm": clock_error_ppm}) as bench:
        blocks = sweeps(bench.blocks(12))
        assert DmdState(bench.world).sequencer["runs"] == 1
        assert not bench.warnings
    assert [block.first_frame for block in blocks] == list(range(12))
    assert 1 / np.median(np.diff([block.time_s for block in blocks])) == pytest.approx(28.4, abs=0.2)
    assert blocks[0].data.argmax() == 0
    assert are_alike(blocks)


@pytest.mark.parametrize("spoil", ["first pulse lost", "stray pulse", "a sweep of pulses lost"])
def test_one_marker_error_loses_sweeps_and_shifts_none(monkeypatch, spoil):
    with local_bench(RIG, STILL) as bench:
        daq, read = bench.device("daq"), bench.device("daq").read

        def spoilt_read(count):
            samples = read(count)
            if (samples[1] > 2).sum() > 1000:
                monkeypatch.undo()
                first = np.argmax(samples[1] > 2)
                stretch = {"first pulse lost": (0, 28), "stray pulse": (10, 13)}.get(spoil, (0, count))
                samples[1, first + stretch[0] : first + stretch[1]] = 0
            return samples

        monkeypatch.setattr(daq, "read", spoilt_read)
        blocks = [block for block in bench.blocks(4) if block.stream == "readings"]
    assert "marker pulses" in blocks[0].loss_reason
    assert blocks[1].first_frame == blocks[0].first_frame >= 1
    assert blocks[1].data.argmax() == 0
    assert are_alike(blocks[1:])


def test_the_sweeps_behind_an_overflow_are_counted():
    with local_bench(RIG, STILL) as bench:
        blocks = bench.blocks(2)
        next(blocks), next(blocks)
        time.sleep(0.2)  # The reader falls behind by five sweeps.
        bench.world.inject("daq", "overflow")
        next(blocks)
        bench.world.repair()
        loss, _, readings = blocks
    assert "overflowed" in loss.loss_reason
    assert readings.first_frame >= 6


def test_a_loop_with_blanks_finds_a_bad_upload():
    with local_bench(RIG, STILL | {"sequence.check_uploads": True}) as bench:
        bench.world.inject("dmd", "corrupt-image")
        blocks = bench.blocks(3)
        assert "upload went wrong" in next(blocks).meta["rejected"]
        bench.world.repair()
        good = sweeps(blocks)
    assert good[0].data.shape == (1, 300)
    assert are_alike(good)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"sequence.count": 401}, "sequence.loop needs; use 400 or fewer"),
        ({"sequence.hold": "pattern", "sequence.hold_index": 300}, "use 0 to 299"),
        ({"sequence.patterns": "fourier-dithered", "dmd.region_width_px": 960}, "lower sequence.dither"),
    ],
)
def test_what_cannot_be_shown_is_refused(changes, words):
    with pytest.raises(RigError, match=words), local_bench(RIG, changes):
        pass


def test_a_held_pattern_is_metered_and_sweeps_go_on_afterwards():
    steps = [
        {"sequence.hold": "pattern", "sequence.hold_index": 2},
        {"sequence.hold": "all-off"},
        {"sequence.hold": "all-on", "scene.target": "white", "daq.gain_db": 60},
        {"sequence.hold": "nothing", "scene.target": "G", "daq.gain_db": 30},
        {},
    ]
    with local_bench("sim-single-pixel", {"sequence.count": 48, "scene.turbidity_ntu": 0}) as bench:
        blocks, dark_v = [], hidden_values(bench.world).dark_reading_v
        for block in bench.blocks(len(steps)):
            blocks.append(block)
            if block.ends_cycle and steps[block.cycle]:
                bench.set(steps[block.cycle])
        assert len(bench.results("tv", blocks)) == 2
        assert not bench.warnings
    before, pattern, off, bright, after = sweeps(blocks)
    assert [block.first_frame for block in (before, after, pattern, off, bright)] == [0, 1, 0, 1, 2]
    assert (pattern.topic, pattern.unit) == ("raw/daq/level", "V")
    assert pattern.data.item() == pytest.approx(before.data[0, 2], rel=0.02)
    assert off.data.item() == pytest.approx(dark_v, abs=0.002)
    assert 0 < off.meta["noise"] < 0.002
    assert (pattern.meta["clipped"], bright.meta["clipped"]) == (False, True)
    assert are_alike([before, after])
