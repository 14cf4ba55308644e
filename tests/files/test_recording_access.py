"""What is read from the disk, and what is made to stay on it."""

import errno
import os
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from mcap.reader import make_reader

from scotopic.client.recording import Recording, RecordingError
from scotopic.client.recording_part import Part
from scotopic.client.stream import block_message
from scotopic.client.wire import Message, encode
from scotopic.config.frames import Output, RawBlock
from scotopic.daemon.exports.from_recording import Selection, export_recording
from scotopic.daemon.recording import RecordingWriter
from scotopic.daemon.storage.calibrations import CalibrationStore
from scotopic.pipelines.files import read_array

CYCLES = 40
NOISE = np.random.default_rng(0).integers(0, 1 << 16, (100, 32, 32), np.uint16)


@pytest.fixture(scope="module")
def bulky(tmp_path_factory):
    path = tmp_path_factory.mktemp("bulky") / "a.mcap"
    writer = RecordingWriter(path, file_limit_bytes=1e9, reserve_bytes=0)
    writer.write(encode(Message("session/start", {"rig": {}})))
    for cycle in range(CYCLES):
        header = {"seq": cycle, "cycle": cycle}
        for message in (
            block_message(RawBlock("spad", "frames", NOISE, 100 * cycle, 0.0, "", cycle, True), {}),
            Message("result/a/image", header, np.full((8, 8), cycle + 1.0)),
            Message("result/a/cube", header, np.zeros((32, 32, 64))),
        ):
            writer.write(encode(message))
    writer.close()
    return path


@pytest.fixture
def unpacked(monkeypatch):
    """The topic of each message in the chunks that were read."""
    topics, unpack = [], Part.unpack

    def noting(part, chunk):
        topics.extend(entry.topic for entry in chunk.catalogue.messages)
        return unpack(part, chunk)

    monkeypatch.setattr(Part, "unpack", noting)
    return topics


def test_the_last_picture_is_found_from_the_end(bulky, unpacked, tmp_path, monkeypatch):
    offsets, chunk_at = [], Part.chunk_at
    monkeypatch.setattr(Part, "chunk_at", lambda *given: offsets.append(given[1]) or chunk_at(*given))
    export_recording(Recording(bulky), tmp_path / "a.png", Selection())
    assert unpacked.count("result/a/image") == 1
    assert "raw/spad/frames" not in unpacked
    assert len(set(offsets)) < 10


def test_a_small_topic_is_read_once_and_without_the_large_ones(bulky, unpacked, tmp_path):
    export_recording(Recording(bulky), tmp_path / "a.npz", Selection(["result/a/image"], cycles=(10, 20)))
    assert read_array(tmp_path / "a.npz", "result/a/image")[:, 0, 0].tolist() == list(range(11, 21))
    assert unpacked.count("result/a/image") <= 11
    assert "raw/spad/frames" not in unpacked


def test_only_what_shrinks_is_compressed_and_other_readers_agree(bulky):
    with bulky.open("rb") as file:
        reader = make_reader(file, validate_crcs=True)
        summary = reader.get_summary()
        frames = [message.data for _, _, message in reader.iter_messages(["raw/spad/frames"])]
    plain = [index for index in summary.chunk_indexes if not index.compression]
    assert len(plain) == len(frames) == CYCLES
    assert all(data.endswith(NOISE.tobytes()) for data in frames)
    assert bulky.stat().st_size < 1.1 * CYCLES * NOISE.nbytes
    assert all(message.array.flags.aligned for message in Recording(bulky).messages())


@pytest.mark.parametrize("name", ["a.npz", "a.h5", "a.tiff"])
def test_damage_to_plain_frames_is_found(bulky, tmp_path, name):
    content = bytearray(bulky.read_bytes())
    content[content.rindex(NOISE[50].tobytes())] ^= 1
    (tmp_path / "a.mcap").write_bytes(content)
    recording = Recording(tmp_path / "a.mcap")
    export_recording(recording, tmp_path / name, Selection(["raw/"], cycles=(CYCLES - 2, CYCLES)))
    assert "failed its checksum" in recording.damage[0]
    variable = {"a.npz": "raw/spad/frames", "a.h5": "raw_spad_frames"}.get(name)
    np.testing.assert_array_equal(read_array(tmp_path / name, variable), NOISE)


@pytest.mark.parametrize(("shift", "report"), [(20, "could not be found"), (210, "failed its checksum")])
def test_a_damaged_last_result_is_reported_and_the_one_before_is_taken(bulky, tmp_path, shift, report):
    content = bytearray(bulky.read_bytes())
    content[content.rindex(b'[["result/a/image"') + shift] ^= 1
    (tmp_path / "a.mcap").write_bytes(content)
    recording = Recording(tmp_path / "a.mcap")
    assert recording.last(lambda entry: entry.topic == "result/a/image").header["cycle"] == CYCLES - 2
    assert report in recording.damage[0]


@pytest.fixture
def synced(monkeypatch):
    """For each file that was synced, by its inode, its size at the last time."""
    sizes = {}
    monkeypatch.setattr(
        os, "fsync", lambda file: sizes.update({os.fstat(file).st_ino: os.fstat(file).st_size})
    )
    return sizes


def test_every_file_of_a_recording_is_synced_whole(session, synced, tmp_path):
    paths = session.write(tmp_path / "a.mcap", file_limit_bytes=3000).status()["files"]
    assert len(paths) > 1
    assert all(synced[stat.st_ino] == stat.st_size for stat in (Path(path).stat() for path in paths))


@pytest.mark.skipif(sys.platform == "win32", reason="an open file cannot be moved there")
def test_a_file_that_is_moved_while_it_is_recorded_is_synced(session, synced, tmp_path):
    writer = session.write(tmp_path / "a.mcap", close=False)
    moved = (tmp_path / "a.mcap").rename(tmp_path / "b.mcap")
    with pytest.raises(RecordingError, match="was moved"):
        writer.close()
    assert synced[moved.stat().st_ino] == moved.stat().st_size


def test_a_file_system_that_cannot_sync_still_takes_recordings(session, tmp_path, monkeypatch):
    def refuse(_):
        raise OSError(errno.EINVAL, "Invalid argument")

    monkeypatch.setattr(os, "fsync", refuse)
    session.write(tmp_path / "a.mcap")
    assert not Recording(tmp_path / "a.mcap").cut_short


def test_macos_is_asked_to_empty_the_cache_of_the_drive(session, tmp_path, monkeypatch):
    calls = []
    fcntl = SimpleNamespace(F_FULLFSYNC=51, fcntl=lambda _, command: calls.append(command))
    monkeypatch.setitem(sys.modules, "fcntl", fcntl)
    monkeypatch.setattr("scotopic.config.durable.sys", SimpleNamespace(platform="darwin"))
    session.write(tmp_path / "a.mcap")
    assert fcntl.F_FULLFSYNC in calls


def test_a_failed_sync_is_a_failed_recording(session, tmp_path, monkeypatch):
    def fail(_):
        raise OSError(5, "Input/output error")

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(RecordingError, match="Input/output error"):
        session.write(tmp_path / "a.mcap")


def test_a_calibration_is_synced_whole(synced):
    stat = CalibrationStore("synced", simulated=True).save("dark_v", Output(np.ones(1))).stat()
    assert synced[stat.st_ino] == stat.st_size
