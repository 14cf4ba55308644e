"""The checks that every digitiser's driver must pass against its emulator."""

import time
from typing import Any, ClassVar

import numpy as np
import pytest

from scotopic.drivers.kinds.digitiser import Digitiser, SamplesLostError
from scotopic.simulators import Emulator
from scotopic.testing.bench import LocalBench
from scotopic.testing.contract import DeviceContract


class DigitiserContract(DeviceContract):
    """The rig is a single-pixel one whose scene gives clear signal."""

    device: ClassVar[str] = "daq"

    @pytest.fixture
    def digitiser(self, bench: LocalBench) -> Any:
        return bench.device(self.device)

    def test_is_a_digitiser_and_reads_back_what_frames_carry(self, digitiser: Digitiser[Any]) -> None:
        assert isinstance(digitiser, Digitiser)
        assert digitiser.readback()["rate_hz"] == digitiser.rate_hz
        assert digitiser.readback()["gain_db"] == digitiser.settings.gain_db

    def test_a_start_drops_what_was_not_read(self, digitiser: Digitiser[Any]) -> None:
        count = round(0.05 * digitiser.rate_hz)
        digitiser.start()
        time.sleep(0.05)
        started_s = time.perf_counter()
        digitiser.start()
        samples = digitiser.read(count)
        assert time.perf_counter() - started_s > 0.04
        assert samples.shape == (2, count)
        assert np.abs(samples[0]).max() <= digitiser.capabilities.full_scale

    def test_a_sweep_has_light_under_each_marker_pulse(self, bench: LocalBench) -> None:
        samples, readings = bench.blocks(1)
        assert not bench.warnings
        assert readings.dense().mean() > readings.meta["dark_v"] + 10 * readings.meta["noise_v"]
        assert samples.unit == readings.unit == bench.device(self.device).settings.capabilities.unit

    def test_a_held_pattern_gives_a_level_below_clipping(self, bench: LocalBench) -> None:
        bench.set({"sequence.hold": "all-on"})
        (level,) = bench.blocks(1)
        assert level.unit == bench.device(self.device).capabilities.level_unit
        assert level.dense().item() > level.meta["dark"] + 5 * level.meta["noise"]
        assert 0 < level.meta["peak_share"] < 1

    def test_names_lost_samples_and_starts_again(
        self, bench: LocalBench, emulator: Emulator, digitiser: Digitiser[Any]
    ) -> None:
        if "overflow" not in emulator.faults:
            pytest.skip("the emulator cannot overflow")
        digitiser.start()
        bench.world.inject(self.device, "overflow")
        with pytest.raises(SamplesLostError):
            digitiser.read(2)
        bench.world.repair()
        digitiser.start()
        assert digitiser.read(2).shape == (2, 2)
