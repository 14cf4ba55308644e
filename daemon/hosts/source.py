"""What the acquisition process reads from: devices or a recording."""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Generator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

from scotopic.config.frames import Meta, Output, RawBlock
from scotopic.daemon.hosts.host import Json
from scotopic.drivers import SessionStopped


@dataclass(frozen=True)
class Activity:
    part: str
    text: str
    within_s: float
    progress: float | None
    since_s: float


class Sink(Protocol):
    """The acquisition loop, as the source's thread sees it. Calls take effect in order."""

    def send_asset(self, name: str, asset: Output) -> None: ...
    def send_truth(self, name: str, truth: Output, cycle: int) -> None: ...
    def send_change(self, sections: Meta, readback: Meta, waiting: Sequence[Future[Json]]) -> None: ...
    def replay_change(self, changes: Meta, readback: Meta) -> None: ...
    def warn(self, part: str, message: str) -> None: ...


class Source(ABC):
    """Other threads touch only `activity`, `began_s`, `resumed`, `stopping` and `request_change`."""

    lossless = False
    """Whether it can wait for slow consumers."""

    def __init__(self, sink: Sink) -> None:
        self.sink = sink
        self.stopping = threading.Event()
        self.activity: Activity | None = None
        self.began_s: float | None = None
        self.resumed: Path | None = None
        """The recording whose stopped cycle the next session completes."""

    @abstractmethod
    def open(self) -> None: ...

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def describe(self) -> Json:
        """`devices` (identities) and `settings` (read-back values), each by device."""

    @abstractmethod
    def blocks(self) -> Generator[RawBlock, None, None]:
        """One session."""

    @abstractmethod
    def request_change(self, sections: Meta, done: Future[Json]) -> None:
        """Queue whole sections of the rig. Each request includes those that still wait."""

    def tend(self) -> None:  # noqa: B027 - a recording needs no care
        """Called now and then between sessions."""

    def expect(self, device: str, activity: str, within_s: float, progress: float | None = None) -> None:
        self.activity = Activity(device, activity, within_s, progress, time.monotonic())
        if self.stopping.is_set():
            raise SessionStopped

    def start_clock(self) -> None:
        self.began_s = self.began_s or time.monotonic()

    def wait(self, duration_s: float) -> None:
        if self.activity:
            self.activity = replace(self.activity, within_s=self.activity.within_s + duration_s)
        if self.stopping.wait(duration_s):
            raise SessionStopped
