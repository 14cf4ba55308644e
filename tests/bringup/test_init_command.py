import re
from pathlib import Path

import pytest

from scotopic.config.errors import ScotopicError
from scotopic.config.rig_file import load_rig
from scotopic.config.rig_template import rig_template
from scotopic.daemon.cli.init import init


@pytest.mark.parametrize("bench", ["lidar", "single-pixel", "integral"])
def test_each_template_is_a_rig_for_real_hardware(bench, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    init(bench)
    rig = load_rig(f"{bench}.toml")
    assert (rig.bench, rig.simulated) == (bench, False)
    assert rig.pipelines
    assert load_rig(f"{bench}.toml", {"simulated": True}).scene


@pytest.mark.parametrize("driver", ["zaber", "esp301"])
def test_the_other_stages_load_once_uncommented(driver, tmp_path):
    paragraphs = rig_template("integral").split("\n\n")
    kept = [
        re.sub("(?m)^# ", "", one) if f'"{driver}"' in one else one
        for one in paragraphs
        if '"grbl"' not in one
    ]
    (tmp_path / "rig.toml").write_text("\n\n".join(kept))
    assert load_rig(tmp_path / "rig.toml").devices["stage"].driver == driver


def test_it_never_overwrites(scotopic, tmp_path):
    path = tmp_path / "mine.toml"
    path.write_text("mine")
    done = scotopic("init", "lidar", "-o", path)
    assert (done.returncode, path.read_text()) == (1, "mine")
    assert done.stderr == f"scotopic: {path} exists, and init never overwrites; give another name with -o\n"


def test_a_wrong_bench_or_folder_writes_nothing(tmp_path):
    with pytest.raises(ScotopicError, match=r"no bench 'radar'; choose from .*lidar"):
        init("radar", tmp_path / "rig.toml")
    with pytest.raises(ScotopicError, match="cannot be written"):
        init("lidar", tmp_path / "absent" / "rig.toml")
    assert not list(tmp_path.iterdir())


def test_a_bench_with_no_template_gets_one_from_its_models(add_to_path, tmp_path):
    add_to_path(Path(__file__).parents[1] / "daemon" / "toy")
    path = tmp_path / "toy.toml"
    init("toy", path)
    rig = load_rig(path)
    assert {"counter", "lamp"} <= set(rig.devices)
    assert "total" in rig.pipelines
    text, defaults = re.subn(r"(?m)^# (\w+ = \S)", r"\1", path.read_text())
    path.write_text(text)
    assert defaults >= 5
    assert load_rig(path) == rig
