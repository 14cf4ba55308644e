"""Synthetic aperture integral imaging: step the camera over a grid, and publish each view as it is taken."""

import itertools
import time
from collections import Counter
from collections.abc import Generator, Iterable
from dataclasses import replace
from typing import cast

import numpy as np

from scotopic.config.errors import DeviceError
from scotopic.config.frames import RawBlock
from scotopic.config.integral.devices import CameraSettings, PositionerSettings, Span
from scotopic.config.integral.mounting import Point, distance_along
from scotopic.config.integral.photo import Photo
from scotopic.config.integral.sequence import IntegralSequenceSettings
from scotopic.config.integral.view import CAMERA, LIVE_STREAM, STAGE, VIEWS_STREAM, ViewMeta
from scotopic.drivers.kinds.camera import Camera, PassingError
from scotopic.drivers.kinds.positioner import Positioner
from scotopic.drivers.sequences.integral.mover import Mover
from scotopic.drivers.sequences.integral.picture_quality import clipped_share, sharpness
from scotopic.drivers.sequences.integral.scan_path import Viewpoint, serpentine
from scotopic.drivers.sequences.sequence import Sequence, Session

_RETRY_PAUSE_S = 0.1
_LEVELS = ("white_level", "white_balance", "electrons_per_count")
_MOST_UNATTENDED_RELEASES = 150


class IntegralSequence(Sequence):
    def acquire(self, session: Session) -> Generator[RawBlock, None, None]:
        return self._scanner(session).cycles(0)

    def resume(self, session: Session, taken: Iterable[RawBlock]) -> Generator[RawBlock, None, None]:
        scanner = self._scanner(session)
        yield from scanner.scan(0, taken)
        yield from scanner.cycles(1)

    def _scanner(self, session: Session) -> "_Scanner":
        mover = Mover(session, self.device(STAGE, Positioner[PositionerSettings]))
        return _Scanner(session, self.device(CAMERA, Camera[CameraSettings]), mover)


class _Scanner:
    """One session's scans and live views."""

    def __init__(self, session: Session, camera: Camera[CameraSettings], mover: Mover) -> None:
        self._session = session
        self._camera = camera
        self._mover = mover
        self._next_frame: Counter[str] = Counter()
        self._missing_in_a_row = 0
        self._view_shape: tuple[int, ...] = (0, 0, 3)
        self._jogged_mm: Point | None = None

    @property
    def _grid(self) -> IntegralSequenceSettings:
        return cast(IntegralSequenceSettings, self._session.rig.sequence)

    def cycles(self, first: int) -> Generator[RawBlock, None, None]:
        unattended = 0
        for cycle in itertools.count(first):
            self._session.expect(CAMERA, "applying settings", self._camera.settings.patience_s, 0.0)
            if self._session.apply_changes():
                unattended = 0
            if not self._grid.live_view:
                yield from self.scan(cycle)
            elif unattended < _MOST_UNATTENDED_RELEASES:
                unattended += self._camera.settings.has_mechanical_shutter
                yield from self._live_view(cycle)
            else:
                reason = f"no setting has changed for {unattended} pictures, and each wears the shutter"
                self._session.warn(CAMERA, f"the live view ends, because {reason}")
                return

    def scan(self, cycle: int, taken: Iterable[RawBlock] = ()) -> Generator[RawBlock, None, None]:
        """The views that are already `taken` are published again, in place of new ones."""
        grid, mover = self._grid, self._mover
        mover.progress, self._jogged_mm = 0.0, None
        travel_mm = mover.travel_mm()
        for axis, span in enumerate(travel_mm):
            if problem := grid.overrun(axis, span):
                raise DeviceError(problem, "Shrink the grid or its pitch, or move `centre_mm`.", STAGE)
        centre_mm = self._centre_mm(travel_mm)
        left = list(serpentine(grid, grid.geometry(self._camera.settings), centre_mm))
        views = len(left)
        for block in taken:
            meta = ViewMeta.from_meta(block.meta)
            if (viewpoint := Viewpoint(meta.row, meta.column, meta.commanded_mm)) not in left:
                problem = (
                    f"the stopped scan has a view from {list(meta.commanded_mm)}, which is off this grid"
                )
                raise DeviceError(problem, "Give the stage the travel that it had then.", STAGE)
            left.remove(viewpoint)
            meta = meta.model_copy(update={"taken_s": meta.taken_s or block.time_s})
            carried = replace(block, time_s=time.time(), loss_reason="", meta=meta.to_meta())
            yield self._numbered(carried, cycle, ends_cycle=not left)
        mover.home_if_needed()
        self._session.start_clock()
        while left:
            mover.progress = (views - len(left)) / views
            viewpoint = left.pop(0)
            mover.go_to(viewpoint.position_mm, grid.backlash_mm, grid.settle_s)
            yield from self._view(VIEWS_STREAM, viewpoint, centre_mm, cycle, ends_cycle=not left)

    def _live_view(self, cycle: int) -> Generator[RawBlock, None, None]:
        grid, mover = self._grid, self._mover
        mover.progress = 0.0
        travel_mm = mover.travel_mm()
        x_mm, y_mm = (grid.jogged_on(axis, span) for axis, span in enumerate(travel_mm))
        # Only the controller may know its limits, and then no check of the rig has refused the jog.
        target_mm = float(np.clip(x_mm, *travel_mm[0])), float(np.clip(y_mm, *travel_mm[1]))
        if (x_mm, y_mm) != self._jogged_mm:
            if (x_mm, y_mm) != target_mm:
                self._session.warn(STAGE, "the jog ends at the limit of the travel")
            mover.home_if_needed()
            mover.go_to(target_mm, 0.0, grid.settle_s)
            self._jogged_mm = x_mm, y_mm
        self._session.start_clock()
        started_s, viewpoint = time.monotonic(), Viewpoint(0, 0, target_mm)
        yield from self._view(LIVE_STREAM, viewpoint, self._centre_mm(travel_mm), cycle, ends_cycle=True)
        self._session.wait(max(started_s + self._camera.settings.live_interval_s - time.monotonic(), 0))

    def _centre_mm(self, travel_mm: list[Span]) -> Point:
        return self._grid.centre_on(0, travel_mm[0]), self._grid.centre_on(1, travel_mm[1])

    def _view(
        self, stream: str, viewpoint: Viewpoint, centre_mm: Point, cycle: int, *, ends_cycle: bool
    ) -> Generator[RawBlock, None, None]:
        photo = self._photograph(viewpoint)
        time_s = time.time()
        # Read again, so that a stage that was disturbed during the exposure is caught too.
        meta = self._describe(viewpoint, centre_mm, self._mover.position_near(viewpoint.position_mm))
        if isinstance(photo, Photo):
            self._missing_in_a_row, self._view_shape = 0, photo.pixels.shape
            data, loss_reason = np.ascontiguousarray(photo.pixels[None], np.float32), ""
            levels = {name: getattr(photo, name) for name in _LEVELS}
            quality = {"sharpness": sharpness(photo), "clipped_share": clipped_share(photo)}
            meta = ViewMeta.model_validate(dict(meta) | levels | quality)
        else:
            self._missing_in_a_row += 1
            data, loss_reason = np.empty((0, *self._view_shape), np.float32), photo.problem
        unit = self._camera.settings.unit
        block = RawBlock(CAMERA, stream, data, 0, time_s, unit, cycle, False, loss_reason, meta.to_meta())
        yield self._numbered(block, cycle, ends_cycle=ends_cycle)
        if isinstance(photo, PassingError) and self._missing_in_a_row >= self._grid.max_missing_in_a_row:
            problem = f"{self._missing_in_a_row} views in a row failed: {photo.problem}"
            raise DeviceError(problem, photo.advice, CAMERA)

    def _numbered(self, block: RawBlock, cycle: int, *, ends_cycle: bool) -> RawBlock:
        """A missing view takes up a number too."""
        self._next_frame[block.stream] += 1
        first_frame = self._next_frame[block.stream] - block.frame_count
        return replace(block, first_frame=first_frame, cycle=cycle, ends_cycle=ends_cycle)

    def _photograph(self, viewpoint: Viewpoint) -> Photo | PassingError:
        """The picture, or the last reason why there is none."""
        retries_left = self._grid.retries
        while True:
            within_s = self._camera.readback()["exposure_s"] + self._camera.settings.patience_s
            self._session.expect(CAMERA, "exposing", within_s, self._mover.progress)
            try:
                return self._camera.capture()
            except PassingError as error:
                fate = "trying again" if retries_left else "marked missing"
                where = f"row {viewpoint.row}, column {viewpoint.column}"
                self._session.warn(CAMERA, f"{where}: {error.problem}; {fate}")
                if not retries_left:
                    self._session.expect(
                        CAMERA, "checking", self._camera.settings.patience_s, self._mover.progress
                    )
                    self._require_camera()
                    return error
            retries_left -= 1
            self._session.wait(_RETRY_PAUSE_S)

    def _require_camera(self) -> None:
        """A camera that cannot even tell its settings is gone, and further views are pointless."""
        try:
            self._camera.check()
        except PassingError as error:
            raise DeviceError(error.problem, error.advice, CAMERA) from error

    def _describe(self, viewpoint: Viewpoint, centre_mm: Point, at_mm: Point) -> ViewMeta:
        readback = self._camera.readback()
        return ViewMeta(
            row=viewpoint.row,
            column=viewpoint.column,
            geometry=self._grid.geometry(self._camera.settings),
            commanded_mm=viewpoint.position_mm,
            measured_mm=at_mm,
            offset_mm=(
                round(distance_along(self._grid.camera_down, at_mm, centre_mm), 6),
                round(distance_along(self._grid.camera_right, at_mm, centre_mm), 6),
            ),
            exposure_s=readback["exposure_s"],
            iso=readback.get("iso"),
        )
