import itertools
import re
import tomllib
from pathlib import Path

import pytest

from scotopic.config.errors import ScotopicError
from scotopic.config.rig_file import load_rig
from scotopic.config.rig_template import instrument_choices, rig_template
from scotopic.daemon.cli.init import init

BENCHES = ["lidar", "single-pixel", "integral"]


@pytest.mark.parametrize("bench", BENCHES)
def test_each_template_is_a_rig_for_real_hardware(bench, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    init(bench)
    rig = load_rig(f"{bench}.toml")
    assert (rig.bench, rig.simulated) == (bench, False)
    assert rig.pipelines
    assert load_rig(f"{bench}.toml", {"simulated": True}).scene


@pytest.mark.parametrize("bench", BENCHES)
def test_every_choice_of_instrument_loads_real_and_simulated(bench, tmp_path):
    for name, simulated in itertools.product(instrument_choices(bench), (False, True)):
        path = tmp_path / f"{name}-{simulated}.toml"
        init(bench, path, [name], simulated)
        rig = load_rig(path)
        assert (rig.bench, rig.simulated) == (bench, simulated)
        assert tomllib.loads(instrument_choices(bench)[name]).get("devices", {}).keys() <= rig.devices.keys()


def test_a_choice_replaces_its_own_table_and_keeps_the_other_comments(capsys):
    text = rig_template("integral", ["zaber"])
    assert tomllib.loads(text)["devices"]["stage"]["driver"] == "zaber"
    assert "grbl" not in text
    assert "# from the stage's data sheet" in text
    assert text.endswith(rig_template("integral").partition("[sequence]")[2])
    init("integral", list_only=True)
    assert re.search(r"(?m)^zaber +Two Zaber axes", capsys.readouterr().out)


@pytest.mark.parametrize(
    ("names", "words"),
    [(["leica"], "choose from .*zaber"), (["zaber", "esp301"], r"both give \[devices.stage")],
)
def test_unknown_or_clashing_instruments_are_refused(names, words):
    with pytest.raises(ScotopicError, match=words):
        rig_template("integral", names)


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
