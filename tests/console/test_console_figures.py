"""What is sent to the browser, the view of an unknown pipeline, and which files a page may name."""

import json

import numpy as np
import pytest

from scotopic.client import Message
from scotopic.client.library import Library
from scotopic.config.errors import InputError
from scotopic.daemon.console.figures import Line, Picture, Plot
from scotopic.daemon.console.outcome import outcome
from scotopic.daemon.console.painter import Painter
from scotopic.daemon.console.recordings import past_session, recording_path
from scotopic.daemon.console.safety import alarm, safety_facts
from scotopic.daemon.console.view import generic_rows
from scotopic.daemon.console.widgets import Fact
from scotopic.daemon.console.wording import label_and_unit


def unpack(message):
    start = 4 + int.from_bytes(message[:4], "little")

    def fetch(field):
        is_array = "dtype" in field
        return (
            np.frombuffer(message, field["dtype"], field["length"], start + field["offset"])
            if is_array
            else field
        )

    return json.loads(message[4:start], object_hook=fetch)["figures"]


def depth(data, **fields):
    return Picture(**{"key": "depth", "title": "", "data": data, "as_map": True} | fields)


def test_a_large_picture_is_sent_at_the_size_of_the_screen():
    photo = np.zeros((1000, 1500, 3), np.float32)
    photo[:500, :, 0] = 1
    sent = unpack(Painter().paint([[depth(photo, as_map=False)]], {"depth": (300, 300)}))["depth"]
    assert sent["shape"] == [200, 300]
    rgba = sent["rgba"].reshape(200, 300, 4)
    assert rgba[0, 0].tolist() == [255, 0, 0, 255]
    assert rgba[-1, -1].tolist() == [0, 0, 0, 255]


def test_only_changed_figures_are_sent():
    painter, stack = Painter(), np.random.default_rng(0).random((3, 8, 8))
    assert len(unpack(painter.paint([[depth(stack[0]), depth(stack[1], key="other")]], {}))) == 2
    assert painter.paint([[depth(stack[0]), depth(stack[1], key="other")]], {}) is None
    assert list(unpack(painter.paint([[depth(stack[0]), depth(stack[2], key="other")]], {}))) == ["other"]


def test_the_scale_holds_through_noise_and_darkness_and_truth_shares_it():
    painter, ramp = Painter(), np.linspace(1, 2, 400).reshape(20, 20)

    def limits(data):
        sent = unpack(painter.paint([[depth(data), depth(ramp * 3, key="truth", scale_of="depth")]], {}))
        assert sent["truth"]["limits"] == sent["depth"]["limits"]
        return sent["depth"]["limits"]

    first = limits(ramp)
    assert limits(ramp + 0.02) == first
    assert limits(np.where(ramp == 1, 9.0, np.nan)) == first
    assert limits(ramp + 1) == pytest.approx([2, 3], abs=0.02)


def test_missing_and_doubtful_depths_are_black_and_leave_the_scale_alone():
    data = np.array([[1, 2], [np.nan, 900]], np.float32)
    picture = depth(data, confidence=np.array([[1, 1], [1, 0.1]]))
    sent = unpack(Painter().paint([[picture]], {}))["depth"]
    assert sent["limits"][1] <= 2
    assert sent["rgba"].reshape(4, 4)[:, :3].any(axis=1).tolist() == [True, True, False, False]
    assert data[1, 1] == 900


def test_a_long_trace_is_thinned_and_keeps_its_spikes():
    trace = np.zeros(1_000_000)
    trace[[123_457, 765_431]] = 5, -3
    plot = Plot(key="trace", title="", line=Line(trace, (0.0, 0.001)), x_label="", y_label="")
    sent = unpack(Painter().paint([[plot]], {"trace": (500, 200)}))["trace"]
    assert len(sent["y"]) <= 1000
    assert (sent["y"].max(), sent["y"].min()) == (5, -3)
    assert sent["x"][sent["y"].argmax()] == pytest.approx(123.457, abs=2)


@pytest.mark.parametrize("fill", [0, 1, np.nan, np.inf])
def test_outputs_of_any_shape_get_a_figure(fill):
    shapes = {"total": (), "spectrum": (50,), "image": (6, 9), "photo": (6, 9, 3), "stack": (2, 4, 6, 9)}
    outputs = {
        name: Message(name, {"unit": "V"}, np.full(shape, fill, np.float32))
        for name, shape in (shapes | {"nothing": (0, 4)}).items()
    }
    sent = unpack(Painter().paint(generic_rows(outputs, {"truth/image": outputs["image"]}), {}))
    kinds = {"total": "Note", "spectrum": "Plot"} | dict.fromkeys(
        ["image", "truth/image", "photo", "stack"], "Picture"
    )
    assert {key: figure["kind"] for key, figure in sent.items()} == kinds


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("delay_ps", ("Delay", "ps")),
        ("speed_mm_per_s", ("Speed", "mm/s")),
        ("attenuation_per_m", ("Attenuation", "/m")),
        ("iso", ("ISO", "")),
        ("gate_bins", ("Gate bins", "")),
    ],
)
def test_units_come_from_names(name, expected):
    assert label_and_unit(name) == expected


@pytest.mark.parametrize("kind", ["laser", "positioner"])
@pytest.mark.parametrize("safety", ["unknown", "a state of a later version"])
def test_an_unknown_state_raises_the_alarm(kind, safety):
    status = {"devices": {"hazard": {"kind": kind, "safety": safety}}}
    assert ("hazard", "UNKNOWN", "alarm") in safety_facts(status)
    assert alarm(status).startswith("hazard MAY STILL BE ON")


def test_a_rig_with_no_laser_does_not_control_one():
    devices = {"spad": {"kind": "photon source"}, "stage": {"kind": "positioner", "safety": "safe"}}
    assert safety_facts({"devices": devices}) == [
        Fact("laser", "not controlled"),
        ("stage", "at rest", "good"),
    ]


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"outcome": "completed"}, ("completed", "good")),
        ({}, ("stopped", "plain")),
        ({"planned": {"cycles": 500, "duration_s": None}}, ("stopped at 13 of 500 cycles", "warn")),
        ({"planned": {"cycles": None, "duration_s": 90}}, ("stopped short of 1:30", "warn")),
        ({"outcome": "completed", "raw": {"spad": {"lost": 1}}}, ("completed, with loss", "bad")),
        ({"outcome": "completed", "recording": {"lost_results": 2}}, ("completed, with loss", "bad")),
        ({"outcome": "completed", "faults": ["a pipeline crashed"]}, ("completed", "bad")),
    ],
)
def test_only_a_whole_session_is_green(changes, expected):
    assert outcome({"outcome": "stopped", "cycles": 13, "raw": {}, "faults": []} | changes) == expected


@pytest.mark.not_under_wine("Wine makes no symbolic links")
def test_a_page_can_name_only_plain_recordings_in_the_data_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("SCOTOPIC_HOME", str(tmp_path))
    folder, outside = tmp_path / "recordings", tmp_path / "outside.mcap"
    folder.mkdir()
    for path in (outside, *(folder / name for name in ("a.mcap", "a.part002.mcap", "b.mcap", "notes.txt"))):
        path.write_bytes(b"not a recording")
    try:
        for name in ("link.mcap", "b.part002.mcap"):
            (folder / name).symlink_to(outside)
    except OSError:
        pytest.skip("this user may not make links")
    listings = {listing.name: listing for listing in Library().find()}
    assert sorted(listings) == ["a.mcap", "b.mcap"]
    assert recording_path("a.mcap") == folder / "a.mcap"
    for name in ("../outside.mcap", str(outside), "link.mcap", "b.mcap", "notes.txt", ""):
        with pytest.raises(InputError):
            recording_path(name)
    damaged = past_session(listings["a.mcap"])
    assert (damaged.outcome, damaged.listing.size_bytes, damaged.has_frames) == (
        ("unreadable", "bad"),
        30,
        False,
    )
    assert damaged.listing.problem
