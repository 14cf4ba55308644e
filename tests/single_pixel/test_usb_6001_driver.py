import nidaqmx
import pytest

from scotopic.config.errors import DeviceError
from scotopic.daemon.hosts.driver_factory import make_driver
from scotopic.drivers.digitisers.ni.daqmx import NiPhotodiode
from scotopic.drivers.ni_daqmx import grpc_channel
from scotopic.drivers.ni_daqmx.errors import daq_errors
from scotopic.simulators import make_emulator
from scotopic.testing import local_bench
from scotopic.testing.digitiser_contract import DigitiserContract

RIG = "sim-single-pixel-random"


class TestUsb6001(DigitiserContract):
    rig = RIG
    change = {"rate_hz": 7000, "gain_db": 20}  # noqa: RUF012
    rig_changes = {"dmd.dark_us": 500}  # noqa: RUF012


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
