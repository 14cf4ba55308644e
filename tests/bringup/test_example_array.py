"""An outside package adds a 64 x 32 array with 4096 forward codes, on a bench with no laser or delayer."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from scotopic.config.methods import MethodOf
from scotopic.config.rig_file import load_rig
from scotopic.daemon.calibration import Calibrator
from scotopic.daemon.reprocess import reconstruct_recording
from scotopic.simulators.lidar.sensor import sensor_of
from scotopic.testing import local_bench

EXAMPLE = Path(__file__).parents[2] / "examples" / "array_plugin"
STILL = {"scene.motion_speed": 0.0}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("array-plugin")
    options = ["-q", "--no-deps", "--no-index", "--no-build-isolation", "--target", folder / "site"]
    source = shutil.copytree(EXAMPLE, folder / "source")
    subprocess.run([sys.executable, "-m", "pip", "install", *options, source], check=True, timeout=200)
    return folder / "site"


@pytest.fixture
def rig(site, add_to_path):
    add_to_path(site)
    return EXAMPLE / "rig.toml"


def share_right(depth_m, truth_m):
    assert depth_m.shape == (64, 32)
    return np.mean(np.abs(depth_m - truth_m)[np.isfinite(truth_m)] < 0.03)


def test_it_has_under_sixty_lines_in_all():
    files = [*EXAMPLE.glob("*.py"), *EXAMPLE.glob("*.toml")]
    assert 0 < sum(len(path.read_text(encoding="utf-8").splitlines()) for path in files) < 60


def test_every_built_in_method_finds_the_tank(rig):
    names = MethodOf("lidar").names()
    tables = {f"pipelines.{name}": {"pipeline": "lidar", "method": name} for name in names}
    near = {"sequence.gate_start_ns": 12.0, "sequence.gate_stop_ns": 22.0, "scene.attenuation_per_m": 0.7}
    with local_bench(rig, STILL | tables | near) as bench:
        blocks = list(bench.blocks(1))
        truth_m = bench.truth()["depth_m"].data
        depths_m = {name: bench.results(name, blocks)[-1].outputs["depth_m"].data for name in names}
    assert (blocks[0].meta["emitting"], blocks[0].meta["code_count"]) == (None, 4096)
    shares = {name: share_right(depth_m, truth_m) for name, depth_m in depths_m.items()}
    assert min(shares.values()) > 0.7, shares


def test_it_is_calibrated_runs_live_and_replays(rig, simulated_bench):
    careless = {"sequence.sync_offset_ps": -5000.0, "sequence.gate_start_ns": 17.0}
    client = simulated_bench(rig, STILL | careless).client
    calibrator, found = Calibrator(client), {}
    for name in calibrator.procedures:
        found[name] = calibrator.measure(name, {"duration_s": 1.0 if name == "dark" else 0.5})
        calibrator.save(found[name])
    hidden = sensor_of(load_rig(rig).scene, (64, 32))
    dark_hz = found["dark"].calibrations["dark_rate_hz"].data
    assert np.median(dark_hz / (hidden.dark_rate_hz + 1e-9)) == pytest.approx(1, abs=0.05)
    assert "takes a delayer" in found["timing"].lines[0]
    widths_ps, quiet = found["timing"].calibrations["bin_width_ps"].data, hidden.dark_rate_hz < 500
    assert np.corrcoef(widths_ps[quiet], hidden.tdc_gain[quiet])[0, 1] > 0.25
    assert found["response"].calibrations["response"].meta["fwhm_ps"] == pytest.approx(180, rel=0.08)
    assert client.rig()["sequence"]["sync_offset_ps"] == pytest.approx(-6000, abs=15)

    live = client.acquire(2, record=True)
    depth_m = live["result/depth/depth_m"].array
    assert share_right(depth_m, live["truth/depth_m"].array) > 0.8
    path = live["event"].header["recording"]["files"][0]
    np.testing.assert_array_equal(reconstruct_recording(path, "depth", {})["depth_m"].data, depth_m)
