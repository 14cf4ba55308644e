"""What a bench provides for alignment, under its name in the entry point group `scotopic.alignments`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from numpy.typing import NDArray

from scotopic.client.wire import Message
from scotopic.config.rig import Rig

_PREFIXES = {-3: "n", -2: "µ", -1: "m", 0: "", 1: "k", 2: "M", 3: "G"}


@dataclass(frozen=True)
class Gauge:
    value: float
    unit: str
    is_peaked: bool = False
    """The operator wants it as high as it will go."""
    alarm: str = ""
    """What is wrong with so high a value."""

    @property
    def text(self) -> str:
        """The digits, a space and the unit. Shares are shown in percent."""
        if self.unit == "share":
            return f"{100 * self.value:.2f}"[:5] + " %"
        if not self.unit:
            return f"{self.value:.4f}"
        rounded = float(f"{self.value:.4g}")
        power = max((power for power in _PREFIXES if abs(rounded) >= 1000**power), default=0)
        return f"{rounded / 1000**power:#.4g} {_PREFIXES[power]}{self.unit}"

    def against(self, best: Self) -> str:
        share = f"{self.value / best.value:.0%} of " if 0 <= self.value <= best.value > 0 else ""
        return f"{share}best {best.text}"


@dataclass(frozen=True, eq=False)
class Curve:
    title: str
    x: NDArray[Any]
    y: NDArray[Any]
    x_label: str
    y_label: str


@dataclass(frozen=True, eq=False)
class Reading:
    gauges: Mapping[str, Gauge]
    """By name, the most important first."""
    interval_s: float
    """When the next is due."""
    curve: Curve | None = None
    picture: NDArray[Any] | None = None
    """(row, column) or (row, column, colour), in proportion to the light."""
    white_balance: tuple[float, ...] | None = None


@dataclass(frozen=True)
class Knob:
    """A live setting that the operator turns by clicks."""

    label: str
    key: str
    turned: Callable[[Any, int], Any]
    """From the setting's value and a number of clicks, its next value."""
    shown: Callable[[Any], str]

    @classmethod
    def stepping(cls, label: str, key: str, step: int, unit: str = "") -> Self:
        return cls(label, key, lambda value, clicks: value + step * clicks, f"{{:g}} {unit}".rstrip().format)


class Aid(ABC):
    """It is made from the rig in force, and raises `ScotopicError` if it cannot align that."""

    pipelines: ClassVar[Mapping[str, Any]] = {}
    """All that a daemon needs which is launched only to be aligned."""

    topic: str
    """The messages that `read` takes."""
    changes: dict[str, Any]
    """The live settings that put the bench into this mode."""
    knobs: list[Knob]

    @abstractmethod
    def __init__(self, rig: Rig) -> None: ...

    @abstractmethod
    def read(self, message: Message) -> Reading | None:
        """None if the message measures nothing."""
