"""The values that a scan steps through."""

import json
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

from scotopic.config.errors import InputError, ScotopicError
from scotopic.config.frames import Meta
from scotopic.config.overrides import full_key, parse_assignments

MAX_POINTS = 10_000
_MAX_KEYS = 12

Place = tuple[int, ...]


@dataclass(frozen=True)
class Grid:
    axes: Mapping[str, Sequence[Any]]
    """By key, as the user wrote it. The last changes fastest."""

    @classmethod
    def parse(cls, assignments: Sequence[str]) -> "Grid":
        if not 0 < len(assignments) <= _MAX_KEYS:
            raise InputError(f"a scan takes 1 to {_MAX_KEYS} settings, each as KEY=LIST")
        axes: dict[str, list[Any]] = {}
        for assignment in assignments:
            key, _, text = (part.strip() for part in assignment.partition("="))
            if not (key and text):
                raise InputError(
                    f"{assignment!r:.80} is not KEY=LIST; write KEY=1,2,5 or KEY=START:STOP:COUNT"
                )
            if key in axes:
                raise InputError(f"{key}: is given twice; put all its values in one list")
            axes[key] = values = _steps(key, text) or _listed(text)
            _refuse_if_huge(math.prod(map(len, axes.values())))
            if len({repr(float(one)) if type(one) is int else repr(one) for one in values}) < len(values):
                raise InputError(
                    f"{key}: a value comes twice; give each once, and measure longer with --frames"
                )
        return cls(axes)

    @property
    def shape(self) -> Place:
        return tuple(map(len, self.axes.values()))

    def places(self) -> Iterator[Place]:
        return product(*map(range, self.shape))

    def at(self, place: Place) -> dict[str, Any]:
        return {key: values[index] for (key, values), index in zip(self.axes.items(), place, strict=True)}

    def full_keys(self, rig: Meta) -> list[str]:
        keys = [full_key(rig, key) for key in self.axes]
        if twice := [key for key in keys if keys.count(key) > 1]:
            raise InputError(f"{twice[0]}: is given twice; put all its values in one list")
        return keys

    def check(self, check_point: Callable[[dict[str, Any]], object]) -> None:
        """Every point, since values that each pass may conflict. The corners are the likeliest to fail."""
        corners = product(*({0, length - 1} for length in self.shape))
        for place in dict.fromkeys([*corners, *self.places()]):
            try:
                check_point(self.at(place))
            except ScotopicError as error:
                raise InputError(f"the scan has not begun, because at {self.label(place)}: {error}") from None

    def label(self, place: Place) -> str:
        return " ".join(f"{key}={value_label(value):.80}" for key, value in self.at(place).items())


def value_label(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _listed(text: str) -> list[Any]:
    try:
        return list(json.loads(f"[{text}]"))
    except (ValueError, RecursionError):
        return [parse_assignments([f"value={word}"])["value"] for word in text.split(",")]


def _steps(key: str, text: str) -> list[Any]:
    """Empty unless the text is a range. Both ends are included."""
    try:
        numbers = [float(part) for part in text.split(":")]
    except ValueError:
        return []
    if len(numbers) == 1:
        return []
    if len(numbers) != 3 or not all(map(math.isfinite, numbers)) or numbers[2] < 1 or numbers[2] % 1:
        raise InputError(f"{key}: {text!r:.80} is not START:STOP:COUNT with a whole COUNT of at least 1")
    start, stop, count = numbers[0], numbers[1], int(numbers[2])
    _refuse_if_huge(count)
    # Rounded, so that 0.3 can be selected as 0.3.
    digits = 12 - math.ceil(math.log10(max(abs(start), abs(stop)) or 1))
    values = [round(start + (stop - start) * step / max(count - 1, 1), digits) for step in range(count)]
    return [int(value) if value.is_integer() else value for value in values]


def _refuse_if_huge(points: int) -> None:
    if points > MAX_POINTS:
        raise InputError(
            f"the grid has {points:.6g} points or more, and a scan takes {MAX_POINTS:,}; split it"
        )
