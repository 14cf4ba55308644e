import json
import os
import shutil
from pathlib import Path

import pytest

from scotopic.client import RefusedError
from scotopic.client.recording import Recording
from scotopic.daemon.processes.background import free_port


def sums(path, pipeline="total"):
    with Recording(path) as recording:
        messages = recording.messages(f"result/{pipeline}/sum")
        return [(message.header["stop_frame"], int(message.array[0])) for message in messages]


@pytest.fixture
def recorded(toy):
    """A recording in which a device setting and a pipeline setting change."""
    toy.start(record=True, notes="kept")
    for changes in ({"counter.gain": 3}, {"total.offset": 5}):
        toy.client.set(changes)
        toy.wait_for_results()
    summary = toy.client.stop()
    return Path(summary["recording"]["files"][0]), summary


def test_a_recording_holds_the_whole_session(recorded):
    path, summary = recorded
    with Recording(path) as recording:
        assert not recording.cut_short
        assert (recording.start["notes"], recording.start["devices"]["lamp"]) == ("kept", {"model": "toy"})
        assert len(recording.array("raw/counter/frames")) == summary["raw"]["counter"]["frames"]
        assert recording.end["raw"] == summary["raw"]
        kinds = [message.header["type"] for message in recording.messages("event")]
        assert [kind for kind in kinds if kind != "recording"] == ["start", "setting", "setting", "end"]
        assert "asset/table" in recording.topics


def test_a_replay_gives_the_same_results_or_those_of_other_settings(recorded, scotopic, tmp_path):
    path, summary = recorded
    other = ["--set=pipelines.other.pipeline=total", "--set=pipelines.other.offset=1"]
    again = tmp_path / "again.mcap"
    done = scotopic("replay", path, "--speed=max", "--json", "--record", again, "--port", free_port(), *other)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["raw"]["counter"]["frames"] == summary["raw"]["counter"]["frames"]
    assert set(sums(path)) <= set(sums(again))
    assert len(sums(again, "other")) == summary["cycles"]
    assert sums(again, "other")[0] == (20, sum(range(20)) + 1)


def test_a_replay_keeps_its_pace_and_needs_no_other_file(toy_rig, scotopic, tmp_path):
    offset_file = tmp_path / "offset.txt"
    offset_file.write_text("40")
    first, again = tmp_path / "first.mcap", tmp_path / "again.mcap"
    live = ["run", toy_rig, "--frames=10", f"--set=total.offset_file={offset_file}", "--record", first]
    assert scotopic(*live, "--port", free_port()).returncode == 0
    offset_file.unlink()
    done = scotopic("replay", first, "--speed=0.25", "--json", "--record", again, "--port", free_port())
    assert json.loads(done.stdout)["duration_s"] > 19 * 0.01 / 0.25
    assert sums(again)[0] == sums(first)[0] == (20, sum(range(20)) + 40)
    assert "never overwrites" in scotopic(*live).stderr


def test_a_name_is_never_used_twice(toy):
    toy.client.acquire(1, record="dive 1")
    path = Path(toy.client.wait()["recording"]["files"][0])
    content = path.read_bytes()
    with pytest.raises(RefusedError, match=r"dive 1\.mcap"):
        toy.client.start(record="dive 1")
    assert path.read_bytes() == content
    toy.assert_next_session_works()


def test_raw_frames_can_be_left_out(toy):
    toy.client.set({"recording.keep": "results"})
    end = toy.client.acquire(2, record=True)["event"].header
    with Recording(end["recording"]["files"][0]) as recording:
        assert not any(topic.startswith("raw/") for topic in recording.topics)
        assert len(recording.array("result/total/sum")) == 2
    assert end["raw"]["counter"]["lost"] == 0


def test_a_filling_disk_ends_the_session_with_a_whole_recording(toy_rig, simulated_bench, probe, tmp_path):
    # Other tests write to this disk too, so the margin is wide and a ballast file takes it away.
    reserve_gb = shutil.disk_usage(tmp_path).free / 1e9 - 0.5
    toy = probe(simulated_bench(toy_rig, {"recording.reserve_gb": reserve_gb}))
    toy.start(record=True)
    ballast = tmp_path / "ballast"
    with ballast.open("wb") as file:
        for _ in range(100):
            file.write(bytes(10_000_000))
            os.fsync(file.fileno())  # Under Wine, a backlog on the disk holds up every process.
    summary = toy.client.wait()
    assert "recorder: the disk is nearly full" in summary["faults"][0]
    with Recording(summary["recording"]["files"][0]) as recording:
        assert not recording.cut_short
        assert len(recording.array("raw/counter/frames")) == summary["raw"]["counter"]["frames"]
    ballast.unlink()
