"""What every emulator and scene provides."""

import time
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any, ClassVar

from scotopic.config.frames import Output
from scotopic.simulators.world import World


class Emulator(ABC):
    """Stands in for one device at the lowest known seam.

    One object is made in the scene process, for `serve`, and another in the driver's process, for `connect`.
    Whatever both need, or must survive the driver, lives in `world`. The constructor stays cheap.
    """

    faults: ClassVar[tuple[str, ...]] = ()
    """What `World.inject` can do to it. The usual ones are `unplugged`, `silent`, `garbled` and `hung`."""

    def __init__(self, name: str, world: World) -> None:
        self.name = name
        self.world = world

    def serve(self, cleanup: ExitStack) -> None:  # noqa: B027 - a shim with no server needs none
        """Power up: set the first state and start any server, whose shutdown goes on `cleanup`."""

    @abstractmethod
    def connect(self) -> Any:
        """The `link` for the driver's constructor."""

    def is_safe(self) -> bool:
        """Whether the emulated hardware is neither emitting nor moving. Any process may ask."""
        return True

    def has_fault(self, fault: str) -> bool:
        return self.world.has_fault(self.name, fault)

    def hang_if_told(self) -> None:
        """Block like a stuck vendor call for as long as the fault `hung` is injected."""
        while self.has_fault("hung"):
            time.sleep(0.02)


class Scene(ABC):
    """What a bench's emulators look at."""

    def __init__(self, world: World) -> None:
        self.world = world

    @abstractmethod
    def truth(self) -> Mapping[str, Output]:
        """The true scene of the cycle that just ended, under the names and shapes of the result outputs.

        It is called in the acquisition process between blocks, so it must be quick.
        """
