"""Runs each page of docs/papers as written, and checks what its text says of the figure."""

import re
import shlex
from pathlib import Path

import h5py
import imageio.v3 as iio
import matplotlib.pyplot as plt
import numpy as np
import pytest

PAGES = Path(__file__).parents[2] / "docs" / "papers"


@pytest.fixture
def follow(scotopic, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SCOTOPIC_HOME", str(tmp_path / "home"))
    plt.switch_backend("agg")

    def follow(name):
        page = (PAGES / f"{name}.md").read_text(encoding="utf-8")
        for language, code in re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL):
            if language == "python":
                exec(code, {})
                continue
            for program, *arguments in map(shlex.split, code.splitlines()):
                assert program == "scotopic"
                done = scotopic(*arguments)
                assert done.returncode == 0, done.stderr
        assert iio.imread(f"{name}.png").std() > 10
        return h5py.File(f"{name}.h5")

    yield follow
    plt.close("all")


def test_lidar(follow):
    with follow("lidar") as scan:
        truth_m = scan["truth.depth_m"][0]
        assert (truth_m.shape, scan["knn.histogram"].shape[-1]) == ((141, 122), 200)
        assert 0.435 * np.nanmean(truth_m) == pytest.approx(6.5, abs=0.05)
        assert scan["truth.intensity"][0][np.isfinite(truth_m)].mean() == pytest.approx(20, rel=0.1)
        assert scan["knn.knn_classes"][2] > 1
        alone, summed, *_, default = scan["knn.depth_m.rmse"]
        assert default < summed < alone
        assert scan["knn.depth_m.median_error"][:].max() < 0.006


def test_single_pixel(follow):
    with follow("single-pixel") as scan:
        tv, srcnn, cs_srcnn, _ = scan["cs-srcnn.image.psnr_db"][:]
        assert cs_srcnn[2] > max(tv[2], srcnn[2]) + 1
        assert cs_srcnn[0] < min(tv[0], srcnn[0])
        assert (np.diff(tv) < 0).all()


def test_integral(follow):
    with follow("integral") as scan:
        conventional, peii = scan["peii.all_in_focus.psnr_db"][:]
        assert (peii > conventional + 1).all()
        assert (np.diff(conventional) > 0).all()
