"""A task of the emulated card: its channels, and the sample clock that paces them."""

import time
from collections.abc import Callable, Mapping
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from scotopic.simulators.ni_daqmx.cards import CardModel

_CONTINUOUS, _FINITE = 10123, 10178
_RETRIGGERABLE, _BUFFER_SIZE = 0x190F, 0x186C

EdgeFinder = Callable[[str, float, float], NDArray[np.float64]]
"""The times of the rising edges on a pin such as `PFI0`, between two times of `time.perf_counter`."""


class DaqmxError(Exception):
    """A DAQmx status. Which code a real device gives for each misuse is not documented."""

    def __init__(self, code: int, message: str, samples_read: int | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.samples_read = samples_read


def refuse_property() -> NoReturn:
    raise DaqmxError(-200452, "Specified property is not supported by the device or by the task.")


def refuse_value() -> NoReturn:
    raise DaqmxError(-200077, "Requested value is not a supported value for this property.")


class Channels:
    """What a task measures or drives. An emulator makes these when a call adds a task's first channel."""

    def __init__(self, converter: str, names: list[str]) -> None:
        self.converter = converter
        """`ai`, `ao`, `do` or a counter such as `ctr0`. Only one running task can have each."""
        self.names = names

    def highest_rate_hz(self, card: CardModel) -> float:
        if self.converter != "ai":
            return card.output_rate_hz if self.converter == "ao" else card.digital_rate_hz
        if card.is_simultaneous or len(self.names) == 1:
            return card.single_input_rate_hz
        return card.shared_input_rate_hz / len(self.names)

    def attributes(self, task: "Task") -> Mapping[int, Any]:
        """Further properties of the task, its channels and its streams, by NI's numbers."""
        return {}

    def set_attribute(self, number: int, value: Any) -> None:
        refuse_property()

    def on_start(self, task: "Task") -> None:
        """Raise to refuse the start."""

    def on_stop(self, task: "Task") -> None:
        """`task.ticks()` is now final."""


class Task:
    """Its clock is the card's own, a pin's or another task's. Times are those of `time.perf_counter`."""

    def __init__(self, card: CardModel, find_edges: EdgeFinder) -> None:
        self._card, self._find_edges = card, find_edges
        self.channels: Channels | None = None
        self.rate_hz = 1000.0
        self.is_timed = False
        self.clock_source = ""
        """Empty for the card's own clock, or a terminal such as `PFI0` or `ao/SampleClock`."""
        self.start_trigger = ""
        self.finite_samples: int | None = None
        self.buffer_samples = 1000
        self.is_running = False
        self.started_s = 0.0
        self.missed_ticks = 0
        """Of a borrowed clock, whose owner was started first."""
        self._is_retriggerable = False
        self._clock_owner: Task | None = None
        self._edges_s: list[float] = []
        """Each tick of a pin's clock, or the start of each burst of the card's own."""
        self._watched_until_s = 0.0
        self._final_ticks = 0

    def set_timing(self, rate_hz: float, source: str, mode: int, samples: int) -> None:
        self.require_stopped()
        timebase_hz = self._card.timebase_hz
        if mode not in (_CONTINUOUS, _FINITE) or not timebase_hz / 2**32 <= rate_hz <= timebase_hz:
            refuse_value()
        self.rate_hz = rate_hz if source else timebase_hz / int(timebase_hz / rate_hz)
        self.clock_source, self.is_timed = source, True
        self.finite_samples = samples if mode == _FINITE else None
        least = 1000 if rate_hz <= 100 else 10_000 if rate_hz <= 10_000 else 100_000
        self.buffer_samples = samples if mode == _FINITE else max(samples, least)

    def attributes(self) -> Mapping[int, Any]:
        channels = self.require_channels()
        return {
            0x1344: self.rate_hz,
            0x22C8: channels.highest_rate_hz(self._card),
            _BUFFER_SIZE: self.buffer_samples,
            _RETRIGGERABLE: self._is_retriggerable,
            **dict.fromkeys((0x217B, 0x217E), len(channels.names)),
            **channels.attributes(self),
        }

    def set_attribute(self, number: int, value: Any) -> None:
        self.require_stopped()
        if number == _BUFFER_SIZE:
            self.buffer_samples = value
        elif number == _RETRIGGERABLE and self._card.can_retrigger:
            self._is_retriggerable = value
        else:
            self.require_channels().set_attribute(number, value)

    def require_stopped(self) -> None:
        if self.is_running:
            raise DaqmxError(-200479, "Specified operation cannot be performed while the task is running.")

    def require_channels(self) -> Channels:
        if self.channels is None:
            raise DaqmxError(-200478, "There are no channels in the task.")
        return self.channels

    def verify(self) -> None:
        channels = self.require_channels()
        if not self.is_timed:
            return
        if channels.converter.startswith("ctr") and not self.clock_source:
            raise DaqmxError(-200303, "External sample clock source must be specified for this application.")
        if not (highest_hz := channels.highest_rate_hz(self._card)):
            refuse_value()
        if self.rate_hz > highest_hz:
            is_shared = channels.converter == "ai" and len(channels.names) > 1
            raise DaqmxError(-200081 if is_shared else -200332, "Sample rate exceeds the maximum.")

    def start(self, clock_owner: "Task | None") -> None:
        self.started_s = self._watched_until_s = time.perf_counter()
        self._edges_s = [] if self.clock_source or self.start_trigger else [self.started_s]
        self._clock_owner, self.missed_ticks = clock_owner, clock_owner.ticks() if clock_owner else 0
        self.require_channels().on_start(self)
        self.is_running = True

    def follow(self, owner: "Task") -> None:
        """Take the clock of a task that has just started, if this one is waiting for it."""
        if not self._clock_owner and self.clock_source == f"{owner.require_channels().converter}/SampleClock":
            self._clock_owner = owner

    def stop(self) -> None:
        if self.is_running:
            self._final_ticks, self.is_running = self.ticks(), False
            self.require_channels().on_stop(self)

    def ticks(self) -> int:
        """Samples clocked since the start."""
        if not self.is_running:
            return self._final_ticks
        now_s, burst = time.perf_counter(), self.finite_samples
        self._watch_pin(now_s)
        if self._clock_owner:
            count = self._clock_owner.ticks() - self.missed_ticks
        elif self.clock_source or not self._edges_s:
            count = len(self._edges_s)
        else:
            count = int((now_s - self._edges_s[-1]) * self.rate_hz)
            if burst:
                return (len(self._edges_s) - 1) * burst + min(count, burst)
        return min(count, burst or count)

    def tick_times_s(self, indices: NDArray[np.int64]) -> NDArray[np.float64]:
        """When those samples were clocked."""
        if self._clock_owner:
            return self._clock_owner.tick_times_s(indices + self.missed_ticks)
        if self.clock_source:
            return np.take(self._edges_s, indices)
        if not self._is_retriggerable:
            return self._edges_s[0] + indices / self.rate_hz
        bursts, places = np.divmod(indices, self.finite_samples or np.iinfo(np.int64).max)
        times_s: NDArray[np.float64] = np.take(self._edges_s, bursts) + places / self.rate_hz
        return times_s

    def is_done(self) -> bool:
        return not self.is_running or self.ticks() == self.last_tick()

    def last_tick(self) -> int | None:
        """None for a task that goes on until it is stopped."""
        return None if self._is_retriggerable else self.finite_samples

    def _watch_pin(self, now_s: float) -> None:
        since_s, self._watched_until_s = self._watched_until_s, now_s
        if self.clock_source.startswith("PFI"):
            self._edges_s += self._find_edges(self.clock_source, since_s, now_s).tolist()
        elif self.start_trigger and not self.clock_source and (self._is_retriggerable or not self._edges_s):
            burst_s = (self.finite_samples or np.inf) / self.rate_hz if self._is_retriggerable else np.inf
            for edge_s in self._find_edges(self.start_trigger, since_s, now_s).tolist():
                if not self._edges_s or edge_s >= self._edges_s[-1] + burst_s:
                    self._edges_s.append(edge_s)
