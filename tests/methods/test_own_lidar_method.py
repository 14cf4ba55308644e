"""The example function on a file, live and on a recording, and the ways in that are closed to it."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from scotopic.client import RefusedError
from scotopic.client.recording import Recording
from scotopic.config.data_folder import data_folder
from scotopic.daemon.processes.background import background_daemon

EXAMPLE = Path(__file__).parents[2] / "examples" / "methods" / "lidar.py"
M_PER_BIN = 55 * 149.896229e-6


@pytest.fixture
def idea(tmp_path, monkeypatch):
    """The example in the working folder. It leaves the file `ran` whenever it is loaded."""
    monkeypatch.chdir(tmp_path)
    shutil.copy(EXAMPLE, "idea.py")
    with Path("idea.py").open("a", encoding="utf-8") as file:
        file.write(f"open({str(tmp_path / 'ran')!r}, 'w').close()\n")
    return "idea.py:peak"


def depth_from(scotopic, source, *options):
    done = scotopic("reconstruct", "lidar", source, "-o", "depth.npz", "--figure", "depth.png", *options)
    assert done.returncode == 0, done.stderr
    with np.load("depth.npz") as arrays:
        return arrays["depth_m"]


def test_on_a_file(idea, scotopic):
    cube = np.ones((2, 3, 200))
    cube[0, :, 120] = 90
    np.save("cube.npy", cube)
    widths = "--bin-width-ps", 55, "--pulse-fwhm-ps", 200, "--gate-bins", "50:180"
    depth_m = depth_from(scotopic, "cube.npy", "--method", idea, *widths)
    assert depth_m[0] == pytest.approx(120 * M_PER_BIN)
    assert np.isnan(depth_m[1]).all()


def test_live_and_on_the_recording_but_never_from_control_or_the_recording(idea, scotopic):
    with background_daemon(
        "sim-lidar", {"pooled.method": idea, "pooled.window_cycles": 3, "knn.method": "xcorr"}
    ) as daemon:
        last = daemon.client.acquire(4, record="own-method.mcap")
        with pytest.raises(RefusedError, match="rig file"):
            daemon.client.set({"knn.method": str(Path(idea).absolute())})
        daemon.client.set({"pooled.method": "xcorr"})
        assert daemon.client.acquire(1)["result/pooled/depth_m"].header["method"] == "xcorr"
    own, ours = last["result/pooled/depth_m"], last["result/knn/depth_m"].array
    assert own.header["method"] == idea
    both = np.isfinite(own.array + ours)
    assert both.mean() > 0.2
    assert np.abs(own.array - ours)[both].max() < M_PER_BIN

    recording = next(data_folder("").rglob("own-method.mcap"))
    with Recording(recording) as opened:
        assert Path("idea.py").read_bytes() in opened.files().values()
    Path("ran").unlink()
    assert "no code is run" in scotopic("reconstruct", "lidar", recording, "-o", "depth.npz").stderr
    assert not Path("ran").exists()
    np.testing.assert_array_equal(depth_from(scotopic, recording, "--method", idea), own.array)
