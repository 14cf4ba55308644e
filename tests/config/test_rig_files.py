"""Rig files with mistakes in them, and as editors and other systems save them."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scotopic.config.errors import RigError
from scotopic.config.overrides import parse_assignments
from scotopic.config.rig_file import MAX_RIG_BYTES, load_rig, shipped_rig_names
from scotopic.config.rig_parser import parse_rig

RIG = """\
bench = "lidar"
name = "tank"

[devices.spad]
driver = "pf32"
frame_time_us = 20.5
firmware = 'Données de labo/camera.bit'

[devices.laser]
driver = "visuv"
rate_hz = 20_000_000
max_intensity_percent = 10.0

[devices.delayer]
driver = "mpd-psd"
port = "COM4"
delay_ps = 16_000

[pipelines.depth]
pipeline = "lidar"
"""
FIRMWARE = "'Données de labo/camera.bit'"


@pytest.fixture
def save(tmp_path):
    def write(content, name="rig.toml"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


def refusal(path, changes=None):
    with pytest.raises(RigError) as raised:
        load_rig(path, changes)
    message = str(raised.value)
    assert message.startswith(f"{path}: ")
    assert "\n" not in message
    return message


@pytest.mark.parametrize(
    ("old", "new", "key", "fix"),
    [
        ("delay_ps", "delay_sp", "devices.delayer.delay_sp: unknown key", "did you mean delay_ps?"),
        ("delay_ps", "colour", "devices.delayer.colour: unknown key", "remove it, or use one of"),
        ("[pipelines.", "[pipeline.", "pipeline: unknown key", "did you mean pipelines?"),
        ("delay_ps = 16_000", "simulated = true", "devices.delayer.simulated", "above the first [table]"),
        ("16_000", "60_000", "devices.delayer.delay_ps: 60000", "less than or equal to 50000"),
        ("16_000", "16_001", "devices.delayer.delay_ps: 16001", "multiple of 10"),
        ("20.5", "nan", "devices.spad.frame_time_us", "finite"),
        ("20.5", '"20,5"', "devices.spad.frame_time_us", "decimals with a point"),
        ("20.5", '"20 us"', "devices.spad.frame_time_us", "no quotes or unit"),
        ("20_000_000", "20e6", "devices.laser.rate_hz", "no point or exponent"),
        ('"COM4"', "4", "devices.delayer.port", '"quotes"'),
        ('"mpd-psd"', '"mpd"', "devices.delayer.driver", "choose from"),
        ("max_intensity_percent = 10.0", "", "devices.laser.max_intensity_percent: is missing", "add it"),
        ("devices.delayer", "devices.delay", "devices.delay: this bench has no use", "name it one of"),
        ("pipelines.depth", "pipelines.'my depth'", "pipelines.my depth", "rename it"),
        ("pipelines.depth", "pipelines.laser", "laser: this name is taken", "a name of its own"),
        (FIRMWARE, r'"C:\firmware\new.bit"', "devices.spad.firmware", "'single quotes'"),
        # Each value is allowed by itself.
        ("20_000_000", "80_000_000", "sequence.gate_stop_ns", "lower devices.laser.rate_hz"),
        ("rate_hz = 20_000_000", "intensity_percent = 11", "devices.laser: intensity_percent", "lower it"),
    ],
)
def test_a_refusal_names_file_key_and_fix(save, old, new, key, fix):
    message = refusal(save(RIG.replace(old, new)))
    assert key in message
    assert fix in message


@pytest.mark.parametrize(
    ("old", "new", "line", "fix"),
    [
        ("bench", "Tank in room 2\nbench", 1, "start a title or note with #"),
        ("20.5", "20,5", 6, "decimals with a point"),
        ("20.5", "20.5 us", 6, "leave the unit out"),
        ("20.5", ".5", 6, "put a 0"),
        ("20.5", "", 6, "give a value"),
        ("20.5", "\u00a020.5", 6, "invisible character"),
        ("16_000", "16,000", 17, "thousands as 20_000"),
        ("16_000", "\u221210", 17, "minus sign"),
        (FIRMWARE, r'"C:\Users\lab\camera.bit"', 7, "'single quotes'"),
        ('"COM4"', "COM4", 16, "put text in quotes"),
        ('"COM4"', "\u201cCOM4\u201d", 16, "straight quotes"),
        ('name = "tank"', "simulated = True", 2, "lower case"),
        ("[pipelines.depth]", "[devices.laser]", 19, "only once"),
    ],
)
def test_a_syntax_error_names_line_and_fix(save, old, new, line, fix):
    message = refusal(save(RIG.replace(old, new)))
    assert f"line {line}," in message
    assert fix in message


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "bench: is missing"),
        (RIG.encode("utf-16"), "save it as UTF-8"),
        (RIG.encode("cp1252"), "save it as UTF-8"),
        (RIG[:-3], "quotes and brackets"),
        (b"#" * (MAX_RIG_BYTES + 1), "the limit for a rig file"),
        ("a = " + "[" * 10_000, "nested too deeply"),
        ("a = " + "9" * 10_000, "not valid TOML"),
    ],
    ids=["empty", "utf-16", "cp1252", "cut short", "too large", "too deep", "endless number"],
)
def test_an_unreadable_file_gets_its_cause(save, content, cause):
    assert cause in refusal(save(content))


@pytest.mark.parametrize(
    ("content", "name"),
    [
        ("\ufeff" + RIG.replace("\n", "\r\n"), "rig.toml"),
        ("# Tank in room 2\n\n" + RIG.replace("\n", "  \n\n\t"), "rig.toml"),
        (RIG.rstrip(), "RIG.TOML"),
        (RIG.replace("labo/", "labo\\"), "cuve à eau 2.toml"),
        (RIG.replace("10.0", "10"), "rig.toml.txt"),
    ],
    ids=["bom and crlf", "title and blank lines", "upper case", "windows path", "whole number"],
)
def test_other_ways_of_saving_give_the_same_rig(save, content, name):
    assert load_rig(save(content, name)) == load_rig(save(RIG, "clean.toml"))


def test_paths_start_at_the_file_which_also_names_the_rig(save):
    path = save(RIG.replace('name = "tank"', ""), "水槽 é/cuve à eau.toml")
    rig = load_rig(path)
    assert rig.name == "cuve à eau"
    assert rig.devices["spad"].firmware == path.parent / "Données de labo" / "camera.bit"


def test_an_absent_file_lists_the_shipped_names(tmp_path):
    assert "sim-lidar" in refusal(tmp_path / "absent.toml")
    assert "no such rig file" in refusal(tmp_path)


@pytest.mark.parametrize("name", shipped_rig_names())
def test_a_resolved_rig_reads_back_equal(name):
    rig = load_rig(name)
    assert parse_rig(rig.to_document()) == rig


def test_a_number_may_start_with_its_point():
    changes = parse_assignments(["a=.5", "b=-.5,.25", "c=[.5, 1]", "d=.5x"])
    assert changes == {"a": 0.5, "b": [-0.5, 0.25], "c": [0.5, 1], "d": ".5x"}


def test_assignments_take_short_keys_lists_and_words(save):
    assignments = ["delayer.delay_ps = 100", "spad.mode=counting", "depth.gate_bins=3,40", "simulated=True"]
    rig = load_rig(save(RIG), parse_assignments(assignments))
    assert (rig.devices["delayer"].delay_ps, rig.devices["spad"].mode) == (100, "counting")
    assert (rig.pipelines["depth"].gate_bins, rig.simulated) == ((3, 40), True)


@pytest.mark.parametrize(
    ("assignment", "fix"),
    [
        ("lazer.rate_hz=1", "did you mean laser?"),
        ("spad.frame_time_us=20,5", "decimals with a point"),
        ("spad.frame_time_us=20,05", "decimals with a point"),
        ("spad.frame_time_us.x=1", "end the key there"),
    ],
)
def test_a_bad_assignment_gets_a_fix(save, assignment, fix):
    assert fix in refusal(save(RIG), parse_assignments([assignment]))


def test_an_assignment_needs_a_value():
    with pytest.raises(RigError, match="KEY=VALUE"):
        parse_assignments(["delayer.delay_ps"])


@given(place=st.sampled_from([match.span() for match in re.finditer(r"\w+", RIG)]), typed=st.text(max_size=8))
def test_any_mistyped_word_gives_a_rig_or_one_line(tmp_path_factory, place, typed):
    path = tmp_path_factory.getbasetemp() / "mistyped.toml"
    path.write_bytes((RIG[: place[0]] + typed + RIG[place[1] :]).encode())
    try:
        outcome = load_rig(path).bench
    except RigError as error:
        outcome = str(error)
    assert outcome == "lidar" or (outcome.startswith(f"{path}: ") and "\n" not in outcome)


@pytest.mark.parametrize(
    ("rig", "pipeline"),
    [("sim-lidar", "integral"), ("sim-integral", "single-pixel"), ("sim-single-pixel", "lidar")],
)
def test_a_pipeline_of_another_bench_is_refused(rig, pipeline):
    with pytest.raises(RigError, match=f'pipelines.other.pipeline: "{pipeline}" needs bench = "{pipeline}"'):
        load_rig(rig, {"pipelines.other.pipeline": pipeline})
