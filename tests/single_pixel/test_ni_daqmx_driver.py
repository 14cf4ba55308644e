import nidaqmx
import numpy as np
import pytest
from nidaqmx.task.collections import CIChannelCollection

from scotopic.config.errors import DeviceError
from scotopic.daemon.hosts.driver_factory import make_driver
from scotopic.drivers.digitisers.ni.daqmx import NiPhotodiode
from scotopic.drivers.ni_daqmx import grpc_channel
from scotopic.drivers.ni_daqmx.errors import daq_errors
from scotopic.simulators import make_emulator
from scotopic.testing import local_bench
from scotopic.testing.digitiser_contract import DigitiserContract

RIG = "sim-single-pixel-random"
SHORT = {"sequence.count": 48, "scene.turbidity_ntu": 0}
COUNTER = SHORT | {"daq.driver": "ni-daqmx-counter"}


class TestUsb6001(DigitiserContract):
    rig = RIG
    change = {"rate_hz": 7000, "gain_db": 20}  # noqa: RUF012
    rig_changes = {"dmd.dark_us": 500}  # noqa: RUF012


class TestNiCounter(DigitiserContract):
    rig = RIG
    change = {"rate_hz": 50_000}  # noqa: RUF012
    rig_changes = COUNTER


@pytest.fixture
def bench():
    with local_bench(RIG) as bench:
        yield bench


def test_the_serial_number_that_calibrations_depend_on_is_read(bench):
    assert bench.device("daq").identity()["serial_number"] == "01C0FFEE"


def test_the_rounded_rate_is_read_back():
    with local_bench(RIG, {"daq.rate_hz": 9001, "dmd.dark_us": 400}) as bench:
        assert bench.device("daq").readback()["rate_hz"] == 80e6 / 8887


def test_a_server_that_hangs_meets_a_deadline(bench, monkeypatch):
    daq = bench.device("daq")
    with monkeypatch.context() as patch:
        patch.setattr(grpc_channel, "CALL_TIMEOUT_S", 0.2)
        bench.world.inject("daq", "hung")
        with pytest.raises(DeviceError, match="DEADLINE_EXCEEDED"):
            daq.check()
    bench.world.repair()
    daq.check()


def test_the_running_task_of_a_killed_daemon_is_cleared(bench):
    abandoned = make_driver(bench.rig, "daq", bench.world)
    abandoned.open()
    abandoned.start()
    successor = bench.device("daq")
    successor.start()
    assert successor.read(10).shape == (2, 10)
    abandoned.close()


def test_another_programs_task_is_named_and_left_alone(bench):
    with grpc_channel.open_channel(make_emulator(bench.world, "daq").connect()) as channel:
        other = nidaqmx.Task(grpc_options=nidaqmx.GrpcSessionOptions(channel, ""))
        other.ai_channels.add_ai_voltage_chan("Dev1/ai0")
        other.timing.cfg_samp_clk_timing(100, samps_per_chan=100_000)
        other.start()
        with pytest.raises(DeviceError, match="another program holds the DAQ"):
            bench.device("daq").start()
        assert len(other.read(2)) == 2
        other.close()


def test_a_wrong_name_lists_the_devices_behind_the_address(bench):
    changes = {"device_name": "Dev2", "grpc_address": make_emulator(bench.world, "daq").connect()}
    with pytest.raises(DeviceError, match="no DAQ called Dev2; found Dev1"):
        NiPhotodiode(bench.rig.devices["daq"].model_copy(update=changes)).open()


def test_a_missing_ni_driver_says_where_to_get_one():
    with pytest.raises(DeviceError, match=r"NI-DAQmx is missing.*grpc_address"), daq_errors("open the DAQ"):
        raise nidaqmx.errors.DaqNotFoundError("Could not find an installation of NI-DAQmx.")


@pytest.mark.parametrize(
    ("card", "highest_hz"), [("USB-6229", 125e3), ("USB-6343", 250e3), ("USB-6363", 500e3), ("USB-6366", 2e6)]
)
def test_each_card_is_asked_for_its_limits_and_sweeps_at_them(card, highest_hz):
    changes = {"daq.driver": "ni-daqmx", "daq.simulated_card": card, "daq.range_v": 3.0}
    with local_bench(RIG, SHORT | changes | {"daq.rate_hz": highest_hz}) as bench:
        daq = bench.device("daq")
        assert daq.identity()["model"] == card
        assert (daq.capabilities.highest_rate_hz, daq.capabilities.step) == (highest_hz, 10 / 2**16)
        _, readings = bench.blocks(1)
        assert readings.data.min() > readings.meta["dark_v"] + 0.02
        assert readings.meta["dark_v"] == pytest.approx(0.013, abs=0.002)
        with pytest.raises(DeviceError, match=f"{card} cannot take .* to {highest_hz:.0f} or less"):
            daq.configure(daq.settings.model_copy(update={"rate_hz": highest_hz + 1}))


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"daq.marker_input": 8}, "USB-6001 has no ai8. Set daq.marker_input to one of ai0 to ai7"),
        (COUNTER | {"daq.simulated_card": "USB-6001"}, "cannot follow a sample clock"),
        (COUNTER | {"daq.detector_pfi": 16}, "one of PFI0 to PFI15"),
        (COUNTER | {"daq.counter": 4}, "one of ctr0 to ctr3"),
    ],
)
def test_what_a_card_lacks_is_named(changes, words):
    with local_bench(RIG, changes) as bench, pytest.raises(DeviceError, match=words):
        bench.device("daq")


def test_counts_are_whole_and_poisson_through_a_wrap_of_the_total(monkeypatch):
    add = CIChannelCollection.add_ci_count_edges_chan
    nearly_full = lambda self, name: add(self, name, initial_count=2**32 - 200)  # noqa: E731
    monkeypatch.setattr(CIChannelCollection, "add_ci_count_edges_chan", nearly_full)
    with local_bench(RIG, COUNTER | {"scene.laser_power_mw": 1.0, "sequence.count": 100}) as bench:
        sweeps = [block for block in bench.blocks(6) if block.ends_cycle]
        assert not bench.warnings
    counts = np.concatenate([block.data for block in sweeps])
    assert np.array_equal(counts, counts.round())
    assert counts.var(axis=0, ddof=1).mean() == pytest.approx(counts.mean(), rel=0.25)
    assert sweeps[0].meta["noise_v"] ** 2 == pytest.approx(sweeps[0].data.mean())
    assert (sweeps[0].unit, sweeps[0].meta["gate_us"]) == ("count", pytest.approx(980))


def test_too_many_photons_reject_the_sweep_and_a_bad_upload_is_found():
    with local_bench(RIG, COUNTER) as bench:
        bench.world.inject("dmd", "corrupt-upload")
        assert "upload went wrong" in next(bench.blocks(1)).meta["rejected"]
        bench.world.repair()
        bench.set({"scene.laser_power_mw": 1000.0})
        assert "photon counter is saturated" in next(bench.blocks(1)).meta["rejected"]
