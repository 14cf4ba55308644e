"""How a bench turns its devices into raw frames."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable, Mapping
from typing import Any, Protocol, TypeVar, cast

from scotopic.config.frames import Output, RawBlock
from scotopic.config.rig import Rig

_Kind = TypeVar("_Kind")


class SessionStopped(Exception):  # noqa: N818 - a request, not an error
    """Raised inside a sequence when the operator stops the session. Let it pass, cleaning up in `finally`."""


class Session(Protocol):
    """What the daemon offers a running sequence."""

    @property
    def rig(self) -> Rig:
        """The settings in force. They change only inside `apply_changes`."""

    def apply_changes(self) -> bool:
        """Hand pending `set` requests to the devices and to `rig`. True if there were any.

        Call it wherever the bench can take a change: between blocks, sweeps or scans.
        """

    def expect(self, device: str, activity: str, within_s: float, progress: float | None = None) -> None:
        """Say what happens next, such as `("camera", "exposing", 12)`, with `progress` from 0 to 1.

        If neither a block nor another `expect` follows in time, the daemon reports that device as hung and
        ends the process. Raises `SessionStopped` if a stop is pending.
        """

    def start_clock(self) -> None:
        """Say that start-up is over. The first call, or else the first block, starts the duration."""

    def wait(self, duration_s: float) -> None:
        """Sleep, but raise `SessionStopped` as soon as a stop is pending."""

    def warn(self, device: str, message: str) -> None:
        """Tell the operator of something that does not end the session."""

    def attach(self, name: str, asset: Output) -> None:
        """Give pipelines, the recording and late subscribers something that the next blocks refer to."""


class Sequence(ABC):
    """One bench's way of acquiring. The object lives as long as its open devices."""

    def __init__(self, rig: Rig, devices: Mapping[str, Any]) -> None:
        """Compile kernels and prepare here, so that a session starts at once. Nothing may emit or move."""
        self.devices = devices

    def device(self, name: str, kind: type[_Kind]) -> _Kind:
        """The open device, or its guardian's proxy, typed as the kind that the rig's check has ensured."""
        return cast(_Kind, self.devices[name])

    @abstractmethod
    def acquire(self, session: Session) -> Generator[RawBlock, None, None]:
        """Yield one session's blocks, cycle after cycle, until the daemon closes the generator."""

    def resume(self, session: Session, taken: Iterable[RawBlock]) -> Generator[RawBlock, None, None]:
        """As `acquire`, but the first cycle repeats a stopped cycle's blocks and takes only what they lack.

        It is called only if the sequence's settings have `resume_keys`.
        """
        raise NotImplementedError
