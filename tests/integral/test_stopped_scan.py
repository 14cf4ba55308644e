"""A monochrome scan through Micro-Manager, from `init` on: killed half-way, reconstructed and resumed."""

from pathlib import Path

import numpy as np
import psutil
import pytest

from scotopic.client.connection import RefusedError
from scotopic.client.recording import Recording
from scotopic.config.data_folder import data_folder
from scotopic.daemon.cli.init import init
from scotopic.daemon.reprocess import reconstruct_recording
from scotopic.pipelines.metrics import psnr_db
from scotopic.simulators import World, make_emulator
from scotopic.testing.waiting import wait_until

pytest.importorskip("pymmcore")

VIEWS = "raw/camera/views"
QUICK = {
    "scene.width_px": 192,
    "scene.peak_electrons": 60.0,
    "camera.exposure_s": 0.02,
    "stage.speed_mm_per_s": 50.0,
    "sequence.pitch_mm": 4.0,
    "sequence.settle_s": 0.0,
}


def test_a_scan_whose_acquisition_is_killed_is_reconstructed_as_it_is_and_resumed(simulated_bench, tmp_path):
    init("integral", tmp_path / "rig.toml", ["micro-manager-camera", "micro-manager-stage"], simulated=True)
    client = simulated_bench(tmp_path / "rig.toml", QUICK).client
    with client.subscribe("raw/camera/views", "event") as views:
        session = client.start(record="stopped")
        status = client.status()
        next(one for one in views.session(session) if one.header.get("first_frame") == 14)
        psutil.Process(status["processes"]["acquisition"]).kill()
    assert client.wait(60)["outcome"] == "fault"
    wait_until(make_emulator(World(Path(status["emulators"])), "stage").is_safe)

    as_it_is = client.latest()["result/best/all_in_focus"]
    stopped = data_folder("recordings") / "stopped.mcap"
    with Recording(stopped) as recording:
        taken = recording.array(VIEWS)[:]
    assert 14 <= len(taken) == as_it_is.header["views"] < 25
    np.testing.assert_array_equal(
        reconstruct_recording(stopped, "best", {})["all_in_focus"].data, as_it_is.array
    )

    client.set({"sequence.pitch_mm": 3.0})
    with pytest.raises(RefusedError, match=r"sequence\.pitch_mm = 4\.0, which is now 3\.0"):
        client.start(resume="stopped")
    client.set({"sequence.pitch_mm": 4.0})
    whole = client.acquire(resume="stopped", record="whole")
    assert whole["result/best/views_taken"].array.all()
    with Recording(stopped.with_stem("whole")) as recording:
        np.testing.assert_array_equal(recording.array(VIEWS)[: len(taken)], taken)
        assert sum(one.header["taken_s"] is None for one in recording.messages(VIEWS)) == 25 - len(taken)
    image, truth = whole["result/best/all_in_focus"].array, whole["truth/all_in_focus"].array
    replayed = reconstruct_recording(stopped.with_stem("whole"), "best", {})
    np.testing.assert_array_equal(replayed["all_in_focus"].data, image)
    one_view_db = psnr_db(whole["result/best/central_view"].array, truth, truth.max())
    assert psnr_db(image, truth, truth.max()) > psnr_db(as_it_is.array, truth, truth.max()) > one_view_db + 3
    assert np.nanmedian(whole["result/best/depth_mm"].array / whole["truth/depth_mm"].array) == pytest.approx(
        1, abs=0.02
    )
    with pytest.raises(RefusedError, match="nothing to resume"):
        client.start(resume="whole")
