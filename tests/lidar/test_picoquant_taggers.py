"""What is particular to the MultiHarp and the HydraHarp, and to the emulator of their libraries."""

import time
from contextlib import closing
from ctypes import byref, c_int, c_void_p, create_string_buffer

import numpy as np
import pytest

from scotopic.config.errors import DeviceError, RigError
from scotopic.config.rig_file import load_rig
from scotopic.daemon.hosts.driver_factory import make_driver
from scotopic.drivers.kinds.tagger import FIFO_FULL
from scotopic.simulators import make_emulator
from scotopic.testing import local_bench, wait_until
from scotopic.testing.tagger_contract import read_until, send_markers

RIG = "sim-lidar-scanned"
WALL = {"scene.target": "wall", "scene.attenuation_per_m": 0.1, "mirrors.rows": 4}
HYDRAHARP = {"spad.driver": "hydraharp", "spad.bin_width_ps": 128.0}


def started(bench):
    bench.device("laser").emit()
    bench.device("spad").start()
    return bench.device("spad")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"spad.bin_width_ps": 100.0}, "Set `bin_width_ps` to 80"),
        ({"spad.channel": 4}, "has 4 inputs"),
        ({"spad.serial_number": "7"}, "no free MultiHarp 7, only 1040001"),
    ],
)
def test_what_the_unit_lacks_is_named_and_the_unit_is_let_go(changes, message):
    with local_bench(RIG, changes) as bench:
        with pytest.raises(DeviceError, match=message):
            bench.device("spad")
        bench.world.claim("spad").acquire().lock.release()


def test_a_tagger_that_is_held_or_broken_says_so():
    with local_bench(RIG) as bench:
        tagger = bench.device("spad")
        with closing(make_driver(bench.rig, "spad", bench.world)) as second:
            with pytest.raises(DeviceError, match="another program holds"):
                second.open()
            assert second.discover(second.link) == ["MHLib 3.1"]
        bench.world.inject("spad", "hardware-fault")
        with pytest.raises(DeviceError, match="hardware fault"):
            tagger.check()


def test_a_sync_too_fast_for_the_divider_is_refused():
    with pytest.raises(RigError, match=r"sync_divider: .* 12.5 MHz of a sync of 20 MHz"):
        load_rig(RIG, HYDRAHARP | {"spad.sync_divider": 1})


def test_the_library_insists_on_its_order_and_limits():
    with local_bench(RIG, HYDRAHARP) as bench:
        library, answer = make_emulator(bench.world, "spad").connect(), c_int(-1)

        def call(name, *arguments):
            function = getattr(library, f"HH_{name}")
            function.argtypes = [c_int if isinstance(each, int) else c_void_p for each in (1, *arguments)]
            return function(1, *arguments)

        bench.device("laser")
        assert call("Initialize", 3, 0) == -10
        assert call("OpenDevice", create_string_buffer(8)) == 0
        assert call("SetSyncDiv", 8) == -22
        assert [call("Initialize", mode, 0) for mode in (7, 3)] == [-18, 0]
        began_s = time.perf_counter()
        assert [call("SetSyncDiv", divider) for divider in (3, 8)] == [-17, 0]
        wait_until(lambda: call("GetSyncRate", byref(answer)) == 0 and answer.value)
        assert time.perf_counter() - began_s >= 0.1
        assert [call("StartMeas", 10), call("Calibrate"), call("StartMeas", 10)] == [-23, 0, 0]
        assert call("SetBinning", 1) == -16
        assert call("ReadFiFo", create_string_buffer(400), 100, byref(answer)) == -17
        assert call("CloseDevice") == 0


def test_photons_keep_the_dead_time_and_late_ones_are_counted():
    changes = {"scene.brightness": 1.0, "scene.ambient_hz": 1e6, "spad.channel": 2, "spad.dead_time_ns": 70.0}
    gate = {"spad.code_count": 400, "scene.sync_offset_ps": 0.0, "sequence.sync_offset_ps": 0.0}
    with local_bench(RIG, WALL | changes | gate) as bench:
        started(bench)
        reads = read_until(bench, lambda tags: tags.stop_pulse > 1e6)
    pulses, codes = np.divmod(np.concatenate([tags.photons for tags in reads]).astype(np.int64), 1 << 16)
    assert np.diff(pulses * 50_000 + codes * 80).min() == pytest.approx(70_000, abs=80)
    assert codes.max() == 399
    assert sum(tags.out_of_range for tags in reads) > 100
    assert sum(tags.overflows for tags in reads) == reads[-1].stop_pulse // 1024


def test_dropped_counts_are_reported_once():
    with local_bench(RIG, WALL) as bench:
        tagger = started(bench)
        bench.world.inject("spad", "dropped-counts")
        assert [tagger.read().dropped for _ in range(3)] == [True, False, False]
        assert "counts were dropped" in tagger.answers()["warnings"]


@pytest.mark.parametrize("holdoff_ns", [0, 500])
def test_the_hold_off_hides_a_doubled_marker(holdoff_ns):
    short = {"mirrors.width_deg": 0.1, "mirrors.height_deg": 0.1, "mirrors.columns": 8}
    with local_bench(RIG, WALL | short | {"spad.marker_holdoff_ns": holdoff_ns}) as bench:
        started(bench)
        bench.world.inject("spad", "marker-doubled")
        send_markers(bench)
        reads = read_until(bench, lambda tags: tags.stop_pulse > 4e6)
    pulses = np.concatenate([tags.markers for tags in reads]) >> 16
    assert (np.diff(pulses).min() < 10) == (holdoff_ns == 0)


def test_a_reader_that_lags_fills_the_fifo():
    with local_bench(RIG, WALL | HYDRAHARP | {"scene.brightness": 1.0}) as bench:
        tagger = started(bench)
        read_until(bench, lambda tags: tags.stop_pulse > 2e6 or tags.gap)
        wait_until(lambda: tagger._flags() & 0x02, 10)  # noqa: SLF001
        assert tagger.read().gap == FIFO_FULL


def test_a_measurement_that_runs_out_is_drained_and_begun_again(monkeypatch):
    monkeypatch.setattr("scotopic.drivers.photon_sources.picoquant.harp._LONGEST_MS", 60)
    with local_bench(RIG, WALL) as bench:
        started(bench)
        *before, after = read_until(bench, lambda tags: tags.gap)
    assert "longest measurement" in after.gap
    assert before[-1].stop_pulse == pytest.approx(0.06 * 20e6, abs=1024)
