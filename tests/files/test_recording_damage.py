import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mcap.reader import make_reader
from mcap.writer import Writer

from scotopic.client.recording import Recording, RecordingError
from scotopic.client.wire import encode


@pytest.fixture(scope="module")
def intact(session, small_chunks, tmp_path_factory):
    path = tmp_path_factory.mktemp("intact") / "a.mcap"
    session.write(path)
    return path


@pytest.fixture(scope="module")
def chunks(intact):
    """Start, stop and message numbers of each chunk, as the mcap package sees them."""
    with intact.open("rb") as file:
        reader = make_reader(file)
        messages = [message for _, _, message in reader.iter_messages()]
        return [
            (
                index.chunk_start_offset,
                index.chunk_start_offset + index.chunk_length,
                {
                    message.sequence - 1
                    for message in messages
                    if index.message_start_time <= message.log_time <= index.message_end_time
                },
            )
            for index in reader.get_summary().chunk_indexes
        ]


def opened(intact, content):
    path = intact.with_name("changed.mcap")
    path.write_bytes(content)
    return Recording(path)


def numbers_read(session, recording):
    """Fails on any message that was not written."""
    written = [identity(message) for message in session.messages]
    return [written.index(identity(message)) for message in recording.messages()]


def identity(message):
    return message.topic, message.header.get("seq"), bytes(encode(message)[2])


@settings(max_examples=150)
@given(st.data())
def test_everything_complete_is_read_after_a_cut_at_any_byte(session, intact, chunks, data):
    content = intact.read_bytes()
    edges = [edge + step for chunk in chunks for edge in chunk[:2] for step in (-1, 0, 1)]
    length = data.draw(st.integers(1, len(content) - 1) | st.sampled_from(edges))
    recording = opened(intact, content[:length])
    complete = set().union(*(numbers for _, stop, numbers in chunks if stop <= length))
    assert numbers_read(session, recording) == sorted(complete)
    assert set(recording.topics) == {session.messages[number].topic for number in complete}
    assert recording.cut_short
    assert recording.damage == []


@settings(max_examples=200)
@given(st.data(), st.binary(min_size=1, max_size=8))
def test_damage_costs_one_chunk_at_most_and_is_reported(session, intact, chunks, data, noise):
    content = bytearray(intact.read_bytes())
    length_fields = [start + step for start, _, _ in chunks for step in (1, 2, 25, 27, 44, 46)]
    position = data.draw(st.integers(0, len(content) - 9) | st.sampled_from(length_fields))
    content[position : position + len(noise)] = noise
    recording = opened(intact, content)
    read = numbers_read(session, recording)
    lost = set(range(len(session.messages))) - set(read)
    assert read == sorted(set(read))
    assert any(lost <= numbers for _, _, numbers in chunks)
    assert recording.damage or not lost
    assert recording.start["session"] == "s"
    frames = recording.array("raw/spad/frames")
    np.testing.assert_array_equal(frames[:], session.frames[np.isin(session.indices, frames.indices)])


@pytest.mark.parametrize("filler", [b"", b"\0" * 3000])
def test_a_stretch_that_is_gone_or_zeroed_is_reported(session, intact, filler):
    content = intact.read_bytes()
    recording = opened(intact, content[:4000] + filler + content[7000:])
    read = numbers_read(session, recording)
    assert len(session.messages) // 2 < len(read) < len(session.messages)
    assert any("could not be found" in text for text in recording.damage)
    assert not recording.cut_short


def test_an_array_never_makes_up_damaged_frames(intact, chunks):
    content = bytearray(intact.read_bytes())
    content[chunks[3][1] - 20] ^= 1
    recording = opened(intact, content)
    with pytest.raises(RecordingError, match="damaged chunk"):
        recording.array("raw/spad/frames")[:]
    assert "chunk 3" in recording.verify()[0]
    assert len(recording.array("raw/spad/frames")[:]) < 55


def test_a_newer_format_is_refused(session, tmp_path, monkeypatch):
    session.write(tmp_path / "a.mcap")
    monkeypatch.setattr("scotopic.client.recording_part.RECORDING_VERSION", 0)
    with pytest.raises(RecordingError, match=r"version 1.*upgrade Scotopic"):
        Recording(tmp_path / "a.mcap")


def test_other_files_are_refused(intact, tmp_path):
    writer = Writer(str(tmp_path / "robot.mcap"))
    writer.start("ros2")
    writer.finish()
    for content, problem in [
        (b"", "is empty"),
        (b"some text", "not a Scotopic recording"),
        ((tmp_path / "robot.mcap").read_bytes(), "not a Scotopic recording"),
    ]:
        with pytest.raises(RecordingError, match=problem):
            opened(intact, content)
    with pytest.raises(RecordingError, match="no such file"):
        Recording(tmp_path / "absent.mcap")
