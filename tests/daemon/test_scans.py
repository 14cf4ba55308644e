"""Scans of the toy bench, whose sums can be predicted, and the file that holds them."""

import json

import h5py
import numpy as np
import pytest
import xarray

from scotopic.client import Client, RefusedError
from scotopic.config.errors import InputError
from scotopic.config.frames import Output
from scotopic.daemon.processes.background import background_daemon
from scotopic.daemon.scans.grid import Grid
from scotopic.daemon.scans.scan_file import scan_file
from scotopic.testing import wait_until

ONE_CYCLE = sum(range(20))


def load(path):
    return xarray.load_dataset(path, engine="h5netcdf")


def points_done(path):
    return int(load(path).done.sum()) if path.exists() else 0


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("1,2.5,-5", [1, 2.5, -5]),
        ("100:300:3", [100, 200, 300]),
        ("0.3:0:4", [0.3, 0.2, 0.1, 0]),
        ("7", [7]),
        ("tv, unrolled", ["tv", "unrolled"]),
        ("False,null", [False, None]),
        ("[450,530],[610]", [[450, 530], [610]]),
    ],
)
def test_lists(text, values):
    assert repr(Grid.parse([f"a.b={text}"]).axes) == repr({"a.b": values})


@pytest.mark.parametrize(
    ("axes", "problem"),
    [
        (["a.b"], "not KEY=LIST"),
        (["a.b=1:2"], "not START:STOP:COUNT"),
        (["a.b=0:inf:3"], "not START:STOP:COUNT"),
        (["a.b=1,1.0"], "comes twice"),
        (["a.b=1", "a.b=2"], "given twice"),
        (["a.b=0:1:1e15"], "split it"),
        (["a.b=0:1:101", "a.c=0:1:100"], "split it"),
    ],
)
def test_bad_grids(axes, problem):
    with pytest.raises(InputError, match=problem):
        Grid.parse(axes)


def test_shapes_units_and_axes_may_change_between_points_and_across_a_resume(tmp_path):
    path, grid = tmp_path / "scan.h5", Grid.parse(["p.method=a,b,c"])

    def planes(depths_mm, unit="electron"):
        meta = {"axes": ["depth_mm", "row"], "depth_mm": depths_mm}
        return Output(np.ones((len(depths_mm), 2), np.uint8), unit, meta)

    with scan_file(path, grid, {}, {}, resume=False) as file:
        file.add((0,), {"p.same": planes([450]), "p.moved": planes([450])})
        with (
            pytest.raises(InputError, match="another scan is writing"),
            scan_file(path, grid, {}, {}, resume=True),
        ):
            pass
    with scan_file(path, grid, {}, {}, resume=True) as file:
        assert file.missing() == [(1,), (2,)]
        file.add((1,), {"p.same": planes([450, 530]), "p.moved": planes([500])})
        file.add((2,), {"p.same": planes([450], "photons")})
    scan = load(path)
    np.testing.assert_equal(scan["p.same"].values[..., 0], [[1, np.nan], [1, 1], [np.nan, np.nan]])
    assert list(scan[scan["p.same"].dims[1]]) == [450, 530]
    assert list(scan[scan["p.moved"].dims[1]]) == [0]
    np.testing.assert_equal(scan["p.moved.depth_mm"].values[:, 0], [450, 500, np.nan])
    assert (scan["p.same"].units, scan["p.same.2"].units) == ("electron", "photons")
    assert scan["p.same.2"].sel({"p.method": "c"}).sum() == 2
    assert list(tmp_path.iterdir()) == [path]


def test_an_output_that_grows_a_thousandfold_keeps_large_chunks(tmp_path):
    with scan_file(tmp_path / "scan.h5", Grid.parse(["p.size=1,1000"]), {}, {}, resume=False) as file:
        file.add((0,), {"p.curve": Output(np.ones(1))})
        file.add((1,), {"p.curve": Output(np.ones(1000))})
    curve = load(tmp_path / "scan.h5")["p.curve"]
    assert list(curve.sum("index_0")) == [1, 1000]
    assert curve.encoding["chunksizes"] == (1, 1000)


def test_a_scan_labels_each_point_and_puts_the_settings_back(toy, tmp_path):
    before, reports = toy.client.rig(), []
    grid = {"counter.gain": np.array([2, 5]), "total.padding_words": "0:2:2"}
    path = toy.client.scan(grid, tmp_path / "scan.h5", notes="tank", progress=reports.append)
    scan = load(path)
    assert scan["total.sum"].dims[:2] == tuple(grid)
    assert scan["total.sum"].units == "count"
    expected = np.array([2, 5])[:, None, None] * ONE_CYCLE * np.array([[1, np.nan, np.nan], [1, 1, 1]])
    np.testing.assert_equal(scan["total.sum"].values, expected)
    assert (scan.lost_frames == 0).all()
    assert (scan.frames == 20).all()
    assert json.loads(scan.readback.values[1, 0])["counter"]["gain"] == 5
    assert (scan.attrs["complete"], scan.attrs["notes"]) == (1, "tank")
    with h5py.File(path) as file:
        assert [list(axis[0]) for axis in list(file["total.sum"].dims)[:2]] == [[2, 5], [0, 2]]
    assert [report["done"] for report in reports] == [0, 1, 2, 3, 4]
    assert reports[1]["left_s"] > 0
    assert toy.client.rig() == before
    finished = path.read_bytes()
    with pytest.raises(RefusedError, match="never overwrites"):
        toy.client.scan(grid, path)
    assert path.read_bytes() == finished


def test_the_whole_grid_is_checked_first(toy, tmp_path):
    with pytest.raises(RefusedError, match=r"not begun, because at counter\.gain=101"):
        toy.client.scan({"counter.gain": [1, 101, 2]}, tmp_path / "scan.h5")
    assert toy.client.events(toy.first_event) == []
    assert list(tmp_path.iterdir()) == []


def test_a_scan_outlives_a_kill_and_laser_off(toy, launch, scotopic, tmp_path):
    path, before = tmp_path / "scan.h5", toy.client.rig()
    command = ["scan", "counter.gain=2:7:6", "--frames=15", f"--port={toy.port}", "-o", path, "--resume"]
    killed = launch(*command)
    wait_until(lambda: points_done(path))
    killed.kill()
    wait_until(lambda: not toy.client.status()["lease"])
    assert toy.client.rig() == before
    first = load(path)
    assert not first.attrs["complete"]
    assert "its cycles was 15, and not 2" in scotopic(*command, "--frames=2").stderr

    stopped = launch(*command)
    wait_until(lambda: toy.client.status()["session"])
    toy.client.disarm()
    assert "LASER OFF ended it" in stopped.communicate(timeout=60)[1]
    assert stopped.returncode == 1
    assert toy.client.rig() == before
    assert "LASER OFF" in scotopic(*command).stderr

    toy.client.release()
    assert scotopic(*command).returncode == 0
    scan = load(path)
    assert list(scan["total.sum"].values[:, 0]) == [gain * sum(range(300)) for gain in range(2, 8)]
    assert scan.session.values[0] == first.session.values[0]
    assert list(tmp_path.iterdir()) == [path]


def test_a_recording_needs_no_daemon(toy, tmp_path):
    end = toy.client.acquire(3, record=True)["event"].header
    recording, nobody = end["recording"]["files"][0], Client(port=toy.port + 7)
    path = nobody.scan({"total.offset": [0, 1000]}, tmp_path / "scan.h5", recording=recording, cycles=2)
    assert list(load(path)["total.sum"].values[:, 0]) == [sum(range(40)), sum(range(40)) + 1000]
    with pytest.raises(RefusedError, match="is another scan: its grid was"):
        nobody.scan({"total.offset": [0, 1]}, path, recording=recording, cycles=2, resume=True)


def test_a_real_laser_emits_only_when_asked(toy_rig, tmp_path):
    (rig := tmp_path / "real.toml").write_text(toy_rig.read_text().replace("true", "false"))
    with background_daemon(rig) as daemon:
        for arm in (None, True):
            daemon.client.scan({"counter.gain": [2]}, tmp_path / f"{arm}.h5", arm=arm, record=False)
        assert [event["armed"] for event in daemon.client.events() if event["type"] == "start"] == [
            False,
            True,
        ]
    assert "stays locked" in load(tmp_path / "None.h5").warnings.values[0]
