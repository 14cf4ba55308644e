"""Powers up a rig's emulators, and connects drivers to them."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from scotopic.config.plugins import load_plugin
from scotopic.config.rig import Rig
from scotopic.simulators.emulator import Emulator
from scotopic.simulators.world import World


def make_emulator(world: World, device: str) -> Emulator:
    emulator: Emulator = load_plugin("emulators", world.rig.devices[device].driver)(device, world)
    return emulator


@contextmanager
def simulated_hardware(rig: Rig, folder: Path) -> Iterator[World]:
    """Serve every emulator of `rig` from this process, keeping their state in `folder`."""
    world = World(folder)
    world.set_rig(rig)
    with ExitStack() as cleanup:
        for device in rig.devices:
            make_emulator(world, device).serve(cleanup)
        cleanup.callback(world.repair)
        yield world
