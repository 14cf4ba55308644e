"""The checks that every driver of scan mirrors must pass against its emulator, which plays on a `Beam`."""

import time
from typing import Any

import numpy as np
import pytest

from scotopic.config.errors import DeviceError, RigError
from scotopic.config.lidar.scan import plan_pass
from scotopic.config.lidar.timing import FRAME, LINE_START, LINE_STOP
from scotopic.drivers.kinds.mirrors import Mirrors
from scotopic.simulators.lidar.beam import Beam
from scotopic.testing.bench import LocalBench
from scotopic.testing.contract import DeviceContract
from scotopic.testing.waiting import wait_until


class MirrorsContract(DeviceContract):
    """Put the mirrors into `sim-lidar-scanned` with `rig_changes`."""

    rig = "sim-lidar-scanned"
    device = "mirrors"
    change = {"dwell_us": 320.0, "width_deg": 2.0}  # noqa: RUF012

    def make_hazardous(self, driver: Any) -> None:
        driver.begin()

    def test_follows_the_plan_and_marks_every_line(self, bench: LocalBench) -> None:
        driver, beam = bench.device(self.device), Beam(bench.world)
        assert isinstance(driver, Mirrors)
        plan = plan_pass(driver.settings)
        assert driver.load("") == pytest.approx(plan.path.tick_s, rel=0.01)
        before_s = time.perf_counter()
        driver.run()
        masks = beam.between(before_s, time.perf_counter() + 1.1 * plan.duration_s).marker_masks
        expected = [LINE_START | FRAME, LINE_STOP, *[LINE_START, LINE_STOP] * (len(plan.lines) - 1)]
        assert masks[: len(expected) + 1].tolist() == [*expected, LINE_START | FRAME]
        assert np.allclose(beam.commands_deg, plan.path.sampled_deg(), rtol=0, atol=1e-3)

    def test_never_jumps_and_ends_at_zero(self, bench: LocalBench) -> None:
        driver, beam = bench.device(self.device), Beam(bench.world)
        driver.begin()
        driver.configure(driver.settings.model_copy(update={"width_deg": 1.0, "centre_x_deg": 2.0}))
        driver.begin()
        driver.make_safe()
        assert beam.largest_jump_deg < 0.01
        assert beam.held_deg.tolist() == [0, 0]

    def test_refuses_to_pass_its_limit(self, bench: LocalBench) -> None:
        driver = bench.device(self.device)
        too_far = driver.settings.model_copy(update={"centre_y_deg": driver.settings.limit_deg})
        with pytest.raises(RigError, match="limit_deg"):  # noqa: PT012 - either may refuse
            driver.configure(too_far)
            driver.load("")
        assert not Beam(bench.world).is_moving

    @pytest.mark.parametrize("cause", ["stalled", "never run"])
    def test_says_when_it_has_stopped(self, bench: LocalBench, cause: str) -> None:
        driver = bench.device(self.device)
        driver.load("")
        if cause == "stalled":
            driver.run()
            driver.check()
            bench.world.inject(self.device, cause)
        with pytest.raises(DeviceError, match="stopped"):
            wait_until(driver.check, 2)
