"""What every driver provides."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Generic, TypeVar

from scotopic.config.frames import Meta
from scotopic.config.settings import DeviceSettings

SettingsT = TypeVar("SettingsT", bound=DeviceSettings)


class Device(ABC, Generic[SettingsT]):
    """One instrument. Failures are `DeviceError`s, every wait has a deadline, and one thread calls at a time.

    The constructor touches nothing, and vendor packages are imported in `open`. A device stays open across
    sessions. After a fault the daemon closes it and opens a new object.
    """

    guarded: ClassVar[bool] = False
    """Whether the device can do harm when left alone, as a laser or a moving stage can.

    It then lives in a guardian process and sequences get a proxy. So its public methods take and return JSON
    values only, and apart from `open` none waits for the hardware to finish: start, then poll.
    """

    def __init__(self, settings: SettingsT, link: Any = None) -> None:
        """`link` is what an emulator offers in place of the vendor library, port or USB handle."""
        self.settings = settings
        self.link = link

    @classmethod
    def discover(cls, link: Any = None) -> list[str]:
        """For `scotopic doctor`: the instruments or the library that this driver can see, a line for each.

        It opens nothing, as a daemon may be running. It raises if a library or a permission is missing.
        """
        return []

    @abstractmethod
    def open(self) -> None:
        """Connect, make the device safe and apply `settings`. Nothing emits or moves."""

    @abstractmethod
    def close(self) -> None:
        """Make the device safe and let go of it, even if the first step raises. Harmless when closed."""

    @abstractmethod
    def configure(self, settings: SettingsT) -> None:
        """Apply changed settings to the open device, and keep them in `self.settings`."""

    @abstractmethod
    def identity(self) -> Meta:
        """Model, serial number and versions, as far as the device tells them."""

    @abstractmethod
    def readback(self) -> Meta:
        """The values in force as the device last reported them, with no traffic. Frames carry these."""

    @abstractmethod
    def check(self) -> None:
        """Ask the device whether it is well, and raise if not. Guardians call this several times a second."""

    def answers(self) -> Meta:
        """For `scotopic doctor --exercise`: what this unit answers to the driver's own open questions.

        It is called last, after the exercise of the device's kind. Nothing may emit or move.
        """
        return {}

    def begin(self) -> None:
        """For a guarded device: a session begins, and no laser has been unlocked yet."""

    def make_safe(self) -> None:
        """Stop emission or motion and confirm it, or raise. It is called after every session."""


class Emitter(Device[SettingsT]):
    """A laser. Only its guardian calls `emit`, and only in an armed session."""

    guarded = True

    @abstractmethod
    def emit(self) -> None:
        """Start emission and confirm it, or raise with the device left safe."""
