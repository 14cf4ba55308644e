"""The checks that every projector's driver must pass against its emulator."""

from typing import Any, ClassVar

import numpy as np
import pytest
from numpy.typing import NDArray

from scotopic.config.single_pixel.kinds import ProjectorSettings
from scotopic.drivers.kinds.projector import Projector
from scotopic.simulators.single_pixel.projection import Projection, projection_of
from scotopic.testing.bench import LocalBench
from scotopic.testing.contract import DeviceContract

_SIDE = 16


def shown_masks(projection: Projection, side: int) -> NDArray[np.uint8]:
    """What the mirrors show in the middle of each of `side` x `side` cells of the region."""
    region, middles = projection.settings, (np.arange(side) + 0.5) / side
    shown = np.zeros((len(projection.entries), side, side), np.uint8)
    for masks in projection.masks():
        rows = np.digitize(region.region_top_px + middles * region.region_height_px, masks.row_edges)
        columns = np.digitize(region.region_left_px + middles * region.region_width_px, masks.column_edges)
        shown[masks.entries] = np.pad(masks.is_on, [(0, 0), (1, 1), (1, 1)])[:, rows][:, :, columns]
    return shown


class ProjectorContract(DeviceContract):
    """The rig is a single-pixel one whose region's sides are multiples of 16."""

    device: ClassVar[str] = "dmd"

    @pytest.fixture
    def projector(self, bench: LocalBench) -> Any:
        return bench.device(self.device)

    @pytest.fixture
    def projection(self, bench: LocalBench) -> Projection:
        return projection_of(bench.world)

    def _load(self, projector: Projector[Any], count: int) -> NDArray[np.uint8]:
        masks = np.random.default_rng(count).integers(0, 2, (count, _SIDE, _SIDE), np.uint8)
        shares: list[float] = []
        projector.load(masks, shares.append)
        assert shares == sorted(shares)
        assert all(0 <= share <= 1 for share in shares)
        return masks

    def test_is_a_projector_and_reads_back_what_frames_carry(self, projector: Projector[Any]) -> None:
        assert isinstance(projector, Projector)
        assert projector.readback().keys() >= ProjectorSettings.model_fields.keys() - {"driver"}

    def test_holds_as_many_masks_as_it_declares_and_replaces_them(
        self, projector: Projector[Any], projection: Projection
    ) -> None:
        for count in (projector.settings.capabilities.pattern_memory, 1):
            masks = self._load(projector, count)
            assert np.array_equal(shown_masks(projection, _SIDE), masks)

    def test_marks_each_exposure_and_keeps_the_masks_through_a_stop(
        self, projector: Projector[Any], projection: Projection
    ) -> None:
        masks, settings = self._load(projector, 5), projector.settings
        for exposures in (5, 3):
            projector.wake()
            projector.start(exposures)
            times_s = projection.last_run["start_s"] + np.linspace(0, 7 * settings.period_s, 7001)[1:]
            is_high = projection.marker(times_s)
            assert np.count_nonzero(np.diff(is_high, prepend=False)) == 2 * exposures
            high_us = is_high.mean() * 7e6 * settings.period_s
            assert high_us == pytest.approx(exposures * settings.exposure_us, rel=0.02)
            projector.make_safe()
            assert not projection.is_showing()
            assert np.array_equal(shown_masks(projection, _SIDE), masks)

    def test_a_loop_pauses_for_one_exposure_after_each_round(
        self, projector: Projector[Any], projection: Projection
    ) -> None:
        if not projector.settings.capabilities.can_loop:
            pytest.skip("the projector cannot loop")
        self._load(projector, 3)
        projector.wake()
        projector.loop()
        settings = projector.settings
        middles_s = np.arange(12) * settings.period_s + settings.exposure_us * 0.5e-6
        is_high = projection.marker(projection.last_run["start_s"] + middles_s)
        assert is_high.tolist() == [True, True, True, False] * 3
        projector.make_safe()
        assert not projection.is_showing()

    def test_a_change_reaches_the_next_upload(
        self, bench: LocalBench, projector: Projector[Any], projection: Projection
    ) -> None:
        self._load(projector, 2)
        longer_us = 2 * projector.settings.exposure_us
        bench.set({f"devices.{self.device}.exposure_us": longer_us})
        bench.apply_changes()
        self._load(projector, 2)
        assert projection.entries["exposure_us"].tolist() == [longer_us] * 2
