from contextlib import closing

import numpy as np
import pytest

from scotopic.config.errors import DeviceError, RigError
from scotopic.config.lidar.scan import MAX_TICKS, pack_pixels, plan_pass
from scotopic.config.rig_file import load_rig
from scotopic.daemon.hosts.driver_factory import make_driver
from scotopic.simulators.lidar.beam import Beam
from scotopic.testing import local_bench
from scotopic.testing.mirrors_contract import MirrorsContract

SMALL = {"mirrors.rows": 24, "mirrors.columns": 32, "mirrors.dwell_us": 200.0}


class TestNiMirrors(MirrorsContract):
    rig_changes = SMALL | {
        "mirrors.y_volts_per_deg": -1.5,
        "mirrors.x_output": 3,
        "mirrors.first_marker_line": 4,
    }


@pytest.mark.parametrize("seed", range(12))
def test_a_pass_visits_its_pixels_within_the_mirrors_limits(seed):
    rng = np.random.default_rng(seed)
    rows, columns = rng.integers(2, 40, 2).tolist()
    changes = {
        "rows": rows,
        "columns": columns,
        "dwell_us": float(rng.uniform(40, 400)),
        "width_deg": float(rng.uniform(0.1, 0.04 * columns + 0.1)),
        "centre_y_deg": float(rng.uniform(-1, 1)),
        "bidirectional": bool(seed % 3),
        "settle_us": float(rng.choice([0, 150])),
        "max_speed_deg_per_s": 3000.0,
    }
    mirrors = load_rig("sim-lidar-scanned").devices["mirrors"].model_copy(update=changes)
    wanted = rng.random((rows, columns)) < (0.3 if seed % 2 else 1)
    wanted[0, 0] = True
    plan = plan_pass(mirrors, pack_pixels(wanted) if seed % 2 else "")
    angles_deg, tick_s = plan.path.sampled_deg(), plan.path.tick_s

    twice_deg = np.tile(angles_deg, 2)
    assert np.abs(angles_deg).max() <= plan.path.reach_deg() + 1e-3 <= mirrors.limit_deg
    assert np.abs(np.diff(twice_deg)).max() / tick_s <= mirrors.max_speed_deg_per_s
    assert np.abs(np.diff(twice_deg, 2)).max() / tick_s**2 <= 1.001 * mirrors.max_acceleration_deg_per_s2
    left, top, width, height = mirrors.region_deg
    on_lines = np.concatenate([np.arange(*ticks) for ticks in plan.line_ticks])
    x_deg, y_deg = angles_deg[:, on_lines]
    ticks = np.histogram2d(y_deg, x_deg, (rows, columns), [(top, top + height), (left, left + width)])[0]
    assert (ticks[wanted] == plan.dwell_ticks).all()
    assert ticks.sum() == len(on_lines)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"mirrors.centre_x_deg": 2.0}, "would reach 5.2.* over limit_deg"),
        ({"mirrors.dwell_us": 2.0}, "over max_speed_deg_per_s"),
        ({"mirrors.rows": 1024, "mirrors.columns": 1024}, "over the limit"),
        ({"mirrors.y_output": 0}, "give each axis its own"),
        ({"sequence.revisit": "141x122:!"}, "names no pixels"),
        ({"sequence.revisit": pack_pixels(np.ones((122, 141), bool))}, "names no pixels of a 141 x 122"),
    ],
)
def test_a_scan_past_a_limit_is_refused_before_anything_moves(changes, words):
    with pytest.raises(RigError, match=words):
        load_rig("sim-lidar-scanned", changes)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"mirrors.simulated_card": "USB-6001"}, "USB-6001 has no ao/SampleClock"),
        ({"mirrors.x_volts_per_deg": 3.0}, "takes 15 V"),
        ({"mirrors.x_output": 4}, "one of ao0 to ao3"),
        ({"mirrors.dwell_us": 1.0, "mirrors.width_deg": 0.1}, "1,000,000 samples"),
    ],
)
def test_what_the_card_cannot_do_is_refused_as_it_opens(changes, words):
    with (
        local_bench("sim-lidar-scanned", changes) as bench,
        closing(make_driver(bench.rig, "mirrors", bench.world)) as driver,
        pytest.raises(DeviceError, match=words),
    ):
        driver.open()


def test_a_pass_too_long_for_one_message_is_written_in_parts():
    with local_bench("sim-lidar-scanned", {"mirrors.rows": 512, "mirrors.columns": 512}) as bench:
        bench.device("mirrors").begin()
        assert 512 * 512 < Beam(bench.world).commands_deg.shape[1] <= MAX_TICKS
