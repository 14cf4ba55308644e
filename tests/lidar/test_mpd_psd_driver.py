import time
from contextlib import closing

import pytest

from scotopic.config.errors import DeviceError
from scotopic.drivers.serial_port import SerialPort
from scotopic.simulators import make_emulator
from scotopic.testing import local_bench


@pytest.fixture
def bench():
    with local_bench("sim-lidar") as bench:
        yield bench


def talk(bench, request, fields):
    with closing(SerialPort(make_emulator(bench.world, "delayer").connect(), 115_200, 30)) as port:
        port.write(request)
        return b"".join(port.read_until(b"#") for _ in range(fields))


def test_the_emulator_echoes_chains_and_does_not_clamp(bench):
    replies = talk(bench, b"SD12340#EM0#SH-500#\nRD;RP#SD49100#RD#XY#", 10)
    assert replies == b"SD12340#12340#EM0#0#-500#12340#21#ERR7#12340#ERR1#"


def test_the_emulator_can_echo_by_the_new_mode(bench):
    bench.world.inject("delayer", "echo-follows-new-mode")
    assert talk(bench, b"EM0#EM1#", 3) == b"0#EM1#1#"


@pytest.mark.parametrize(("echo", "variant"), [(1, "slow-replies"), (0, "worded-flags")])
def test_works_with_either_echo_state_and_leaves_it(bench, echo, variant):
    talk(bench, f"EM{echo}#".encode(), 2)
    bench.world.inject("delayer", variant)
    delayer = bench.device("delayer")
    applied = {"edge": "falling", "threshold_mv": -200, "divider": 1, "pulse_width_ns": 4, "delay_ps": 13_000}
    assert delayer.readback() == applied
    delayer.close()
    assert talk(bench, b"RO#", 1) == (b"RO#" if echo else b"1#")


def test_opens_after_a_program_that_died_in_mid_command(bench):
    talk(bench, b"RT#SD12", 2)
    assert bench.device("delayer").identity()["max_delay_ps"] == 49_090


@pytest.mark.parametrize("variant", ["plain", "padded-errors", "unterminated-errors"])
def test_local_mode_is_named_in_every_form_of_error(bench, variant):
    bench.world.inject("delayer", "local-mode")
    bench.world.inject("delayer", variant)
    with pytest.raises(DeviceError, match="error 2: it is in local mode"):
        bench.device("delayer")


def test_every_range_error_is_named_and_changes_nothing(bench):
    delayer = bench.device("delayer")
    before = delayer.readback()
    for field, value, words in [
        ("divider", 1000, "3: the divider is above"),
        ("divider", 0, "4: the divider is below"),
        ("threshold_mv", 2010, "5: the threshold is above"),
        ("threshold_mv", -2010, "6: the threshold is below"),
        ("delay_ps", 49_100, "maximum of 49090"),
        ("delay_ps", -10, "8: the delay is below"),
        ("pulse_width_ns", 251, "9: the pulse width is above"),
        ("pulse_width_ns", 0, "10: the pulse width is below"),
    ]:
        with pytest.raises(DeviceError, match=words):
            delayer.configure(delayer.settings.model_copy(update={field: value}))
    assert delayer.readback() == before
    delayer.check()


def test_a_change_waits_for_the_answer_to_a_poll(bench):
    delayer = bench.device("delayer")
    bench.world.inject("delayer", "slow-replies")
    for delay_ps in (100, 200):
        delayer.poll()
        delayer.configure(delayer.settings.model_copy(update={"delay_ps": delay_ps}))
        assert delayer.readback()["delay_ps"] == delay_ps


def test_polling_finds_a_delay_that_was_changed_at_the_unit(bench):
    delayer = bench.device("delayer")
    bench.world.inject("delayer", "knob-turned")

    def keep_polling():
        for _ in range(1000):
            delayer.poll()
            time.sleep(0.02)

    with pytest.raises(DeviceError, match="changed from 13000 to 770"):
        keep_polling()
