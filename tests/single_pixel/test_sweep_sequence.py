"""The sequence on the emulated bench: what it yields, and what it refuses to."""

import itertools
import time

import numpy as np
import pytest

from scotopic.client.wire import Message, encode
from scotopic.config.errors import DeviceError
from scotopic.config.single_pixel.patterns import PatternSet
from scotopic.drivers import SessionStopped
from scotopic.simulators import make_emulator
from scotopic.simulators.projectors.ti.dmd_state import DmdState
from scotopic.simulators.single_pixel.analog_inputs import hidden_values
from scotopic.testing import local_bench

RIG = "sim-single-pixel-random"
SHORT = {"sequence.count": 48, "scene.turbidity_ntu": 0}


@pytest.fixture
def bench():
    with local_bench(RIG, SHORT) as bench:
        yield bench


def readings_of(blocks):
    return [block for block in blocks if block.stream == "readings"]


def agreement(bench, block):
    """Correlation of the readings with the true scene seen through the masks that the block names."""
    patterns = PatternSet.from_asset(bench.assets[f"patterns/{block.meta['patterns_id']}"])
    height, width = patterns.shape
    scene = bench.truth()["image"].data.reshape(height, 3, width, 3).mean(axis=(1, 3))
    scene = np.kron(scene, np.ones((patterns.dither or 1,) * 2))
    expected = np.einsum("mhw,hw->m", patterns.exposures(0, patterns.exposure_count), scene)
    return np.corrcoef(expected, block.data.ravel())[0, 1]


def uploads(bench):
    return int(DmdState(bench.world).board["uploads"])


def test_the_shipped_rig_yields_samples_then_readings():
    with local_bench(RIG) as bench:
        started_s = time.time()
        blocks = list(bench.blocks(2))
        assert [(b.topic, b.first_frame, b.cycle, b.ends_cycle) for b in blocks] == [
            (f"raw/daq/{stream}", frame, frame, stream == "readings")
            for frame in (0, 1)
            for stream in ("samples", "readings")
        ]
        assert blocks[0].data.shape == blocks[2].data.shape == (1, 2, 3910)
        assert blocks[1].data.shape == (1, 300)
        assert all(b.data.dtype == np.float32 and np.isfinite(b.data).all() for b in blocks)
        assert all(encode(Message(b.topic, b.meta, b.data)) for b in blocks)
        assert started_s + 0.39 < blocks[1].time_s < blocks[3].time_s - 0.38 < time.time()
        assert agreement(bench, blocks[1]) > 0.95
        assert not bench.warnings


def test_a_set_is_uploaded_once_across_sessions_and_the_dmd_is_stopped(bench):
    list(bench.blocks(2))
    bench.assets.clear()
    assert next(iter(readings_of(bench.blocks(1)))).first_frame == 0
    assert uploads(bench) == 3
    assert len(bench.assets) == 1
    assert not DmdState(bench.world).sequencer["running"]


def test_a_large_set_runs_in_batches():
    changes = {"sequence.patterns": "hadamard-zigzag", "sequence.count": 210, "sequence.complements": True}
    with local_bench(RIG, SHORT | changes | {"dmd.exposure_us": 500}) as bench:
        samples, readings = bench.blocks(1)
        assert readings.data.shape == (1, 210, 2)
        assert len(samples.meta["batch_starts"]) == 2
        assert agreement(bench, readings) > 0.99


@pytest.mark.parametrize(
    "changes",
    [
        {"sequence.size": 128, "sequence.patterns": "hadamard-cake-cutting", "scene.target": "cameraman"},
        {"sequence.size": 16, "dmd.region_left_px": 3, "dmd.region_width_px": 160, "sequence.seed": 7},
        {"dmd.exposure_us": 1500, "dmd.dark_us": 750, "daq.rate_hz": 4000, "scene.target": "+"},
        {"daq.gain_db": 70, "scene.laser_power_mw": 0.2},
        {"sequence.patterns": "fourier-dithered", "sequence.complements": True},
        {"sequence.loop": True},
    ],
)
def test_settings_change_between_sweeps(bench, changes):
    for block in bench.blocks(2):
        if block.ends_cycle and block.cycle == 0:
            bench.set(changes)
    assert agreement(bench, block) > 0.97
    assert not bench.warnings


def test_the_users_own_masks_are_shown(tmp_path):
    np.save(tmp_path / "masks.npy", np.random.default_rng(1).choice([-1, 1], (60, 16, 32)))
    changes = {"sequence.patterns": "file", "sequence.pattern_file": str(tmp_path / "masks.npy")}
    with local_bench(RIG, SHORT | changes) as bench:
        _, readings = bench.blocks(1)
        assert readings.data.shape == (1, 48)
        assert agreement(bench, readings) > 0.97


@pytest.mark.parametrize("clock_error_ppm", [-1000, 1000])
def test_the_shortest_timing_survives_drifting_clocks(clock_error_ppm):
    with local_bench(RIG, {"dmd.exposure_us": 500, "scene.clock_error_ppm": clock_error_ppm}) as bench:
        assert len(list(bench.blocks(2))) == 4


def test_the_noise_and_dark_level_in_the_header_are_the_true_ones():
    with local_bench(RIG, {"scene.turbidity_ntu": 40}) as bench:
        first, second = readings_of(bench.blocks(2))
        assert first.meta["noise_v"] == pytest.approx((first.data - second.data).std() / 2**0.5, rel=0.25)
        bench.set({"scene.target": "dark", "scene.turbidity_ntu": 0})
        _, dark = bench.blocks(1)
        assert dark.data.mean() == pytest.approx(hidden_values(bench.world).dark_reading_v, abs=3e-4)
        assert dark.meta["dark_v"] == pytest.approx(dark.data.mean(), abs=1.5e-3)


@pytest.mark.parametrize(
    ("device", "fault", "reason"),
    [
        ("dmd", "missed-pulse", "saw 47 marker pulses for 48 patterns"),
        ("dmd", "extra-pulse", "saw 49 marker pulses for 48 patterns"),
        ("daq", "marker-lost", "saw 0 marker pulses"),
        ("daq", "overflow", "overflowed"),
    ],
)
def test_a_bad_sweep_is_counted_and_repeated(bench, device, fault, reason):
    bench.world.inject(device, fault)
    blocks = []
    for block in bench.blocks(1):
        bench.world.repair()
        blocks.append(block)
    bad_samples, loss, samples, readings = blocks
    assert reason in bad_samples.meta["rejected"]
    assert bad_samples.data.shape == samples.data.shape
    assert (loss.data.shape, loss.first_frame, loss.ends_cycle) == ((0, 48), 1, False)
    assert reason in loss.loss_reason
    assert (samples.first_frame, readings.first_frame, readings.cycle) == (1, 1, 0)
    assert len(bench.warnings) == 1
    assert agreement(bench, readings) > 0.97


def test_an_overflow_in_mid_pass_costs_one_sweep_only(monkeypatch):
    with local_bench(RIG) as bench:
        dmd, start = bench.device("dmd"), bench.device("dmd").start
        monkeypatch.setattr(dmd, "start", lambda count: (start(count), bench.world.inject("daq", "overflow")))
        for block in bench.blocks(1):
            monkeypatch.undo()
            bench.world.repair()
            assert block.first_frame <= 1
        assert len(bench.warnings) == 1


def test_lasting_saturation_ends_the_session_with_advice(bench):
    bench.set({"daq.gain_db": 60})
    blocks = []
    with pytest.raises(DeviceError, match=r"5 sweeps in a row .* saturated .* gain switch") as raised:
        blocks.extend(bench.blocks(1))
    assert raised.value.device == "daq"
    assert [(b.frame_count, b.first_frame) for b in readings_of(blocks)] == [(0, n) for n in range(1, 6)]
    bench.set({"daq.gain_db": 30})
    assert len(list(bench.blocks(1))) == 2


@pytest.mark.parametrize(
    ("device", "fault", "words"),
    [
        ("dmd", "sequencer-error", "sequencer error"),
        ("daq", "unplugged", "DAQ is gone"),
        ("daq", "garbled", "no voltages"),
        ("daq", "silent", "no samples"),
    ],
)
def test_a_failing_device_ends_the_session_under_its_own_name(bench, device, fault, words):
    list(bench.blocks(1))
    bench.world.inject(device, fault)
    with pytest.raises(DeviceError, match=words) as raised:
        list(bench.blocks(1))
    assert raised.value.device == device
    bench.world.repair()
    assert len(list(bench.blocks(1))) == 2


def test_an_unplugged_dmd_ends_the_session(bench):
    blocks = bench.blocks(2)
    next(blocks)
    bench.world.inject("dmd", "unplugged")
    with pytest.raises(DeviceError, match="lost the USB connection"):
        list(blocks)


def test_one_saturated_sample_rejects_the_sweep(bench, monkeypatch):
    daq, read = bench.device("daq"), bench.device("daq").read

    def read_with_a_spike(count):
        samples = read(count)
        if samples[1].max() > 2:
            monkeypatch.undo()
            samples[0, samples[1].argmax()] = 9.95
        return samples

    monkeypatch.setattr(daq, "read", read_with_a_spike)
    assert "saturated" in next(iter(bench.blocks(1))).meta["rejected"]


def test_trigger_2_serves_where_trigger_1_is_silent():
    with local_bench(RIG, SHORT) as bench:
        bench.world.inject("dmd", "silent-trigger-1")
        list(itertools.islice(bench.blocks(1), 3))
        assert "saw 0 marker pulses" in bench.warnings[0]
        assert "dmd.marker_output = 2" in bench.warnings[0]
    with local_bench(RIG, SHORT | {"dmd.marker_output": 2}) as bench:
        bench.world.inject("dmd", "silent-trigger-1")
        _, readings = bench.blocks(1)
        assert agreement(bench, readings) > 0.97


def test_with_no_check_the_photodiode_sees_a_spoilt_upload(bench):
    bench.set({"sequence.check_uploads": False})
    bench.world.inject("dmd", "corrupt-upload")
    assert abs(agreement(bench, list(bench.blocks(1))[-1])) < 0.5


def test_a_stop_in_mid_upload_leaves_the_next_session_right(bench, monkeypatch):
    def stop_late(device, activity, within_s, progress=None):
        if (progress or 0) > 0.8:
            raise SessionStopped

    with monkeypatch.context() as patch:
        patch.setattr(bench, "expect", stop_late)
        with pytest.raises(SessionStopped):
            list(bench.blocks(1))
    assert make_emulator(bench.world, "dmd").is_safe()
    assert agreement(bench, list(bench.blocks(1))[-1]) > 0.97


@pytest.mark.parametrize(("complements", "axes"), [(False, ["pattern"]), (True, ["pattern", "complement"])])
def test_blocks_and_the_pattern_asset_name_their_axes(complements, axes):
    with local_bench(RIG, SHORT | {"sequence.complements": complements}) as bench:
        samples, readings = bench.blocks(1)
        (asset,) = bench.assets.values()
    assert samples.meta["axes"] == ["channel", "sample"]
    assert (readings.meta["axes"], readings.data.ndim) == (axes, len(axes) + 1)
    assert asset.meta["axes"] == ["pattern", "byte"]
