"""Two mirrors that sweep a beam, and mark each line for a time tagger."""

from abc import abstractmethod
from typing import TypeVar

from scotopic.config.lidar.kinds import MirrorSettings
from scotopic.drivers.kinds.device import Device

_Settings = TypeVar("_Settings", bound=MirrorSettings)


class Mirrors(Device[_Settings]):
    """They follow `plan_pass` of `scotopic.config.lidar.scan`, over and over, with no help from a process.

    New settings wait for the next `load`. From `load` until `make_safe`, `check` raises if the mirrors have
    stood still for longer than a change of pass takes. That ends the session, and so locks the laser.
    """

    guarded = True

    def begin(self) -> None:
        """The beam must never find the mirrors at rest."""
        self.load("")
        self.run()

    @abstractmethod
    def load(self, revisit: str) -> float:
        """Stop, and glide to the start of that pass. Returns its tick in seconds, as the clock makes it."""

    @abstractmethod
    def run(self) -> None:
        """Repeat the pass that was loaded."""

    @abstractmethod
    def make_safe(self) -> None:
        """Stop, and glide to zero."""
