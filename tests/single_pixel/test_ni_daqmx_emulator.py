"""The emulated DAQ's limits, met through the real `nidaqmx` package."""

import threading
import time
from contextlib import ExitStack, contextmanager

import nidaqmx
import numpy as np
import pytest
from nidaqmx.constants import AcquisitionType, TaskMode, TerminalConfiguration

from scotopic.drivers.ni_daqmx.grpc_channel import open_channel
from scotopic.simulators import make_emulator
from scotopic.testing import local_bench, wait_until

RSE, CONTINUOUS = TerminalConfiguration.RSE, AcquisitionType.CONTINUOUS


@pytest.fixture
def bench():
    with local_bench("sim-single-pixel-random", {"scene.dark_offset_v": 0.25}) as bench:
        yield bench


@pytest.fixture
def task(bench):
    with (
        open_channel(make_emulator(bench.world, "daq").connect()) as channel,
        nidaqmx.Task(grpc_options=nidaqmx.GrpcSessionOptions(channel, "")) as task,
    ):
        yield task


def set_up(task, channels="Dev1/ai0:1", rate_hz=10_000, terminals=RSE):
    task.ai_channels.add_ai_voltage_chan(channels, terminal_config=terminals, min_val=-1, max_val=1)
    task.timing.cfg_samp_clk_timing(rate_hz, sample_mode=CONTINUOUS, samps_per_chan=1_000_000)


@contextmanager
def refused(code):
    with pytest.raises(nidaqmx.DaqError) as raised:
        yield raised
    assert raised.value.error_code == code


def test_what_the_device_cannot_do_is_refused(task):
    with refused(-200170):
        set_up(task, "Dev1/ai8")
    with refused(-200220):
        set_up(task, "Dev2/ai0")
    set_up(task, rate_hz=10_001)
    with refused(-200081):
        task.start()
    with refused(-89136):
        task.timing.cfg_samp_clk_timing(1000, source="/Dev1/PFI0")
    with refused(-89120):
        task.triggers.start_trigger.cfg_dig_edge_start_trig("/Dev1/PFI2")
    with refused(-200452):
        task.triggers.start_trigger.retriggerable = True
    with refused(-200452):
        task.di_channels.add_di_chan("Dev1/port0/line0")


def test_samples_are_paced_and_come_in_steps_of_a_fixed_range(task):
    set_up(task)
    assert task.ai_channels["Dev1/ai0"].ai_max == 10
    started_s = time.perf_counter()
    task.start()
    volts = np.array(task.read(500))
    assert time.perf_counter() - started_s >= 0.05
    assert volts[0].mean() == pytest.approx(0.25, abs=0.005)
    assert np.diff(np.unique(volts[0])).min() == pytest.approx(1.287e-3, rel=1e-4)
    with refused(-200479):
        task.timing.cfg_samp_clk_timing(1000)


def test_the_default_terminals_are_differential_against_an_open_input(task):
    set_up(task, "Dev1/ai0", terminals=TerminalConfiguration.DEFAULT)
    assert np.mean(task.read(200)) < -1


def test_a_slow_reader_overruns_the_buffer(task):
    set_up(task)
    task.in_stream.input_buf_size = 100
    task.start()
    while task.in_stream.avail_samp_per_chan <= 100:
        pass
    with refused(-200279):
        task.read(10)


def test_a_timeout_gives_the_partial_count(task):
    set_up(task, rate_hz=100)
    with refused(-200284) as raised:
        task.read(10_000, timeout=0.05)
    assert 4 <= raised.value.samps_per_chan_read < 10_000


def test_a_finite_task_ends(task):
    set_up(task)
    task.timing.cfg_samp_clk_timing(10_000, samps_per_chan=10)
    task.read(10)
    with refused(-200278):
        task.read(1)


def test_nothing_is_sampled_before_the_start_trigger(bench, task):
    dmd = bench.device("dmd")
    dmd.load(np.ones((2, 16, 16), np.uint8), lambda share: None)
    set_up(task)
    task.triggers.start_trigger.cfg_dig_edge_start_trig("/Dev1/PFI0")
    task.start()
    with refused(-200284):
        task.read(1, timeout=0.02)
    dmd.start(2)
    photodiode_v, marker_v = np.array(task.read(30))
    assert list(marker_v > 1.5) == ([True] * 10 + [False] * 3) * 2 + [False] * 4
    assert photodiode_v[0] < 0.3 < photodiode_v[1], "the marker is converted after the photodiode"


def test_the_device_can_vanish_in_mid_read(bench, task):
    set_up(task, rate_hz=100)
    task.start()
    threading.Timer(0.05, bench.world.inject, ("daq", "unplugged")).start()
    with refused(-201003):
        task.read(10_000, timeout=100)


@contextmanager
def tasks_on(card, count):
    changes = {"daq.driver": "ni-daqmx-counter", "daq.simulated_card": card}
    with local_bench("sim-single-pixel-random", changes) as bench, ExitStack() as stack:
        channel = stack.enter_context(open_channel(make_emulator(bench.world, "daq").connect()))
        options = nidaqmx.GrpcSessionOptions(channel, "")
        yield bench, *(stack.enter_context(nidaqmx.Task(grpc_options=options)) for _ in range(count))


def count_on(task, clock):
    task.ci_channels.add_ci_count_edges_chan("Dev1/ctr0")
    task.timing.cfg_samp_clk_timing(10_000, clock, sample_mode=CONTINUOUS)


def show(bench, count):
    """Returns once the pass is over."""
    dmd = bench.device("dmd")
    dmd.load(np.ones((count, 16, 16), np.uint8), lambda share: None)
    dmd.start(count)
    wait_until(make_emulator(bench.world, "dmd").is_safe)


def test_other_cards_have_limits_of_their_own():
    with tasks_on("USB-6366", 2) as (_, inputs, counter):
        with refused(-200077):
            set_up(inputs)
        set_up(inputs, rate_hz=2.1e6, terminals=TerminalConfiguration.DIFF)
        with refused(-200081):
            inputs.control(TaskMode.TASK_VERIFY)
        count_on(counter, "")
        with refused(-200303):
            counter.start()


def test_a_borrowed_clock_gives_nothing_until_its_owner_starts():
    with tasks_on("USB-6343", 2) as (_, inputs, counter):
        set_up(inputs)
        count_on(counter, "/Dev1/ai/SampleClock")
        counter.start()
        with refused(-200284):
            counter.read(1, timeout=0.05)
        inputs.start()
        totals = counter.read(100)
        assert totals[0] > 50, "dark counts came before the first tick"
        assert totals == sorted(totals)


@pytest.mark.parametrize(("fault", "samples"), [("none", 9), ("missed-pulse", 8), ("extra-pulse", 10)])
def test_the_marker_can_clock_a_counter(fault, samples):
    with tasks_on("USB-6343", 1) as (bench, counter):
        count_on(counter, "/Dev1/PFI0")
        counter.start()
        bench.world.inject("dmd", fault)
        show(bench, 9)
        assert counter.in_stream.avail_samp_per_chan == samples


def test_a_trigger_during_a_burst_is_ignored():
    with tasks_on("USB-6343", 1) as (bench, inputs):
        inputs.ai_channels.add_ai_voltage_chan("Dev1/ai1", terminal_config=RSE)
        inputs.timing.cfg_samp_clk_timing(10_000, samps_per_chan=20)
        inputs.in_stream.input_buf_size = 1000
        inputs.triggers.start_trigger.cfg_dig_edge_start_trig("/Dev1/PFI0")
        inputs.triggers.start_trigger.retriggerable = True
        inputs.start()
        show(bench, 6)
        assert np.all(np.reshape(inputs.read(60), (3, 20))[:, 1:10] > 3)
        assert inputs.in_stream.avail_samp_per_chan == 0
