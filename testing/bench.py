"""A simulated bench in the calling process, for testing drivers, sequences and pipelines with no daemon."""

import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from scotopic.config.frames import Output, RawBlock, Result
from scotopic.config.overrides import with_changes
from scotopic.config.plugins import load_plugin
from scotopic.config.rig import Rig
from scotopic.config.rig_file import load_rig
from scotopic.config.rig_parser import check_rig, parse_rig
from scotopic.daemon.hosts.driver_factory import make_driver
from scotopic.drivers import Device, Emitter
from scotopic.simulators import World, temporary_hardware


class LocalBench:
    """Opens devices on first use, and plays the daemon's part as the sequence's `Session`."""

    def __init__(self, world: World, cleanup: ExitStack) -> None:
        self.world = world
        self.rig: Rig = world.rig
        self.assets: dict[str, Output] = {}
        self.warnings: list[str] = []
        self._cleanup = cleanup
        self._devices: dict[str, Device[Any]] = {}
        self._pending: Rig | None = None

    def device(self, name: str) -> Any:
        """The open driver."""
        if name not in self._devices:
            device = self._cleanup.enter_context(closing(make_driver(self.rig, name, self.world)))
            device.open()
            self._devices[name] = device
        return self._devices[name]

    def blocks(self, cycles: int, *, armed: bool = True) -> Iterator[RawBlock]:
        """Run one session."""
        sequence = self._sequence
        with ExitStack() as session:
            for device in self._devices.values():
                session.callback(device.make_safe)
                device.begin()
            for device in self._devices.values():
                if armed and isinstance(device, Emitter):
                    device.emit()
            for block in session.enter_context(closing(sequence.acquire(self))):
                yield block
                if block.ends_cycle and block.cycle + 1 >= cycles:
                    return

    def results(self, pipeline_name: str, blocks: list[RawBlock]) -> list[Result]:
        """What one of the rig's pipelines makes of `blocks`, given `assets`."""
        settings = self.rig.pipelines[pipeline_name]
        pipeline = load_plugin("pipelines", settings.pipeline)(settings, replace(self.rig, scene=None))
        pipeline.reset()
        for name, asset in self.assets.items():
            pipeline.attach(name, asset)
        return [pipeline.reconstruct() for block in blocks if pipeline.accumulate(block)]

    def truth(self) -> Mapping[str, Output]:
        truth: Mapping[str, Output] = self._scene.truth()
        return truth

    def set(self, changes: Mapping[str, Any]) -> None:
        """Change settings at the sequence's next `apply_changes`."""
        self._pending = check_rig(parse_rig(with_changes((self._pending or self.rig).to_document(), changes)))

    def apply_changes(self) -> bool:
        if self._pending is None:
            return False
        self.rig, self._pending = self._pending, None
        self.world.set_rig(self.rig)
        for name, device in self._devices.items():
            if device.settings != self.rig.devices[name]:
                device.configure(self.rig.devices[name])
        return True

    def expect(self, device: str, activity: str, within_s: float, progress: float | None = None) -> None:
        """There is no watchdog here."""

    def start_clock(self) -> None:
        """Nor is there a clock."""

    def wait(self, duration_s: float) -> None:
        time.sleep(duration_s)

    def warn(self, device: str, message: str) -> None:
        self.warnings.append(f"{device}: {message}")

    def attach(self, name: str, asset: Output) -> None:
        self.assets[name] = asset

    @cached_property
    def _sequence(self) -> Any:
        devices = {name: self.device(name) for name in self.rig.devices}
        return load_plugin("sequences", self.rig.bench)(self.rig, devices)

    @cached_property
    def _scene(self) -> Any:
        return load_plugin("scenes", self.rig.bench)(self.world)


@contextmanager
def local_bench(rig: str | Path | Rig, changes: Mapping[str, Any] | None = None) -> Iterator[LocalBench]:
    """Power up a simulated rig. `changes` are dotted keys, as for `--set`, and apply to a name or a path."""
    with ExitStack() as cleanup:
        checked = rig if isinstance(rig, Rig) else load_rig(rig, changes)
        world = cleanup.enter_context(temporary_hardware(checked))
        try:
            yield LocalBench(world, cleanup)
        finally:
            world.repair()
