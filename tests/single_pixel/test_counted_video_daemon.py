"""A looping, photon-counting bench from `scotopic init`, through a real daemon."""

import shutil
from types import SimpleNamespace

import numpy as np
import pytest

from scotopic.client.recording import Recording
from scotopic.config.errors import InputError
from scotopic.config.rig_parser import parse_rig
from scotopic.config.rig_template import rig_template
from scotopic.daemon.calibration import Calibrator
from scotopic.daemon.console.painter import Painter
from scotopic.daemon.console.view import view_for
from scotopic.daemon.processes.background import background_daemon, free_port
from scotopic.pipelines.single_pixel.calibration.photodiode import Pass, dark_readings
from scotopic.testing import wait_until

CHANGES = {
    "name": "counted-video",
    "sequence.size": 16,
    "sequence.count": 64,
    "sequence.loop": True,
    "scene.link_bytes_per_s": 1e7,
    "scene.mode_change_s": 0.0,
    "pipelines.image.method": "tv",
}


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    rig = tmp_path_factory.mktemp("rig") / "rig.toml"
    rig.write_text(rig_template("single-pixel", ["photon-counter"], simulated=True), encoding="utf-8")
    with background_daemon(rig, CHANGES) as daemon:
        yield daemon.client


def images(path):
    with Recording(path) as recording:
        return {one.header["cycle"]: one.array for one in recording.messages("result/image/image")}


def test_it_is_calibrated_in_counts_and_replays_identically(client, scotopic, tmp_path):
    calibrator = Calibrator(client)
    found = {name: calibrator.measure(name, {"sweeps": 2}) for name in calibrator.procedures}
    assert found["signal-range"].calibrations["signal_range_v"].data[1] == pytest.approx(2.7e6, rel=0.15)
    assert found["settling"].calibrations["settling_us"].data[0] == pytest.approx(5, abs=1.5)
    dark = found["dark"].calibrations["dark_v"]
    assert (dark.data.item(), dark.unit) == (pytest.approx(2000 * 980e-6, rel=0.3), "count")

    client.start(cycles=6, record=True)
    summary = client.wait()
    assert summary["raw"]["daq"]["lost"] == 0
    first, again = shutil.move(summary["recording"]["files"][0], tmp_path), tmp_path / "again.mcap"
    done = scotopic("replay", first, "--speed=max", "--record", again, "--port", free_port())
    assert done.returncode == 0, done.stderr
    live, replayed = images(first), images(again)
    assert 5 in live
    with Recording(first) as recording:
        data, counted = recording.calibrated(), recording.array("raw/daq/readings")[:]
    assert np.array_equal(data["readings"], counted)
    assert data["patterns"].shape == (64, 16, 16)
    assert all(np.array_equal(image, replayed[cycle]) for cycle, image in live.items())


def test_a_few_dark_counts_are_not_taken_for_light():
    rises = np.arange(128) * 110 + 5
    for seed in range(50):
        counts = np.random.default_rng(seed).poisson(0.02, 128 * 110).astype(float)
        assert dark_readings([Pass(counts, rises, 100)], 0).mean() == pytest.approx(0.02, rel=0.3)
    counts[rises[:, None] + np.arange(100)] += np.random.default_rng(0).poisson(0.5, (128, 100))
    with pytest.raises(InputError, match="light still reaches"):
        dark_readings([Pass(counts, rises, 100)], 0)


def test_a_held_pattern_streams_its_level_to_the_console_and_nothing_complains(client):
    client.set({"sequence.hold": "all-on"})
    first_seq = client.status()["next_event_seq"]
    with client.subscribe("raw/daq/level") as subscriber:
        levels = list(subscriber.session(client.start(cycles=5, record=False)))
    summary, rig = client.wait(), parse_rig(client.rig())
    client.set({"sequence.hold": "nothing"})
    assert (summary["outcome"], summary["raw"]["daq"]["lost"]) == ("completed", 0)
    assert {event["type"] for event in client.events(first_seq)} <= {"start", "end", "setting"}
    assert np.median(np.diff([level.header["time_s"] for level in levels])) == pytest.approx(0.1, rel=0.1)

    latest = SimpleNamespace(messages={"raw/daq/level": levels[-1]})
    link = SimpleNamespace(snapshot=SimpleNamespace(rig=rig), latest=latest, status=None)
    rows = view_for(link, rig.bench).rows()
    assert Painter().paint(rows, {})
    assert "count/s" in rows[0][0].text


def test_alignment_meters_a_held_pattern_in_counts_a_second(client):
    def level(alignment):
        return next(iter(alignment)).gauges["Level"]

    with client.align() as alignment:
        lit = level(alignment)
        assert (lit.unit, lit.alarm) == ("Hz", "")
        alignment.turn(alignment.aid.knobs[0], -1)
        wait_until(lambda: level(alignment).value < lit.value / 10)
        assert alignment.turned_settings() == {"sequence.hold": "all-off"}
        assert alignment.best["Level"].value < lit.value / 10
    assert client.rig()["sequence"]["hold"] == "nothing"
