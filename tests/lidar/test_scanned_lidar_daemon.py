"""One daemon on the rig that `scotopic init` writes. Emission is judged by the emulated laser's own state."""

import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest

from scotopic.client.recording import Recording
from scotopic.config.errors import InputError
from scotopic.config.rig_parser import parse_rig
from scotopic.config.rig_template import rig_template
from scotopic.daemon.calibration import Calibrator
from scotopic.daemon.console.painter import Painter
from scotopic.daemon.console.view import view_for
from scotopic.daemon.processes.background import background_daemon, free_port
from scotopic.pipelines.lidar.calibration.mirror_lag import line_shift_px
from scotopic.simulators import World, make_emulator
from scotopic.simulators.lidar.beam import Beam
from scotopic.testing import wait_until

SHAPE = 40, 48
CHANGES = {
    "mirrors.rows": SHAPE[0],
    "mirrors.columns": SHAPE[1],
    "mirrors.dwell_us": 150.0,
    "laser.max_intensity_percent": 20.0,
    "laser.intensity_percent": 20.0,
    "scene.brightness": 0.3,
    "scene.attenuation_per_m": 0.5,
    "scene.motion_speed": 0.0,
    "scene.mirror_lag_us": 400.0,
    "scene.sync_offset_ps": 700.0,
    "depth.method": "xcorr",
}


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    rig = tmp_path_factory.mktemp("rig") / "scanning.toml"
    rig.write_text(rig_template("lidar", ["scanned"], simulated=True), encoding="utf-8")
    with background_daemon(rig, CHANGES) as daemon:
        yield daemon.client


def share_right(client):
    messages = client.acquire(1)
    truth_m = messages["truth/depth_m"].array
    return np.mean(np.abs(messages["result/depth/depth_m"].array - truth_m)[np.isfinite(truth_m)] < 0.02)


def test_its_calibrations_make_the_map_right_and_are_named_in_results(client):
    calibrator = Calibrator(client)
    assert list(calibrator.procedures) == [
        "dark",
        "mirror-lag",
        "response",
        "zero-range",
        "centre",
        "knn-reference",
    ]
    assert share_right(client) < 0.1
    for name in ("dark", "mirror-lag", "zero-range"):
        calibrator.save(calibrator.measure(name, {"duration_s": 2.0 if name == "zero-range" else 0.5}))
    rig = parse_rig(client.rig())
    assert rig.devices["mirrors"].lag_us == pytest.approx(400, abs=0.3 * CHANGES["mirrors.dwell_us"])
    assert rig.sequence.sync_offset_ps == pytest.approx(700, abs=20)
    assert rig.devices["mirrors"].shape == SHAPE
    assert share_right(client) > 0.9
    assert client.latest()["result/depth/depth_m"].header["calibrations"] == ["zero_range_ps"]


def test_a_picture_with_no_edges_gives_no_lag():
    for seed in range(20):
        with pytest.raises(InputError, match="no edges"):
            line_shift_px(np.random.default_rng(seed).poisson(30.0, SHAPE))


def depths(path):
    with Recording(path) as recording:
        messages = recording.messages("result/depth/depth_m")
        return {(one.header["stop_frame"], one.header["final"]): one.array for one in messages}


def test_an_adaptive_session_with_a_new_dwell_replays_identically(client, scotopic, tmp_path):
    client.set({"depth.method": "pooled-likelihood"})
    with client.subscribe("result/depth/exposure_us") as subscriber:
        client.start(record=True, until="99.9% within 0.1 mm, adaptive")
        steered = next(one for one in subscriber if np.ptp(one.array))
        assert steered.array.min() > 1.9 * CHANGES["mirrors.dwell_us"]
        client.set({"mirrors.dwell_us": 200.0})
        next(one for one in subscriber if one.header["first_frame"])
    client.stop()
    summary = client.wait()
    wait_until(lambda: not client.rig()["sequence"]["revisit"])
    assert client.rig()["pipelines"]["depth"]["window_cycles"] is None
    client.set({"depth.method": "xcorr"})
    assert summary["raw"]["spad"]["lost"] == 0
    first, again = shutil.move(summary["recording"]["files"][0], tmp_path), tmp_path / "again.mcap"
    done = scotopic("replay", first, "--speed=max", "--record", again, "--port", free_port())
    assert done.returncode == 0, done.stderr
    live, replayed = depths(first), depths(again)
    assert {final for _, final in replayed} == {False, True}
    assert all(np.array_equal(depth_m, replayed[key], equal_nan=True) for key, depth_m in live.items())


def test_the_console_keeps_the_finished_map_beside_the_pass_under_way(client):
    with client.subscribe("result/depth/") as subscriber:
        messages = list(subscriber.session(client.start(cycles=2, record=False)))
    client.wait()
    finals = {one.topic: one for one in messages if one.header["final"]}
    previews = {one.topic: one for one in messages if not one.header["final"]}
    latest = SimpleNamespace(messages=previews, finals={})
    view = view_for(
        SimpleNamespace(snapshot=SimpleNamespace(rig=parse_rig(client.rig())), latest=latest), "lidar"
    )
    assert [figure.key for row in view.rows() for figure in row] == ["pass"]
    latest.messages, latest.finals = finals | previews, finals
    assert Painter().paint(view.rows(), {})
    figures = {figure.key: figure for row in view.rows() for figure in row}
    assert np.isnan(figures["pass"].data[-1]).all()
    assert np.isfinite(figures["depth_m"].data[-1]).any()
    assert figures["tagger"].text.startswith("0 lost markers")


def test_the_mirrors_start_before_the_laser_emits(client):
    world = World(Path(client.status()["emulators"]))
    laser, beam, asked_s = make_emulator(world, "laser"), Beam(world), time.perf_counter()

    def mirrors_started_s():
        wait_until(lambda: not laser.is_safe())
        return beam.started_s

    with ThreadPoolExecutor(1) as watcher:
        at_first_light = watcher.submit(mirrors_started_s)
        client.start(record=False)
    client.stop()
    client.wait()
    assert at_first_light.result() > asked_s


@pytest.mark.parametrize("mishap", ["stalled", "marker-cable-out", "guardian mirrors", "acquisition"])
def test_the_laser_locks_when_the_mirrors_stop_or_their_processes_do(client, mishap):
    world = World(Path(client.status()["emulators"]))
    laser, mirrors = make_emulator(world, "laser"), make_emulator(world, "mirrors")
    client.start(record=False)
    wait_until(lambda: client.status()["session"]["raw"].get("spad", {}).get("frames"))
    assert not laser.is_safe()
    assert not mirrors.is_safe()
    processes, started_s = client.status()["processes"], time.monotonic()
    if mishap == "acquisition":
        psutil.Process(processes[mishap]).suspend()
    elif mishap in processes:
        psutil.Process(processes[mishap]).kill()
    else:
        world.inject("mirrors", mishap)
    wait_until(laser.is_safe)
    assert time.monotonic() - started_s < 1.5
    if mishap == "acquisition":
        psutil.Process(processes[mishap]).resume()
    assert client.wait()["outcome"] == "fault"
    world.repair()
    wait_until(mirrors.is_safe)


def test_alignment_scans_a_few_lines_of_the_whole_region(client):
    before = client.rig()
    with client.align() as alignment:
        reading = next(iter(alignment))
        assert reading.interval_s < 0.15
        assert client.rig()["devices"]["mirrors"]["rows"] < SHAPE[0]
    assert reading.gauges["Count rate"].value > 0
    assert 1.4 < reading.curve.x[reading.curve.y.argmax()] < 2.5
    assert client.rig() == before
