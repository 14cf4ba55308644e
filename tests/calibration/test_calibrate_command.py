from importlib.resources import files

import pytest

from scotopic.config.errors import ScotopicError
from scotopic.daemon.calibration import terminal


@pytest.fixture
def run(monkeypatch):
    """The command, up to the moment at which it would start a daemon."""
    monkeypatch.setattr(terminal, "background_daemon", lambda *_, **__: pytest.fail("a daemon was started"))

    def run_(rig, *names, parameters=None, labels=None):
        terminal.Job(names, parameters or {}, labels, arm=False, is_set_up=True, output=None).run(
            rig, {}, None
        )

    return run_


def test_with_no_name_it_lists_the_procedures_in_order(run, capsys):
    run("sim-lidar")
    lines = capsys.readouterr().out.splitlines()
    names = [line.partition(":")[0] for line in lines if not line.startswith(" ")]
    assert names == ["dark", "timing", "response", "zero-range", "centre", "knn-reference"]
    assert "  skew_ps: not calibrated" in lines


def test_a_real_laser_needs_arming_before_anything_is_touched(run):
    with pytest.raises(ScotopicError, match=r"timing needs the laser to emit.*--arm"):
        run(str(files("scotopic.config") / "templates" / "lidar.toml"), "all")


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("darkk", {}, "choose from dark, timing"),
        ("dark", {"parameters": {"range_m": 2}}, "range_m is no parameter of dark"),
        ("all", {"parameters": {"zero-range.range_m": -1}}, "range_m: .* zero-range takes"),
        ("dark", {"labels": "labels.png"}, "--labels does not apply"),
    ],
)
def test_mistakes_are_refused_before_a_daemon_starts(run, name, options, cause):
    with pytest.raises(ScotopicError, match=cause):
        run("sim-lidar", name, **options)
