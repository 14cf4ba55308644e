"""The scan: its order, its take-up moves, its limits and its missing views."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter

from scotopic.config.errors import DeviceError, RigError
from scotopic.config.integral.devices import CameraSettings, D850Settings
from scotopic.config.integral.photo import Photo
from scotopic.config.integral.sequence import IntegralSequenceSettings
from scotopic.config.integral.view import ViewMeta
from scotopic.config.rig_file import SHIPPED_RIGS, load_rig
from scotopic.drivers import SessionStopped
from scotopic.drivers.sequences.integral import sequence as scan_sequence
from scotopic.drivers.sequences.integral.picture_quality import clipped_share, sharpness
from scotopic.drivers.sequences.integral.scan_path import approach, serpentine
from scotopic.drivers.sequences.integral.sequence import IntegralSequence
from scotopic.simulators import make_emulator
from scotopic.testing import local_bench

SMALL = {
    "scene.width_px": 48,
    "scene.homing_s": 0.05,
    "sequence.rows": 2,
    "sequence.columns": 3,
    "sequence.settle_s": 0,
    "sequence.retries": 1,
}
MOUNTINGS = [
    (right, down)
    for right, down in itertools.permutations(["+x", "-x", "+y", "-y"], 2)
    if right[1] != down[1]
]


@pytest.fixture
def bench():
    with local_bench("sim-integral", SMALL) as bench:
        yield bench


def places(blocks):
    return [(block.meta["row"], block.meta["column"]) for block in blocks]


@given(
    st.integers(1, 6), st.integers(1, 6), st.floats(0.05, 9), st.floats(0.01, 3), st.sampled_from(MOUNTINGS)
)
def test_every_view_is_approached_from_below_inside_the_checked_travel(
    rows, columns, pitch, backlash, mounting
):
    grid = IntegralSequenceSettings(
        rows=rows,
        columns=columns,
        pitch_mm=pitch,
        backlash_mm=backlash,
        centre_mm=(3.0, -7.0),
        camera_right=mounting[0],
        camera_down=mounting[1],
    )
    viewpoints = list(serpentine(grid, grid.geometry(D850Settings(driver="d850")), grid.centre_mm))
    assert sorted(viewpoint[:2] for viewpoint in viewpoints) == list(np.ndindex(rows, columns))
    assert all(abs(a.row - b.row) + abs(a.column - b.column) == 1 for a, b in itertools.pairwise(viewpoints))
    motor, carriage, previous, visited = np.full(2, 99.0), np.full(2, 99.0), None, []
    for *_, target in viewpoints * 2:
        for motor in np.array(approach(previous, target, backlash)):
            carriage = np.clip(carriage, motor, motor + 0.99 * backlash)
            visited.append(motor)
        np.testing.assert_allclose(carriage, target, atol=1e-9)
        previous = target
    for axis, (low, high) in enumerate(zip(np.min(visited, 0), np.max(visited, 0), strict=True)):
        assert not grid.overrun(axis, (low - 1e-5, high + 1e-5))
        assert grid.overrun(axis, (low + 1e-3, high + 1))
        assert grid.overrun(axis, (low - 1, high - 1e-3))


def test_publishes_each_view_in_serpentine_order_with_its_place(bench):
    blocks = list(bench.blocks(2))
    assert places(blocks) == [(0, 0), (0, 1), (0, 2), (1, 2), (1, 1), (1, 0)] * 2
    assert [(block.first_frame, block.cycle, block.ends_cycle) for block in blocks] == [
        (index, index // 6, index % 6 == 5) for index in range(12)
    ]
    view, meta = blocks[3], ViewMeta.from_meta(blocks[3].meta)
    assert (view.topic, view.data.shape, view.data.dtype) == ("raw/camera/views", (1, 32, 48, 3), np.float32)
    assert view.data.min() < 0
    assert meta.offset_steps == meta.geometry.steps_from_centre(1, 2) == (0.5, 1.0)
    assert (meta.exposure_s, meta.iso, meta.electrons_per_count) == (0.02, 400, (0.625, 1.25, 0.625))


@pytest.mark.parametrize(
    ("changes", "worst_mm"),
    [
        ({"sequence.backlash_mm": 0.5}, 0.0),
        ({"sequence.backlash_mm": 0}, 0.3),
        (
            {
                f"{table}.camera_{way}": to
                for table in ("scene", "sequence")
                for way, to in (("right", "-y"), ("down", "+x"))
            }
            | {"sequence.backlash_mm": 0.5},
            0.0,
        ),
        ({"sequence.backlash_mm": 0.5, "scene.vibration_mm": 0.5, "sequence.settle_s": 0.35}, 0.0),
    ],
    ids=["taken-up", "not-taken-up", "swapped-mounting", "settled"],
)
def test_the_camera_really_is_where_the_header_says(changes, worst_mm):
    flaws = {"scene.backlash_mm": 0.3, "scene.stage_error_mm": 0, "scene.rotation_deg": 0}
    with local_bench("sim-integral", SMALL | flaws | changes) as bench:
        carriage = make_emulator(bench.world, "stage").carriage
        errors_mm = [
            np.subtract(carriage.viewpoint_mm(carriage.true_position_mm()), block.meta["offset_mm"])
            for block in bench.blocks(1)
        ]
    assert np.abs(errors_mm).max() == pytest.approx(worst_mm, abs=1e-3)


def test_changes_wait_for_the_next_scan(bench):
    blocks = []
    for block in bench.blocks(2):
        bench.set({"sequence.columns": 1, "sequence.pitch_mm": 3.0, "camera.iso": 800})
        blocks.append(block)
    metas = [ViewMeta.from_meta(block.meta) for block in blocks]
    assert [(meta.geometry.pitch_mm, meta.iso) for meta in metas] == [(2, 400)] * 6 + [(3, 800)] * 2
    assert metas[-1].offset_mm == (1.5, 0)


def test_homes_once_and_announces_each_step(bench, monkeypatch):
    steps = []
    monkeypatch.setattr(bench, "expect", lambda *step: steps.append(step))
    list(bench.blocks(1))
    assert {"homing", "moving", "settling", "exposing"} <= {step[1] for step in steps}
    assert [step[3] for step in steps if step[1] == "exposing"] == [index / 6 for index in range(6)]
    steps.clear()
    list(bench.blocks(1))
    assert "homing" not in {step[1] for step in steps}


def test_a_stop_during_homing_leaves_the_stage_at_rest(monkeypatch):
    with local_bench("sim-integral", SMALL | {"scene.homing_s": 200.0}) as bench:
        hardware = make_emulator(bench.world, "stage")

        def stop_once_moving(*_):
            if not hardware.is_safe():
                raise SessionStopped

        monkeypatch.setattr(bench, "expect", stop_once_moving)
        with pytest.raises(SessionStopped):
            list(bench.blocks(1))
        assert hardware.is_safe()


def test_a_grid_past_the_controllers_limits_is_refused_before_anything_moves():
    changes = {"devices.stage": {"driver": "grbl", "port": "emulated"}, "sequence.pitch_mm": 49.0}
    with local_bench("sim-integral", SMALL | changes) as bench:
        carriage = make_emulator(bench.world, "stage").carriage
        before_mm = carriage.true_position_mm()
        with pytest.raises(DeviceError, match=r"needs x from -99\.2 to -1 mm.*travel is -99 to -1"):
            list(bench.blocks(1))
        assert carriage.true_position_mm() == before_mm


def test_a_stage_that_ends_off_target_is_a_fault():
    changes = {"sequence.pitch_mm": 2.001, "devices.stage.tolerance_mm": 0.0002}
    with (
        local_bench("sim-integral", SMALL | changes) as bench,
        pytest.raises(DeviceError, match="tolerance_mm"),
    ):
        list(bench.blocks(1))


def test_a_resumed_scan_takes_only_the_views_that_are_missing(bench):
    whole = list(bench.blocks(1))
    taken, shots = [whole[0], whole[2], whole[3]], bench.world.array("camera-shots", np.int64, (1,))
    sequence = IntegralSequence(bench.rig, {name: bench.device(name) for name in bench.rig.devices})
    blocks = list(itertools.islice(sequence.resume(bench, taken), 6))
    assert shots[0] == 6 + 3
    assert places(blocks) == [(0, 0), (0, 2), (1, 2), (0, 1), (1, 1), (1, 0)]
    assert [(block.first_frame, block.ends_cycle) for block in blocks] == [(i, i == 5) for i in range(6)]
    assert [block.meta["taken_s"] for block in blocks] == [*(block.time_s for block in taken), *[None] * 3]
    with pytest.raises(DeviceError, match="off this grid"):
        next(sequence.resume(bench, [replace(whole[0], meta={**whole[0].meta, "commanded_mm": [0, 0]})]))


def test_a_live_view_jogs_up_to_the_controllers_limits_and_leaves_pipelines_alone(monkeypatch):
    stage = {"driver": "grbl", "port": "emulated", "speed_mm_per_s": 200.0}
    with local_bench("sim-integral", SMALL | {"devices.stage": stage, "sequence.live_view": True}) as bench:
        monkeypatch.setattr(CameraSettings, "live_interval_s", 0)
        changes = [
            {"sequence.jog_mm": [3, -2]},
            {"sequence.jog_mm": [80, -2]},
            {},
            {"sequence.live_view": False},
        ]
        blocks = []
        for block in bench.blocks(5):
            blocks.append(block)
            bench.set(changes.pop(0) if changes else {})
        live, scan = blocks[:4], blocks[4:]
        assert [block.meta["measured_mm"] for block in live] == [[-50, -50], [-47, -52], [-1, -52], [-1, -52]]
        assert {(block.topic, block.ends_cycle) for block in live} == {("raw/camera/live", True)}
        assert bench.warnings == ["stage: the jog ends at the limit of the travel"]
        assert [block.first_frame for block in scan] == list(range(6))
        assert bench.results("peii", live) == []


def test_a_live_view_spares_a_mechanical_shutter(monkeypatch):
    with local_bench("sim-integral", SMALL | {"sequence.live_view": True}) as bench:
        waits_s = []
        monkeypatch.setattr(scan_sequence, "_MOST_UNATTENDED_RELEASES", 3)
        monkeypatch.setattr(bench, "wait", waits_s.append)
        frames = []
        for block in bench.blocks(99):
            frames.append(block.first_frame)
            if len(frames) == 2:
                bench.set({"camera.iso": 800})
    assert frames == [0, 1, 2, 3, 4]
    assert sum(wait_s > 0.2 for wait_s in waits_s) == 5
    assert "wears the shutter" in bench.warnings[0]


@pytest.mark.parametrize("shape", [(300, 400), (300, 400, 3)])
def test_sharpness_follows_focus_and_not_noise_and_clipping_is_a_share_of_pixels(shape):
    random = np.random.default_rng(0)
    texture = random.random(shape)

    def photo(blur_px, electrons):
        light = gaussian_filter(texture, blur_px, axes=(0, 1))
        return Photo(random.poisson(light * electrons).astype(np.float32))

    bright, dim = (
        [sharpness(photo(blur_px, electrons)) for blur_px in (0.7, 1, 2)] for electrons in (1e5, 100)
    )
    assert bright[0] > 1.4 * bright[1] > 4 * bright[2]
    assert dim == pytest.approx(bright, rel=0.1, abs=0.01)
    pixels = np.zeros(shape, np.float32)
    assert sharpness(Photo(pixels)) == 0
    np.atleast_3d(pixels)[:30, :, 0] = 1
    assert clipped_share(Photo(pixels)) == 0.1


def test_a_camera_that_refuses_every_second_shot_loses_nothing(bench):
    bench.world.inject("camera", "refuses-every-second")
    assert [block.frame_count for block in bench.blocks(1)] == [1] * 6
    assert len(bench.warnings) == 5


def test_a_failed_view_is_a_counted_gap_even_at_the_end_of_a_scan(bench):
    blocks = []
    for block in bench.blocks(2):
        blocks.append(block)
        bench.world.repair()
        if len(blocks) in (2, 5):
            bench.world.inject("camera", "truncated" if len(blocks) == 2 else "refuses")
    assert [(block.first_frame, block.frame_count) for block in blocks[:7]] == [
        *[(0, 1), (1, 1), (3, 0), (3, 1), (4, 1), (6, 0), (6, 1)]
    ]
    missing = [block for block in blocks if block.loss_reason]
    assert places(missing) == [(0, 2), (1, 0)]
    assert ["damaged" in missing[0].loss_reason, "refused" in missing[1].loss_reason] == [True, True]
    assert [block.ends_cycle for block in missing] == [False, True]


@pytest.mark.parametrize(
    ("fault", "words", "missing"),
    [("unplugged", "gone", 0), ("silent", "not answer", 0), ("refuses", "5 views", 5)],
)
def test_a_camera_that_keeps_failing_ends_the_session(bench, fault, words, missing):
    blocks = bench.blocks(9)
    next(blocks)
    bench.world.inject("camera", fault)
    assert [block.frame_count for block in itertools.islice(blocks, missing)] == [0] * missing
    with pytest.raises(DeviceError, match=words):
        next(blocks)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"sequence.pitch_mm": 24.5}, r"sequence.pitch_mm: the scan needs x from -99\.2"),
        ({"sequence.centre_mm": [-50, -3]}, "needs y from -7.2 to 1 mm"),
        ({"sequence.jog_mm": [0, 49.5]}, "jog_mm: 49.5 leaves the travel; keep y from -49 to 49"),
        ({"sequence.pitch_mm": 0.01}, "within the stage's error"),
        ({"sequence.camera_down": "-x"}, "both along x"),
        ({"stage.x_travel_mm": [-1, -99]}, "lowest, highest"),
        ({"devices.stage": {"driver": "d850"}}, "cannot use the driver"),
        ({"devices.spare": {"driver": "d850"}}, "devices.spare"),
        ({"devices.stage": {"driver": "esp301", "resource": "x", "y_axis": 1}}, "the same"),
    ],
)
def test_a_rig_that_cannot_scan_is_refused(changes, words):
    with pytest.raises(RigError, match=words):
        load_rig("sim-integral", changes)


def test_the_template_is_a_valid_rig_for_real_hardware():
    assert not load_rig(SHIPPED_RIGS.parent / "templates" / "integral.toml").simulated
