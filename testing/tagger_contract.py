"""The checks that every time tagger's driver must pass against its emulator."""

import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pytest

from scotopic.config.lidar.kinds import MirrorSettings
from scotopic.config.lidar.scan import Pass, plan_pass
from scotopic.config.lidar.sequence import parts_of
from scotopic.config.lidar.timing import CAMERA, FRAME, LASER, MIRRORS, range_m_per_ps
from scotopic.drivers.kinds.tagger import FIFO_FULL, Tagger, Tags
from scotopic.simulators import Emulator
from scotopic.simulators.lidar.beam import Beam
from scotopic.testing.bench import LocalBench
from scotopic.testing.contract import DeviceContract
from scotopic.testing.waiting import wait_until


def read_until(bench: LocalBench, is_enough: Callable[[Tags], object]) -> list[Tags]:
    """Copies of each read of a started tagger, up to the first that is enough."""
    reads: list[Tags] = []

    def read() -> bool:
        tags = bench.device(CAMERA).read()
        reads.append(replace(tags, photons=tags.photons.copy(), markers=tags.markers.copy()))
        return bool(is_enough(tags))

    wait_until(read, 20)
    return reads


def send_markers(bench: LocalBench) -> Pass:
    """Repeat a pass of four lines, as the mirrors' card would."""
    mirrors = bench.rig.device(MIRRORS, MirrorSettings)
    plan = plan_pass(mirrors.model_copy(update={"rows": 4}))
    angles_deg, tick_s = plan.path.sampled_deg(), plan.path.tick_s
    Beam(bench.world).play(angles_deg, plan.markers(), time.perf_counter(), tick_s, is_repeated=True)
    return plan


class TaggerContract(DeviceContract):
    """Name a simulated scanned LiDAR rig whose gate holds a wall at 2 m, and a live `change`."""

    rig = "sim-lidar-scanned"
    device = CAMERA

    @pytest.fixture
    def lit(self, bench: LocalBench) -> LocalBench:
        """The laser shines on a wall in clear water, and the tagger has started."""
        clear = {"scene.attenuation_per_m": 0.1, "scene.brightness": 0.02}
        bench.set({"scene.target": "wall", "scene.wall_range_m": 2.0, **clear})
        bench.apply_changes()
        if LASER in bench.rig.devices:
            bench.device(LASER).emit()
        bench.device(self.device).start()
        return bench

    def test_is_a_tagger_with_a_serial_number(self, bench: LocalBench) -> None:
        driver = bench.device(self.device)
        assert isinstance(driver, Tagger)
        assert driver.identity()["serial_number"]

    def test_measures_the_sync_at_once(self, lit: LocalBench) -> None:
        parts = parts_of(lit.rig)
        expected_hz = 1e12 / parts.laser_period_ps / parts.divider
        assert lit.device(self.device).sync_hz() == pytest.approx(expected_hz, rel=0.01)

    def test_photons_come_in_order_with_the_codes_of_their_range(self, lit: LocalBench) -> None:
        parts, reads = parts_of(lit.rig), read_until(lit, lambda tags: tags.stop_pulse > 1e6)
        pulses, codes = np.divmod(np.concatenate([tags.photons for tags in reads]).astype(np.int64), 1 << 16)
        assert (np.diff(pulses) >= 0).all()
        assert 0 < codes.min() <= codes.max() < parts.source.capabilities.code_count
        echo_ps = parts.interval_ps(2.0 / range_m_per_ps(parts.sequence.refractive_index), parts.delay_ps)
        assert np.median(codes) * parts.source.bin_width_ps == pytest.approx(echo_ps, abs=300)
        assert not any(tags.gap or tags.dropped for tags in reads)

    def test_markers_come_as_they_were_sent(self, lit: LocalBench) -> None:
        parts, plan = parts_of(lit.rig), send_markers(lit)
        starts = iter((False, True))
        reads = read_until(lit, lambda tags: (tags.markers & FRAME).any() and next(starts))
        pulses, bits = np.divmod(
            np.concatenate([tags.markers for tags in reads])[:8].astype(np.int64), 1 << 16
        )
        ticks = plan.line_ticks.ravel()
        assert bits.tolist() == plan.markers()[ticks].tolist()
        pulses_per_tick = plan.path.tick_s * 1e12 / parts.laser_period_ps / parts.divider
        assert np.diff(pulses) == pytest.approx(np.diff(ticks) * pulses_per_tick, abs=2)

    def test_a_full_fifo_shows_as_a_gap_and_tags_go_on(self, lit: LocalBench, emulator: Emulator) -> None:
        if "fifo-full" not in emulator.faults:
            pytest.skip("the emulator's FIFO cannot fill")
        before = read_until(lit, lambda tags: tags.stop_pulse > 2e6)[-1]
        lit.world.inject(self.device, "fifo-full")
        after = read_until(lit, lambda tags: tags.gap)[-1]
        lit.world.repair()
        assert after.gap == FIFO_FULL
        assert after.stop_pulse < before.stop_pulse
        read_until(lit, lambda tags: len(tags.photons) and not tags.gap)

    def test_tags_go_on_across_a_change(self, lit: LocalBench) -> None:
        before = read_until(lit, lambda tags: tags.stop_pulse > 1e6)[-1]
        lit.set({f"devices.{self.device}.{key}": value for key, value in self.change.items()})
        lit.apply_changes()
        reads = read_until(lit, lambda tags: len(tags.photons))
        assert reads[0].gap or reads[-1].stop_pulse > before.stop_pulse
