import pytest

from scotopic.config.errors import RigError
from scotopic.config.rig_file import load_rig, rig_path
from scotopic.config.rig_saving import save_settings
from scotopic.config.rig_template import rig_template

RIG = """\
# The tank in room 4.
bench = "single-pixel"
simulated = true
devices = { dmd = { driver = "dlpc900" }, daq = { driver = "usb-6001" } }
pipelines.tv.pipeline = "single-pixel"
pipelines.tv.window_cycles = 3
pipelines.tv.weights = "mine.safetensors"  # trained in May

[sequence]
count = 300  # enough for letters
size = 32
"""
CHANGES = {
    "sequence.count": 200,
    "scene.turbidity_ntu": 40.0,
    "pipelines.tv.window_cycles": None,
    "devices.dmd.reply_timeout_s": 2.0,
}


@pytest.fixture
def source(tmp_path):
    (tmp_path / "mine.safetensors").touch()
    return tmp_path / "rig.toml"


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_saving_keeps_comments_layout_and_later_edits(source, encoding, newline):
    source.write_text(RIG, encoding, newline=newline)
    in_force = load_rig(source, CHANGES).to_document()
    source.write_text(RIG.replace("size = 32", "size = 64"), encoding, newline=newline)
    saved = save_settings(source, in_force, CHANGES)
    assert {key: new for key, (_, new) in saved.items()} == CHANGES
    assert load_rig(source).to_document() == in_force | {"sequence": in_force["sequence"] | {"size": 64}}
    content = source.read_bytes()
    assert content.startswith(f"# The tank in room 4.{newline}".encode(encoding))
    assert f"count = 200  # enough for letters{newline}".encode() in content
    assert b'"mine.safetensors"  # trained in May' in content
    assert save_settings(source, in_force, CHANGES) == {}


def test_a_copy_keeps_its_paths_and_overwrites_nothing(source, tmp_path):
    source.write_text(RIG)
    (tmp_path / "elsewhere").mkdir()
    in_force, copy = load_rig(source, CHANGES).to_document(), tmp_path / "elsewhere" / "rig.toml"
    save_settings(source, in_force, CHANGES, copy)
    assert load_rig(copy).to_document() == in_force
    assert source.read_text() == RIG
    with pytest.raises(RigError, match="exists"):
        save_settings(source, in_force, CHANGES, copy)
    with pytest.raises(RigError, match="name a new file"):
        save_settings(rig_path("sim-lidar"), load_rig("sim-lidar").to_document(), ())


def test_a_new_key_stays_above_a_table_that_is_commented_out(source):
    text, changes = rig_template("lidar"), {"pipelines.depth.window_cycles": 3}
    source.write_text(text, "utf-8")
    save_settings(source, load_rig(source, changes).to_document(), changes)
    above, below = source.read_text("utf-8").split("window_cycles = 3\n")
    assert above + below == text
    assert "# [pipelines." in below
