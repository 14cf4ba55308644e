"""Sessions that end when they are good enough."""

import numpy as np
import pytest
import xarray

from scotopic.client import RefusedError
from scotopic.config.errors import RigError
from scotopic.config.frames import Output, Result
from scotopic.config.goal import Goal
from scotopic.config.rig_file import load_rig
from scotopic.daemon.cli.status_text import summary_lines
from scotopic.daemon.hosts.goal_judge import GoalJudge
from scotopic.daemon.supervisor.goal_progress import GoalProgress
from scotopic.daemon.supervisor.options import SessionPlan

GOAL = Goal.parse("95% within 3 mm")


def follow(sigmas_m, cycles, plan=None, reach_cycles=None, confidence=1.0):
    """The report after so many cycles of 0.1 s, or at the goal. `sigmas_m` gives the surface of each."""
    judge, progress = GoalJudge(GOAL), GoalProgress(GOAL, plan or SessionPlan())
    for cycle in range(cycles):
        sigma_m = np.full(1024, np.nan)
        found = sigmas_m(cycle + 1)
        sigma_m[: len(found)] = found
        outputs = {"depth_m": Output(sigma_m * 0 + 2), "depth_sigma_m": Output(sigma_m)}
        outputs["confidence"] = Output(np.full(1024, confidence))
        result = Result(outputs, 0, 0, meta={"reach_cycles": reach_cycles})
        progress.add(judge.read(result, {"session": "", "cycle": cycle}, {}))
        if judge.is_met:
            break
    return progress.report(0.1 * (cycle + 1), final=False)


def falling(cycles):
    return np.full(500, 0.02 / cycles**0.5)


def test_the_forecast_comes_true():
    needed = (1.96 * 20 / 3) ** 2
    assert follow(falling, 40)["left_s"] == pytest.approx(0.1 * (needed - 40), abs=0.1)
    met = follow(falling, 1000)
    assert met["met"]
    assert met["history"][0][0] == 1
    assert met["history"][-1][0] == np.ceil(needed)
    assert len(met["history"]) <= 60


def test_the_forecast_says_what_is_in_the_way():
    assert "past the limit" in follow(falling, 40, SessionPlan(duration_s=10))["outlook"]
    assert "at most 128 cycles" in follow(falling, 40, reach_cycles=128)["outlook"]
    assert "not improving" in follow(lambda _: falling(1), 40)["outlook"]


@pytest.mark.parametrize("pixels", [lambda _: 0, lambda _: 5, lambda cycles: 10 * cycles])
def test_a_map_that_is_empty_or_still_filling_is_not_good_enough(pixels):
    assert not follow(lambda cycles: np.full(pixels(cycles), 1e-4), 50)["met"]


def test_a_map_of_guesses_is_not_good_enough():
    assert not follow(falling, 1000, confidence=0.6)["met"]


@pytest.mark.parametrize(
    ("rig", "text", "problem"),
    [
        ("sim-lidar", "soon", "is no goal"),
        ("sim-lidar", "100% within 3 mm", "below 100%"),
        ("sim-lidar", "knn: 95% within 3 mm", "knn offers none; end the session on '1e7 photons'"),
        ("sim-lidar", "95% within 3mm, adaptive", "can steer a scanner"),
        ("sim-single-pixel", "95% within 3 mm", "end the session on '90% right'"),
        ("sim-integral", "1e6 photons", "a number of cycles or seconds"),
    ],
)
def test_refusals(rig, text, problem):
    with pytest.raises(RigError, match=problem):
        Goal.parse(text).on(load_rig(rig))


def test_lidar_sessions_and_scans_end_at_their_goals(simulated_bench, tmp_path):
    changes = {"pipelines": {"pooled": {"pipeline": "lidar"}}, "scene.motion_speed": 0.0}
    client = simulated_bench("sim-lidar", changes).client
    with pytest.raises(RefusedError, match="gives a confidence"):
        client.start(until="90% right")

    last = client.acquire(until="90% within 15 mm", duration_s=60)
    assert last["event"].header["ended_by"] == "goal"
    errors_m = np.abs(last["result/pooled/depth_m"].array - last["truth/depth_m"].array)
    assert np.mean(errors_m[np.isfinite(last["truth/depth_m"].array)] <= 0.015) > 0.8

    dark = client.acquire(4, until="50% within 1 m", arm=False)["event"].header
    assert (dark["ended_by"], dark["goal"]["met"]) == ("cycles", False)
    assert "at its limit of cycles" in next(summary_lines(dark))

    path = client.scan(
        {"laser.intensity_percent": [30, 60]}, tmp_path / "s.h5", until="2e6 photons", duration_s=60
    )
    scan = xarray.load_dataset(path)
    assert list(scan.ended_by) == ["goal", "goal"]
    assert (scan["pooled.session_photons"] >= 2e6).all()
    assert scan["pooled.cycle"][0] > scan["pooled.cycle"][1]
    assert (scan["pooled.depth_m.found_share"] > 0.5).all()
