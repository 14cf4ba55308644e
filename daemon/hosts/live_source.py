"""Raw blocks from a rig's devices. This is the `Session` that a sequence sees."""

import time
from collections import deque
from collections.abc import Generator, Iterator, Mapping
from concurrent.futures import Future
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from scotopic.config.errors import ScotopicError, blaming
from scotopic.config.frames import CALIBRATION_PREFIX, Meta, Output, RawBlock
from scotopic.config.plugins import load_plugin
from scotopic.config.rig import Rig
from scotopic.config.rig_parser import parse_rig
from scotopic.daemon.calibration.found_settings import found_settings
from scotopic.daemon.hosts.device_lock import device_lock
from scotopic.daemon.hosts.driver_factory import make_driver
from scotopic.daemon.hosts.guardian_proxy import GuardianProxy
from scotopic.daemon.hosts.host import Json
from scotopic.daemon.hosts.source import Activity, Sink, Source
from scotopic.daemon.links.fault import Fault
from scotopic.daemon.storage.calibrations import CalibrationStore
from scotopic.drivers import Sequence, SessionStopped
from scotopic.simulators import Scene, World

_OPEN_S = 120.0
_COMPILE_S = 600.0
_DEVICE_CALL_S = 30.0
_NEXT_BLOCK_S = 10.0
_CHECK_EVERY_S = 5.0
_BLOCKS_AFTER_STOP = 4


class LiveSource(Source):
    def __init__(self, sink: Sink, rig: Rig, world: World | None, guardians: Mapping[str, Json]) -> None:
        super().__init__(sink)
        self.rig = rig
        self._world = world
        self._guardians = guardians
        self._devices: dict[str, Any] = {}
        self._identities: Json = {}
        self._changes: deque[tuple[Meta, Future[Json]]] = deque()
        self._cleanup = ExitStack()
        self._checked_s = 0.0

    def open(self) -> None:
        self._show_emulators(self.rig)
        for name, settings in self.rig.devices.items():
            self._note(name, "opening", _OPEN_S)
            with blaming(name):
                device: Any
                if name in self._guardians:
                    device = GuardianProxy(name, settings, **self._guardians[name])
                else:
                    self._cleanup.enter_context(device_lock(self.rig, name, self._world))
                    device = make_driver(self.rig, name, self._world)
                self._devices[name] = self._cleanup.enter_context(closing(device))
                device.open()
                self._identities[name] = device.identity()
        self._note("sequence", "preparing", _COMPILE_S)
        self._sequence: Sequence = load_plugin("sequences", self.rig.bench)(self.rig, self._devices)
        self._scene: Scene | None = None
        if self._world and self.rig.scene:
            self._scene = load_plugin("scenes", self.rig.bench)(self._world)
        self._checked_s = time.monotonic()

    def close(self) -> None:
        self._cleanup.close()

    def describe(self) -> Json:
        return {"devices": self._identities, "settings": self._readback()}

    def blocks(self) -> Generator[RawBlock, None, None]:
        for name, calibration in CalibrationStore(self.rig.name, simulated=self.rig.simulated).load().items():
            if not found_settings(calibration):
                self.attach(CALIBRATION_PREFIX + name, calibration)
        self._note("sequence", "starting", _DEVICE_CALL_S)
        with ExitStack() as session:
            for name in self._devices.keys() - self._guardians.keys():
                session.push(partial(self._make_safe, name))
            if self.resumed:
                blocks = self._sequence.resume(
                    self, session.enter_context(closing(self._carried(self.resumed)))
                )
            else:
                blocks = self._sequence.acquire(self)
            session.enter_context(closing(blocks))
            blocks_since_stop = 0
            while block := self._next_block(blocks):
                progress = self.activity.progress if self.activity else None
                self._note("acquisition", "handing over frames", _NEXT_BLOCK_S, progress)
                if block.ends_cycle and self._scene:
                    for name, truth in self._scene.truth().items():
                        self.sink.send_truth(name, truth, block.cycle)
                yield block
                if self._scene and block.first_frame == 0 and not block.ends_cycle:
                    self._note("simulator", "rendering the truth", _COMPILE_S, progress)
                    self._scene.truth()  # The first can be slow, and must not hold up a cycle's last block.
                self._note(block.device, "acquiring", _NEXT_BLOCK_S, progress)
                # What is measured already, such as a sweep's second stream, still goes out.
                blocks_since_stop += self.stopping.is_set()
                if blocks_since_stop > _BLOCKS_AFTER_STOP:
                    raise SessionStopped

    def _carried(self, recording: Path) -> Generator[RawBlock, None, None]:
        """A disk is far quicker than a device, so these blocks wait for the consumers as a replay's do."""
        from scotopic.daemon.recording.stopped_cycle import taken_blocks

        self.lossless = True
        try:
            self.expect("recording", "reading", _OPEN_S)
            for block in taken_blocks(recording):
                yield block
                self.expect("recording", "reading", _OPEN_S)
        finally:
            self.lossless = False

    def _next_block(self, blocks: Iterator[RawBlock]) -> RawBlock | None:
        try:
            return next(blocks, None)
        except SessionStopped:
            raise
        except Exception as error:
            # Lay the blame now, before cleaning up turns to other devices.
            raise Fault.from_error(self.activity.part if self.activity else "sequence", error) from error

    def _make_safe(self, device: str, _: object, leaving_with: BaseException | None, __: object) -> None:
        try:
            self._call(device, "make_safe")
        except ScotopicError:
            if not isinstance(leaving_with, Fault):
                raise

    def tend(self) -> None:
        self.apply_changes()
        if time.monotonic() - self._checked_s > _CHECK_EVERY_S:
            for name in self._devices.keys() - self._guardians.keys():
                self._call(name, "check")
            self._checked_s = time.monotonic()

    def request_change(self, sections: Meta, done: Future[Json]) -> None:
        self._changes.append((sections, done))

    def apply_changes(self) -> bool:
        requests = [self._changes.popleft() for _ in range(len(self._changes))]
        if not requests:
            return False
        before, sections, waiting = self.activity, requests[-1][0], [done for _, done in requests]
        wanted = parse_rig({**self.rig.to_document(), **sections})
        try:
            self._configure(wanted, self.rig)
        except ScotopicError as refusal:
            for done in waiting:
                done.set_exception(Fault.from_error("set", refusal))
            # If the device cannot go back either, that ends the session.
            self._configure(self.rig, wanted)
        else:
            self.rig = wanted
            self.sink.send_change(sections, self._readback(), waiting)
        self._note(before.part if before else "sequence", "changing settings", _DEVICE_CALL_S)
        return True

    def warn(self, device: str, message: str) -> None:
        self.sink.warn(device, message)

    def attach(self, name: str, asset: Output) -> None:
        self.sink.send_asset(name, asset)

    def _configure(self, wanted: Rig, present: Rig) -> None:
        self._show_emulators(wanted)
        for name, settings in wanted.devices.items():
            if settings != present.devices[name]:
                self._call(name, "configure", settings)

    def _show_emulators(self, rig: Rig) -> None:
        """A rig for real hardware has no scene, so under test its emulators keep their own."""
        if self._world:
            self._world.set_rig(replace(rig, simulated=True, scene=rig.scene or self._world.rig.scene))

    def _readback(self) -> Json:
        return {name: self._call(name, "readback") for name in self._devices}

    def _call(self, device: str, method: str, *arguments: object) -> Any:
        self._note(device, f"answering {method}", _DEVICE_CALL_S)
        with blaming(device):
            return getattr(self._devices[device], method)(*arguments)

    def _note(self, part: str, text: str, within_s: float, progress: float | None = None) -> None:
        """Set the watchdog for a step that a pending stop must not interrupt."""
        self.activity = Activity(part, text, within_s, progress, time.monotonic())
