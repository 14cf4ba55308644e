"""What the rest of the machine does to a session: its file is taken away, or its clock is set."""

import shutil
import sys
from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest

from scotopic.client.recording import Recording, RecordingError
from scotopic.client.wire import Message
from scotopic.config.data_folder import data_folder
from scotopic.config.rig_file import load_rig
from scotopic.daemon.exports.from_recording import Selection, export_recording
from scotopic.daemon.hosts.replay_source import ReplaySource
from scotopic.daemon.processes.background import background_daemon

pytestmark = pytest.mark.usefixtures("small_chunks")
takes_open_files = pytest.mark.skipif(sys.platform == "win32", reason="an open file is locked there")


def replace_file(path):
    path.unlink()
    path.write_text("another")


@takes_open_files
@pytest.mark.parametrize(
    "mishap", [lambda path: path.unlink(), lambda path: shutil.rmtree(path.parent), replace_file]
)
def test_a_deleted_recording_is_a_failure_and_is_saved_again(session, tmp_path, mishap):
    writer = session.write(path := tmp_path / "folder" / "a.mcap", close=False)
    assert writer.is_in_place()
    mishap(path)
    assert not writer.is_in_place()
    with pytest.raises(RecordingError, match="was deleted during its session") as failure:
        writer.close()
    saved = Recording(str(failure.value).rpartition("saved again as ")[2])
    np.testing.assert_array_equal(saved.array("raw/spad/frames"), session.frames)
    assert mishap is not replace_file or path.read_text() == "another"


@pytest.mark.parametrize("content", [b"", bytes(100_000)], ids=["emptied", "longer"])
def test_a_recording_that_is_written_over_is_a_failure(session, tmp_path, content):
    writer = session.write(tmp_path / "a.mcap", close=False)
    (tmp_path / "a.mcap").write_bytes(content)
    with pytest.raises(RecordingError, match="written over"):
        writer.close()


@takes_open_files
def test_an_earlier_file_that_has_gone_fails_the_session_only_at_its_end(session, tmp_path):
    writer = session.write(tmp_path / "a.mcap", file_limit_bytes=3000, close=False)
    (tmp_path / "a.part002.mcap").unlink()
    assert writer.is_in_place()
    with pytest.raises(RecordingError, match=r"part002\.mcap: was deleted"):
        writer.close()


@takes_open_files
def test_a_session_whose_recording_is_deleted_ends_with_a_fault_and_keeps_its_frames():
    changes = {"pipelines": {}}
    with background_daemon("sim-single-pixel", changes) as daemon:
        daemon.client.start(record="deleted.mcap")
        (path := data_folder("recordings") / "deleted.mcap").unlink()
        summary = daemon.client.wait(30)
    assert summary["outcome"] == "fault"
    assert "saved again" in summary["faults"][-1]
    recording = Recording(path)
    assert (recording.outcome, recording.verify()) == ("fault", [])


def stepped(session, path, steps_s, end):
    """Blocks are a second apart, but for `steps_s` before the blocks of those numbers."""

    def moved(message):
        if (time_s := message.header.get("time_s")) is None:
            return message
        time_s += sum(step_s for block, step_s in steps_s.items() if time_s >= 100 + block)
        return replace(message, header={**message.header, "time_s": time_s})

    messages = [moved(each) for each in session.messages[:-1] if each.topic != "session/change"]
    ending = [Message("event", {"type": "end", **end})] if end else []
    type(session).write(SimpleNamespace(messages=messages + ending), path)
    return path


def replay_duration_s(path, monkeypatch):
    monkeypatch.setattr("scotopic.daemon.hosts.replay_source.time", SimpleNamespace(monotonic=lambda: 0.0))
    source = ReplaySource(Mock(), load_rig("sim-lidar"), path, 1.0, ())
    source.wait = Mock()
    source.open()
    assert len(list(source.blocks())) == 12
    return source.wait.call_args.args[0]


@pytest.mark.parametrize("end", [{"duration_s": 11.5}, None], ids=["whole", "cut"])
@pytest.mark.parametrize("steps_s", [{3: 3600}, {4: -3600}, {2: 60, 7: 20}, {3: 3600, 6: -3600}], ids=str)
def test_a_step_of_the_clock_moves_neither_a_replay_nor_a_range(session, tmp_path, monkeypatch, steps_s, end):
    path = stepped(session, tmp_path / "a.mcap", steps_s, end)
    assert replay_duration_s(path, monkeypatch) == pytest.approx(11)
    export_recording(Recording(path), tmp_path / "a.npz", Selection(seconds=(2, 8)))
    with np.load(tmp_path / "a.npz") as arrays:
        np.testing.assert_array_equal(arrays["raw/spad/frames"], session.frames[10:35])
        np.testing.assert_array_equal(arrays["result/knn/depth_m"], session.depths[1:4])


@pytest.mark.parametrize("step_s", [0, 20, 3600])
def test_a_true_pause_is_kept(session, tmp_path, monkeypatch, step_s):
    path = stepped(session, tmp_path / "a.mcap", {3: 60, 8: step_s}, {"duration_s": 71.5})
    assert replay_duration_s(path, monkeypatch) == pytest.approx(71)
