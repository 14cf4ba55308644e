"""What a view can put on the screen. These only describe: the painter does the work, and only on change."""

from dataclasses import dataclass
from typing import Any, Literal

from numpy.typing import NDArray


@dataclass(frozen=True, kw_only=True, eq=False)
class Figure:
    key: str
    """The same from one update to the next."""
    title: str
    caption: str = ""
    span: float = 1.0
    """Its share of the row's width."""
    tone: Literal["", "bad", "stale"] = ""


@dataclass(frozen=True, kw_only=True, eq=False)
class Note(Figure):
    text: str


@dataclass(frozen=True, kw_only=True, eq=False)
class Meter(Note):
    """A number, as large as its place allows."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Picture(Figure):
    """(row, column) with a colour bar, or (row, column, colour). A click or drag picks (column, row)."""

    data: NDArray[Any]
    as_map: bool
    """Light is grey, from zero. A map, such as depth, is coloured over the range that it has."""
    unit: str = ""
    scale_of: str | None = None
    """The key of an earlier picture whose limits this one shares."""
    confidence: NDArray[Any] | None = None
    """Of each value, from 0 to 1. Doubtful values are black, and do not set the limits."""
    marker: tuple[int, int] | None = None
    white_balance: tuple[float, ...] | None = None


@dataclass(frozen=True, kw_only=True, eq=False)
class Labels(Figure):
    """Classes in colour over a picture of light."""

    labels: NDArray[Any]
    backdrop: NDArray[Any] | None


@dataclass(frozen=True, kw_only=True, eq=False)
class Cells(Figure):
    """A grid whose cells fill in."""

    filled: NDArray[Any]


@dataclass(frozen=True, eq=False)
class Line:
    values: NDArray[Any]
    x: tuple[float, float] | NDArray[Any] = (0.0, 1.0)
    """The first value's position and the step, or every position."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Plot(Figure):
    """A click picks (x, y) in the axes' units."""

    line: Line
    x_label: str
    y_label: str
    from_zero: bool = True
    shading: Line | None = None
    """The plot is shaded where this is not zero."""
    band: tuple[float, float] | None = None
    """A stretch of x to outline."""
    marks: tuple[tuple[str, float, float], ...] = ()
    """Named stretches of x, or places if they have no length. The axis grows to take them in."""
    headline: str = ""
    """A figure to be read from across the room."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Cloud(Figure):
    """A depth map, or a stack of them, as points that the operator can turn."""

    depth: NDArray[Any]
    unit: str
    scale_of: str


Rows = list[list[Figure]]
