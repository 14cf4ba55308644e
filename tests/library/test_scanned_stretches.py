"""A scanned LiDAR's frames are lines, so a stretch of time exposes its rows unevenly."""

import numpy as np
import pytest

from scotopic.client import RefusedError
from scotopic.client.recording import Recording
from scotopic.daemon.processes.background import background_daemon
from scotopic.testing import wait_until

# A pass takes a second, beside which a busy machine's error in dating its first lines is small.
SMALL = {"mirrors.rows": 20, "mirrors.columns": 24, "mirrors.dwell_us": 2000.0}


def test_any_stretch_has_true_depths_and_tells_each_pixel_s_exposure(tmp_path):
    with background_daemon("sim-lidar-scanned", SMALL) as daemon:
        client = daemon.client
        client.start(until="99% within 1 um, adaptive", record=True)
        with pytest.raises(RefusedError, match="lent"):
            client.save_rig(tmp_path / "steered.toml")
        wait_until(lambda: client.status()["session"]["cycles"] >= 6)
        path = client.stop()["recording"]["files"][0]
    with Recording(path) as recording:
        whole, early, late = (recording.calibrated(*span_s) for span_s in ((), (0, 0.513), (0.513,)))
        truth_m = recording.array("truth/depth_m")[-1]
    for name in ("counts", "exposure_us", "frames"):
        assert np.allclose(early[name] + late[name], whole[name], atol=1e-3)
    assert 0.3 < early["usable"].mean() < 0.7
    assert np.array_equal(early["usable"], np.isclose(early["exposure_us"], 2000, atol=1))
    assert not early["counts"][~early["usable"]].any()
    for data in (early, late):
        errors_m = data["range_m"][data["counts"].argmax(axis=2)] - truth_m
        assert np.nanmedian(abs(errors_m[data["usable"]])) < 0.01
