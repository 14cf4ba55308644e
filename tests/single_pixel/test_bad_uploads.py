"""A board shows other patterns after a bad upload and reports nothing, so the readings must tell."""

import numpy as np
import pytest

from scotopic.config.errors import DeviceError
from scotopic.drivers.sequences.single_pixel.marker import find_pulses
from scotopic.simulators.projectors.ti.dmd_state import DmdState
from scotopic.testing import local_bench

RIG = "sim-single-pixel-random"
SHORT = {"sequence.count": 48, "sequence.size": 16}


def repair_on_warning(bench):
    warn = bench.warn
    bench.warn = lambda *words: (warn(*words), bench.world.repair())


def last_readings(bench):
    return list(bench.blocks(1))[-1].data.ravel()


@pytest.mark.parametrize(
    ("fault", "changes"),
    [
        ("corrupt-upload", {}),
        ("corrupt-image", {"sequence.patterns": "hadamard-radial", "sequence.complements": True}),
        ("corrupt-image", {"scene.turbidity_ntu": 60, "scene.laser_power_mw": 2, "scene.target": "+"}),
        ("corrupt-image", {"scene.target": "moving"}),
    ],
)
def test_a_bad_upload_is_repeated_with_a_warning_and_no_loss(fault, changes):
    with local_bench(RIG, SHORT | changes) as bench:
        bench.world.inject("dmd", fault)
        repair_on_warning(bench)
        samples, readings = bench.blocks(1)
        (warning,) = bench.warnings
        assert warning.startswith("dmd: the upload went wrong")
        assert warning.endswith("uploaded again")
        assert (samples.meta["rejected"], readings.first_frame) == ("", 0)
        assert DmdState(bench.world).board["image_revisions"][:3].all()


def test_uploads_that_stay_bad_give_no_readings_and_end_the_session():
    with local_bench(RIG, SHORT | {"sequence.max_rejected_sweeps": 2}) as bench:
        bench.world.inject("dmd", "corrupt-image")
        blocks = []
        with pytest.raises(DeviceError, match="1 of 3 blank exposures gave light") as raised:
            blocks.extend(bench.blocks(1))
        assert raised.value.device == "dmd"
        assert [block.frame_count for block in blocks if block.stream == "readings"] == [0, 0]


def test_an_upload_made_in_the_dark_is_checked_when_light_comes():
    with local_bench(RIG, SHORT | {"scene.laser_power_mw": 0}) as bench:
        bench.world.inject("dmd", "corrupt-upload")
        repair_on_warning(bench)
        for block in bench.blocks(2):
            assert len(bench.warnings) == block.cycle
            bench.set({"scene.laser_power_mw": 20})


def test_memory_that_is_lost_between_sessions_is_filled_again():
    with local_bench(RIG, SHORT) as bench:
        before = last_readings(bench)
        DmdState(bench.world).board["image_revisions"] = 0
        assert np.corrcoef(before, last_readings(bench))[0, 1] > 0.97
        assert len(bench.warnings) == 1


def test_no_scene_raises_a_false_alarm():
    scenes = [
        {"scene.laser_power_mw": 0},
        {"scene.laser_power_mw": 0, "daq.gain_db": 70},
        {"scene.laser_power_mw": 0.002, "daq.gain_db": 70, "scene.turbidity_ntu": 60},
        {"scene.laser_power_mw": 0.2, "daq.gain_db": 70, "sequence.settling_us": 0, "dmd.exposure_us": 500},
        {"scene.laser_power_mw": 0.1, "daq.gain_db": 30, "scene.target": "moving"},
        {"scene.laser_power_mw": 50, "scene.target": "dark"},
        {"scene.target": "white", "sequence.count": 2},
        {"scene.laser_power_mw": 0, "daq.gain_db": 70, "dmd.exposure_us": 4000, "dmd.dark_us": 6000},
    ]
    with local_bench(RIG, SHORT) as bench:
        for scene in scenes:
            bench.set(scene)
            list(bench.blocks(2))
        assert not bench.warnings


def test_blanks_are_shown_until_the_upload_is_proven_and_never_published():
    with local_bench(RIG, SHORT) as bench:
        shown = []
        for block in bench.blocks(2):
            if block.stream == "samples":
                shown.append(int(DmdState(bench.world).last_run["total"]))
                assert len(find_pulses(block.data[0, 1])[0]) == 48
        assert shown == [51, 48]


@pytest.mark.parametrize(("count", "checks", "batches"), [(383, True, 1), (384, True, 2), (400, False, 1)])
def test_blanks_take_their_share_of_the_memory(count, checks, batches):
    changes = {"sequence.count": count, "sequence.check_uploads": checks, "dmd.exposure_us": 500}
    with local_bench(RIG, SHORT | changes) as bench:
        samples, readings = bench.blocks(1)
        assert (len(samples.meta["batch_starts"]), readings.data.shape) == (batches, (1, count))
        assert ["383 or fewer" in warning for warning in bench.warnings] == [True] * (batches - 1)
