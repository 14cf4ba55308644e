import json
import time

import pytest

from scotopic.client.library import Library
from scotopic.client.recording import Recording
from scotopic.client.wire import Message, encode
from scotopic.config.errors import ScotopicError
from scotopic.config.rig_file import load_rig
from scotopic.daemon.recording import RecordingWriter

SESSIONS = {
    "clear": ("2026-03-01", "sim-lidar", {"delayer.delay_ps": 12_000}, "Clear tank"),
    "milk": ("2026-03-14", "sim-lidar", {"delayer.delay_ps": 13_000}, "milk in the TANK\x1b[2J"),
    "letters": ("2026-04-02", "sim-single-pixel", {"scene.turbidity_ntu": 40}, "letters, a=b"),
}


def record(path, day, rig, changes, notes):
    time_s = time.mktime(time.strptime(f"{day} 23:30", "%Y-%m-%d %H:%M"))
    start = {"rig": load_rig(rig, changes).to_document(), "notes": notes, "time_s": time_s}
    writer = RecordingWriter(path, file_limit_bytes=1e9, reserve_bytes=0)
    writer.write(encode(Message("session/start", start)))
    writer.write(encode(Message("event", {"type": "end", "outcome": "completed", "duration_s": 2.0})))
    writer.close()


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("SCOTOPIC_HOME", str(tmp_path))
    folder = Library().folder
    for name, session in SESSIONS.items():
        record(folder / f"{name}.mcap", *session)
    return folder


def names(*terms):
    return [listing.name.removesuffix(".mcap") for listing in Library().find(*terms)]


def test_terms_find_by_note_date_rig_and_setting(folder):
    assert names() == ["letters", "milk", "clear"]
    assert names("Tank") == names("date=2026-03") == names("rig=SIM-LIDAR") == ["milk", "clear"]
    assert names("tank", "date=2026-3-2:2026-03-14") == names("delayer.delay_ps=13e3") == ["milk"]
    assert names("delay_ps=:12000") == names("date=:2026-03-01") == ["clear"]
    assert names("turbidity_ntu=20:60") == names("method=cs-srcnn", "rig=none") + names("notes=a=b")
    assert names("delay_ps=12000,13000") == names("rig=sim-lidar, other") == ["milk", "clear"]
    assert names("date=today") == names("outcome=fault") == []
    for term, cause in {"dealy_ps=1": "did you mean delay_ps", "date=14/3/2026": "is not a date"}.items():
        with pytest.raises(ScotopicError, match=cause):
            names(term)


def test_the_index_follows_the_folder_and_can_be_lost(folder):
    assert len(names()) == 3
    (folder / "clear.mcap").unlink()
    (folder / "junk.mcap").write_text("no recording")
    record(folder / "new.mcap", "2026-05-01", "sim-lidar", {}, "")
    assert names() == ["junk", "new", "letters", "milk"]
    assert "not a Scotopic recording" in Library().find("junk")[0].problem
    for index in (folder.parent / "library").iterdir():
        index.write_text("[[1")
    assert names("milk") == ["milk"]


def test_commands_edit_notes_without_touching_the_data_and_compare(folder, scotopic):
    content = (folder / "clear.mcap").read_bytes()
    assert names("größer") == []
    assert scotopic("notes", "clear", "Größer als gedacht").returncode == 0
    assert names("GRÖßER") == ["clear"]
    assert (folder / "clear.mcap").read_bytes() == content
    assert Recording(folder / "clear.mcap").start["notes"] == "Clear tank"
    listed = scotopic("recordings", "tank").stdout
    assert "milk.mcap" in listed
    assert "clear.mcap" not in listed
    assert "\x1b" not in listed
    differences = json.loads(scotopic("compare", "clear", folder / "milk.mcap", "--json").stdout)
    assert differences == {"devices.delayer.delay_ps": [12_000, 13_000]}
    assert "13000" in scotopic("inspect", "milk").stdout
