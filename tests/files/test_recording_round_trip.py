import json
import shutil
import subprocess
import sys
import time
from itertools import groupby
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mcap.reader import make_reader

from scotopic.client.recording import Recording, RecordingError
from scotopic.client.wire import Message, encode
from scotopic.daemon.recording import RecordingWriter

pytestmark = pytest.mark.usefixtures("small_chunks")


def encoded(messages):
    return [
        (message.topic, json.loads(encode(message)[1]), bytes(encode(message)[2])) for message in messages
    ]


@pytest.fixture(scope="module")
def rolled(session, small_chunks, tmp_path_factory):
    folder = tmp_path_factory.mktemp("rolled")
    (folder / "weights.bin").write_bytes(b"weights")
    session.write(folder / "run é.mcap", file_limit_bytes=3000, files=[("a.weights", folder / "weights.bin")])
    return folder / "run é.mcap"


def test_every_message_comes_back_once_and_in_order(session, rolled):
    with Recording(rolled) as recording:
        assert len(recording.paths) >= 3
        assert encoded(recording.messages()) == encoded(session.messages)
        assert recording.start["rig"] == {"name": "first"}
        assert recording.end["outcome"] == "completed"
        assert recording.files() == {"a.weights": b"weights"}
        assert set(recording.topics) == {message.topic for message in session.messages}
        assert [message.header["seq"] for message in recording.messages("result/knn/d")] == list(range(6))
        assert all(message.array.flags.aligned for message in recording.messages())
        assert not recording.cut_short
        assert recording.verify() == []


def test_a_later_file_stands_alone_and_starts_with_a_cycle(rolled, tmp_path):
    recording = Recording(shutil.copy(Recording(rolled).paths[-1], tmp_path / "alone.mcap"))
    topics = [message.topic for message in recording.messages()]
    assert topics[:4] == ["session/start", "asset/patterns", "session/change", "raw/spad/frames"]
    assert next(recording.messages("raw/")).header["first_frame"] % 10 == 0
    assert recording.files() == {"a.weights": b"weights"}


@pytest.mark.parametrize("missing", [1, -1])
def test_a_missing_file_is_reported_and_the_rest_is_read(rolled, tmp_path, missing):
    paths = [shutil.copy(path, tmp_path) for path in Recording(rolled).paths]
    gone = tmp_path / paths[missing]
    gone.unlink()
    recording = Recording(paths[0])
    assert recording.verify() == [f"{gone.name}: missing from the recording"]
    assert recording.cut_short == (missing == -1)
    assert 0 < len(recording.array("raw/spad/frames")) < 55
    assert len(list(recording.messages("session/change"))) == 1


def test_the_mcap_package_reads_the_same_messages(session, tmp_path):
    session.write(tmp_path / "a.mcap")
    with (tmp_path / "a.mcap").open("rb") as file:
        records = list(make_reader(file, validate_crcs=True).iter_messages())
    read = []
    for _, (first, *_) in groupby(records, lambda record: record[2].sequence):
        stop = 4 + int.from_bytes(first[2].data[:4], "little")
        read.append((first[1].topic, json.loads(first[2].data[4:stop]), first[2].data[stop:]))
    assert read == encoded(session.messages)


def test_the_example_in_the_manual_runs(session, tmp_path, monkeypatch, capsys):
    page = (Path(__file__).parents[2] / "docs/recordings.md").read_text("utf-8")
    session.write(tmp_path / "night.mcap")
    monkeypatch.chdir(tmp_path)
    exec(page.split("```python")[1].split("```")[0], {})
    assert "(55, 4, 6) [range(0, 25), range(30, 60)]" in capsys.readouterr().out


def test_arrays_show_gaps(session, rolled):
    recording = Recording(rolled)
    frames = recording.array("raw/spad/frames")
    assert (frames.shape, frames.dtype, frames.unit) == ((55, 4, 6), np.uint16, "code")
    assert frames.runs == [range(25), range(30, 60)]
    np.testing.assert_array_equal(frames.indices, session.indices)
    np.testing.assert_array_equal(list(frames), session.frames)
    np.testing.assert_array_equal(recording.array("result/knn/depth_m"), session.depths)
    assert recording.array("asset/patterns").shape == (1, 3, 4)
    with pytest.raises(IndexError):
        frames[55]
    with pytest.raises(RecordingError, match=r"it holds .*raw/spad/frames"):
        recording.array("raw/spad")


@given(st.slices(55) | st.integers(-55, 54), st.sampled_from([(), (1,), (slice(1, 3), 2), (..., 0)]))
def test_arrays_index_like_numpy(session, rolled, first, others):
    frames = Recording(rolled).array("raw/spad/frames")
    np.testing.assert_array_equal(frames[(first, *others)], session.frames[(first, *others)], strict=True)


def test_a_topic_that_changes_shape_gives_one_array_for_each_without_previews(tmp_path):
    writer = RecordingWriter(tmp_path / "a.mcap", file_limit_bytes=1e9, reserve_bytes=0)
    for seq, (size, final) in enumerate([(2, False), (2, True), (3, True), (2, True)]):
        writer.write(encode(Message("result/a/image", {"seq": seq, "final": final}, np.full(size, seq))))
    writer.close()
    recording = Recording(tmp_path / "a.mcap")
    assert [array[:].tolist() for array in recording.arrays("result/a/image")] == [
        [[1, 1], [3, 3]],
        [[2, 2, 2]],
    ]
    with pytest.raises(RecordingError, match="changes during the session"):
        recording.array("result/a/image")


@pytest.mark.parametrize("taken", ["a.mcap", "a.part002.mcap"])
def test_nothing_is_overwritten(session, tmp_path, taken):
    (tmp_path / taken).write_text("precious")
    with pytest.raises(RecordingError, match="choose another name"):
        session.write(tmp_path / "a.mcap")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["precious"]


def test_a_file_that_appears_in_the_way_of_a_roll_over_is_kept(session, tmp_path):
    writer = RecordingWriter(tmp_path / "a.mcap", file_limit_bytes=5000, reserve_bytes=0)
    (tmp_path / "a.part002.mcap").write_text("precious")
    with pytest.raises(RecordingError, match="never overwrites"):
        list(map(writer.write, map(encode, session.messages)))
    writer.close()
    assert (tmp_path / "a.part002.mcap").read_text() == "precious"
    assert len(Recording(tmp_path / "a.mcap").array("raw/spad/frames")) > 0


def test_free_space_is_checked_first_and_watched(session, tmp_path, monkeypatch):
    disk, clock = SimpleNamespace(free=1000), SimpleNamespace(now_s=0.0)
    monkeypatch.setattr("shutil.disk_usage", lambda _: disk)
    monkeypatch.setattr(
        "scotopic.daemon.recording.disk_space.time", SimpleNamespace(monotonic=lambda: clock.now_s)
    )
    with pytest.raises(RecordingError, match="kept in reserve"):
        RecordingWriter(tmp_path / "a.mcap", file_limit_bytes=1e9, reserve_bytes=1000)
    disk.free = 1_001_000
    writer = RecordingWriter(tmp_path / "a.mcap", file_limit_bytes=1e9, reserve_bytes=1000)
    assert writer.status()["seconds_left"] is None
    for message in session.messages:
        clock.now_s += 1
        writer.write(encode(message))
    status = json.loads(json.dumps(writer.status()))
    assert status["seconds_left"] == pytest.approx(1e6 * clock.now_s / status["written_bytes"], rel=0.3)
    assert not status["disk_low"]
    disk.free = 1000
    assert writer.status()["disk_low"]
    writer.close()
    assert writer.status()["written_bytes"] == (tmp_path / "a.mcap").stat().st_size


def test_a_tick_hands_waiting_messages_to_the_file(tmp_path):
    writer = RecordingWriter(tmp_path / "a.mcap", file_limit_bytes=1e9, reserve_bytes=0)
    writer.write(encode(Message("event", {"type": "warning"})))
    time.sleep(0.4)
    writer.tick()
    recording = Recording(tmp_path / "a.mcap")
    assert recording.cut_short
    assert [message.header["type"] for message in recording.messages()] == ["warning"]
    writer.close()


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
def test_a_failed_write_says_so_and_leaves_a_readable_file(tmp_path):
    script = """
import resource, sys, numpy as np
from scotopic.client.wire import Message, encode
from scotopic.config.errors import ScotopicError
from scotopic.daemon.recording import RecordingWriter
writer = RecordingWriter(sys.argv[1], file_limit_bytes=1e9, reserve_bytes=0)
resource.setrlimit(resource.RLIMIT_FSIZE, (3_000_000, 3_000_000))
try:
    for seq in range(9):
        writer.write(encode(Message("result/a/b", {"seq": seq}, np.random.random(140_000))))
except ScotopicError as error:
    print(error)
writer.close()
"""
    printed = subprocess.check_output([sys.executable, "-c", script, tmp_path / "a.mcap"], text=True)
    assert "writing the recording failed (File too large)" in printed
    recording = Recording(tmp_path / "a.mcap")
    assert (len(recording.array("result/a/b")), recording.cut_short, recording.verify()) == (2, True, [])
