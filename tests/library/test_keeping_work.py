"""One short LiDAR session, and all that can be done with it afterwards."""

import re
import shutil

import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import correlate1d

from scotopic.client import RefusedError
from scotopic.client.library import Library, setting_changes
from scotopic.client.recording import Recording
from scotopic.client.rerun import plan_rerun
from scotopic.config.errors import InputError
from scotopic.config.rig_file import load_rig, rig_path
from scotopic.daemon.processes.background import background_daemon
from scotopic.daemon.reprocess.last_result import reconstruct_recording

LAUNCH = {"pooled.method": "xcorr", "spad.frame_time_us": 100.0, "sequence.frames_per_cycle": 1000}


@pytest.fixture(scope="module")
def rig_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("keeping") / "tank.toml"
    shutil.copy(rig_path("sim-lidar"), path)
    return path


@pytest.fixture(scope="module")
def client(rig_file):
    with background_daemon(rig_file, LAUNCH | {"scene.motion_speed": 0}) as daemon:
        yield daemon.client


@pytest.fixture(scope="module")
def first(client):
    client.acquire(8, record="first")
    with Library().open("first") as recording:
        yield recording


def test_calibrated_histograms_give_true_depths_and_add_up_between_any_times(first, scotopic, tmp_path):
    whole, early, late = first.calibrated(), first.calibrated(stop_s=0.437), first.calibrated(0.437)
    assert (whole["frames"], early["frames"] + late["frames"]) == (8000, 8000)
    assert early["frames"] == pytest.approx(4370, abs=100)
    assert early["counts"].sum() + late["counts"].sum() == pytest.approx(whole["counts"].sum(), rel=0.01)
    peak_m = whole["range_m"][correlate1d(whole["counts"], whole["pulse"], axis=2).argmax(axis=2)]
    live_m, truth_m = (first.array(topic)[-1] for topic in ("result/pooled/depth_m", "truth/depth_m"))
    assert abs(np.nanmedian(peak_m - truth_m)) < 0.002
    assert np.nanmedian(abs(peak_m - truth_m)) < np.nanmedian(abs(live_m - truth_m))
    path = tmp_path / "late.npz"
    assert scotopic("export", first.path, "--calibrated", "--seconds=0.437:", "-o", path).returncode == 0
    with np.load(path) as file:
        assert np.array_equal(file["counts"], late["counts"])
    with pytest.raises(InputError, match="has no frames"):
        first.calibrated(60, 70)


def test_later_results_are_kept_compared_and_saved(client, first, rig_file, scotopic, tmp_path):
    client.set({"pooled.method": "sum-xcorr", "laser.intensity_percent": 7})
    with Recording(client.keep("summed", notes="3 x 3 sums")) as kept:
        (depth,) = kept.messages("result/pooled/depth_m")
        assert (depth.header["method"], kept.outcome) == ("sum-xcorr", "completed")
    assert [listing.name for listing in Library().find("sums", "method=sum-xcorr")] == ["summed.mcap"]
    assert list(Library().compare("first", "summed")) == ["pipelines.pooled.method"]
    compared = scotopic("compare", "first", "summed", "--figure", tmp_path / "both.png")
    assert "sum-xcorr" in compared.stdout
    with Image.open(tmp_path / "both.png") as figure:
        assert figure.width > 2 * figure.height
    with client.lease("a scan"), pytest.raises(RefusedError, match="lent"):
        client.save_rig()
    assert "pipelines.pooled.method" in scotopic("save", "--port", client.daemon.port).stdout
    assert load_rig(rig_file).to_document() == client.rig()


def test_again_takes_the_recorded_settings_and_length(client, first):
    client.set({"delayer.delay_ps": 12_000, "laser.intensity_percent": 5})
    session = client.again(first.path, record="second")
    assert client.wait()["cycles"] == 8
    with Library().open("second") as second:
        assert (second.start["session"], second.notes) == (session, "again as first.mcap")
    assert Library().compare("first", "second") == {}


def test_a_recording_cannot_raise_a_limit_or_move_to_another_bench(first):
    careful = load_rig("sim-lidar", {"laser.max_intensity_percent": 70}).to_document()
    rerun = plan_rerun(first, careful)
    assert "devices.laser.max_intensity_percent" not in rerun.changes
    assert "max_intensity_percent is 70" in rerun.warnings[0]
    scanned = plan_rerun(first, load_rig("sim-lidar-scanned").to_document())
    assert not any(key.startswith("devices.spad.") for key in scanned.changes)
    assert sum("spad" in warning for warning in scanned.warnings) == 1
    with pytest.raises(InputError, match="is from the lidar bench"):
        plan_rerun(first, load_rig("sim-integral").to_document())


def test_frames_of_two_delays_are_not_added_up(client):
    with client.subscribe("result/pooled/depth_m") as depths:
        client.start(record="moved")
        next(iter(depths))
        revision = client.set({"delayer.delay_ps": 12_500})["settings_revision"]
        later = (depth for depth in depths if depth.header["settings_revision"] == revision)
        next(later), next(later)
        client.stop()
    with Library().open("moved") as recording:
        assert [changes for _, changes in setting_changes(recording)] == [
            {"devices.delayer.delay_ps": 12_500}
        ]
        with pytest.raises(InputError, match="a setting changes") as refusal:
            recording.calibrated()
        split_s = float(re.search(r"split it at (\S+) s", str(refusal.value))[1])
        assert recording.calibrated(stop_s=split_s)["frames"] >= 1000
        assert recording.calibrated(split_s)["frames"] >= 1000


def released(request, bench):
    return Recording(request.config.rootpath / f"tests/files/released/0.1.0/{bench}.mcap")


def as_a_method_gets(recording, bench, names, folder):
    """Of the last sweep or scan."""
    entries = ", ".join(f"{name}={name}" for name in names)
    (folder / "given.py").write_text(f"def given({', '.join(names)}): return dict({entries})")
    outputs = reconstruct_recording(recording.path, bench, {"method": f"{folder / 'given.py'}:given"})
    return [outputs[name].data for name in names]


def test_readings_come_with_their_patterns_and_less_the_dark(request, tmp_path):
    recording = released(request, "single-pixel")
    with pytest.raises(InputError, match="the patterns change"):
        recording.calibrated()
    data, (dark,) = recording.calibrated(0.05), recording.messages("asset/calibration/dark_v")
    assert np.allclose(data["readings"], recording.array("raw/daq/readings")[1:] - dark.array)
    assert len(data["time_s"]) == len(data["readings"])
    readings, patterns = as_a_method_gets(recording, "single-pixel", ["readings", "patterns"], tmp_path)
    assert np.array_equal(data["readings"][-1], readings)
    assert np.array_equal(data["patterns"], patterns)


def test_views_come_with_their_offsets_from_any_part_of_a_scan(request, tmp_path):
    recording = released(request, "integral")
    data = recording.calibrated()
    views, offsets = as_a_method_gets(recording, "integral", ["views", "offsets"], tmp_path)
    assert np.array_equal(data["views"], views)
    assert np.allclose(data["offsets"], offsets)
    assert np.array_equal(recording.calibrated(data["time_s"][1], data["time_s"][3])["views"], views[1:3])
