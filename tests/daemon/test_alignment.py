"""Aligning a LiDAR that the daemon takes for real hardware, and the arithmetic of the displays."""

import math
import os
import re
import subprocess
import sys

import numpy as np
import pytest

from scotopic.client import LeaseLostError, RefusedError
from scotopic.client.alignment_aid import Gauge
from scotopic.config.errors import RigError
from scotopic.config.lidar.scan import plan_pass
from scotopic.config.rig_file import load_rig
from scotopic.daemon.benches.lidar.alignment import LidarAid
from scotopic.daemon.cli.block_art import bars, large, shaded
from scotopic.daemon.processes.background import background_daemon
from scotopic.simulators import simulated_hardware
from scotopic.testing import wait_until

LIDAR = {
    "pipelines": {"depth": {"pipeline": "lidar", "method": "sum-xcorr", "window_cycles": 50}},
    "devices.spad.frame_time_us": 200.0,
    "scene.sensor_flaws": False,
}


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    folder = tmp_path_factory.mktemp("emulators")
    real = {**LIDAR, "simulated": False, "devices.delayer.port": "emulated"}
    with (
        simulated_hardware(load_rig("sim-lidar", LIDAR), folder) as world,
        background_daemon("sim-lidar", real, [f"--emulators={folder}"]) as daemon,
    ):
        yield daemon, world


@pytest.fixture
def daemon(bench):
    """However a test's alignment ends, it has recorded nothing and leaves the bench as it was."""
    daemon, _ = bench
    before = daemon.client.rig()
    yield daemon
    status = daemon.client.status()
    assert (status["session"], status["lease"], status["summary"]["recording"]) == (None, None, None)
    assert status["devices"]["laser"]["safety"] == "safe"
    assert daemon.client.rig() == before


def rate_hz(alignment):
    return next(iter(alignment)).gauges["Count rate"].value


def test_a_real_laser_emits_only_on_request_and_each_reading_stands_alone(daemon):
    with daemon.client.align() as alignment:
        dark_hz = rate_hz(alignment)
        assert alignment.is_dark
    with daemon.client.align({"laser.intensity_percent": 30}, arm=True) as alignment:
        wait_until(lambda: rate_hz(alignment) > 2 * dark_hz)
        assert (alignment.is_dark, alignment.staleness) == (False, "")
        assert daemon.client.latest()[alignment.aid.topic].header["frames"] <= 500
        laser = alignment.aid.knobs[0]
        with pytest.raises(RefusedError, match="ceiling"):
            alignment.turn(laser, 60)
        alignment.turn(laser, -20)
        wait_until(lambda: rate_hz(alignment) < 1.2 * dark_hz)
        assert alignment.position(laser) == "10 %"
        assert (
            alignment.best["Count rate"].value
            < 2 * dark_hz
            < max(dict(alignment.trend("Count rate")).values())
        )


def test_laser_off_ends_it(daemon):
    with pytest.raises(LeaseLostError), daemon.client.align(arm=True) as alignment:  # noqa: PT012
        daemon.client.disarm()
        list(alignment)
    daemon.client.release()


def test_the_command_prints_lines_into_a_pipe(daemon, scotopic):
    done = scotopic("align", f"--port={daemon.port}", "--duration=1.5")
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("The laser is locked")
    assert re.search(r"Count rate [\d.]+ kHz \(\d+% of best .*; Pile-up 0\.0\d %", done.stdout)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no pseudo-terminal in Python")
def test_a_terminal_gets_large_digits_and_its_keys_turn_the_knobs(daemon):
    import pty

    ours, theirs = pty.openpty()
    shown = bytearray()

    def shows(text):
        shown.extend(os.read(ours, 1 << 16))
        return text.encode() in shown

    command = [
        sys.executable,
        "-P",
        "-m",
        "scotopic.daemon",
        "align",
        f"--port={daemon.port}",
        "--duration=60",
    ]
    with subprocess.Popen(
        command, stdin=theirs, stdout=theirs, env=os.environ | {"TERM": "xterm"}
    ) as process:
        os.close(theirs)
        try:
            wait_until(lambda: shows("██████"))
            os.write(ours, b"\x1b[B\x1b[C")  # Down, then right.
            wait_until(lambda: shows("Delay 13100 ps"))
            os.write(ours, b"q")
            wait_until(lambda: shows("You ended at devices.delayer.delay_ps=13100"))
            assert process.wait(60) == 0
        finally:
            os.close(ours)


def test_a_fault_ends_it_and_is_named(daemon, bench):
    with pytest.raises(RefusedError, match="sync"), daemon.client.align(arm=True) as alignment:  # noqa: PT012
        bench[1].inject("spad", "sync-lost")
        list(alignment)
    bench[1].repair()


@pytest.mark.parametrize(
    ("changes", "longest_s"),
    [
        ({}, 0.15),
        ({"mirrors.dwell_us": 30_000.0}, 0.15),
        ({"mirrors.dwell_us": 5000.0, "mirrors.max_speed_deg_per_s": 100.0}, 0.5),
    ],
)
def test_a_scan_is_made_quick_within_the_mirrors_limits(changes, longest_s):
    aid = LidarAid(load_rig("sim-lidar-scanned", changes))
    rig = load_rig("sim-lidar-scanned", changes | aid.changes)
    assert plan_pass(rig.devices["mirrors"]).duration_s < longest_s


def test_a_lidar_with_no_pipeline_is_refused():
    with pytest.raises(RigError, match="no LiDAR pipeline"):
        LidarAid(load_rig("sim-lidar", {"pipelines": {}}))


@pytest.mark.parametrize(
    ("value", "unit", "text"),
    [
        (999_960, "Hz", "1.000 MHz"),
        (-0.01451, "V", "-14.51 mV"),
        (0, "V", "0.000 V"),
        (math.nan, "V", "nan V"),
        (0.0512, "share", "5.12 %"),
        (1, "share", "100.0 %"),
        (0.03141, "", "0.0314"),
    ],
)
def test_a_figure_keeps_its_width(value, unit, text):
    assert Gauge(value, unit).text == text


def test_block_art_fits_and_loses_no_peak():
    digits = large("8.000", 60, 12)
    assert (len(digits), {len(row) for row in digits}) == (10, {51})
    assert bars(np.arange(1000) == 777, 10, 2) == ["       █  ", "▄▄▄▄▄▄▄█▄▄"]
    assert shaded(np.kron([[0, 1]], np.ones((40, 40))), 4, 9) == ["  ██"]
