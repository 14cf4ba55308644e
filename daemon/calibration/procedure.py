"""What a bench registers under `scotopic.calibrations`: its procedures, in the order to run them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import ValidationError

from scotopic.config.errors import InputError
from scotopic.config.frames import Output
from scotopic.config.rig import Rig
from scotopic.config.settings import Settings
from scotopic.daemon.calibration.bench import Bench

_Parameters = TypeVar("_Parameters", bound=Settings)


def curve(values: NDArray[Any], unit: str, axis: str, positions: NDArray[Any]) -> Output:
    return Output(values.astype(np.float32), unit, {"axes": [axis], axis: positions.tolist()})


@dataclass(frozen=True)
class Findings:
    """What a procedure measured. None of it is in force until it is saved."""

    lines: Sequence[str]
    calibrations: Mapping[str, Output] = field(default_factory=dict)
    """By the name under which each is stored."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """Live settings to apply, by dotted key."""
    pictures: Mapping[str, Output] = field(default_factory=dict)
    """Maps, and curves as `curve` makes them, that are worth showing."""
    labels: str | None = None
    """The calibration that holds proposed labels, which the operator may paint over before saving."""


@dataclass(frozen=True)
class Procedure(Generic[_Parameters]):
    name: str
    title: str
    setup: str
    """What the operator must arrange. Parameters in braces are filled in."""
    parameters: type[_Parameters]
    """Every field has a default."""
    measure: Callable[[Bench, _Parameters], Findings]
    """Raises `InputError` with the cause if the measurement is implausible."""
    stores: tuple[str, ...] = ()
    needs_emission: bool = False
    read_labels: Callable[[Path], NDArray[Any]] | None = None
    """Reads painted labels from a file, if the procedure proposes any."""
    suits: Callable[[Rig], bool] = lambda rig: True
    """Whether a rig of the bench has a use for it. Two that never suit one rig may share a name."""

    @property
    def takes_labels(self) -> bool:
        return self.read_labels is not None

    def parse(self, values: Mapping[str, Any] | None) -> _Parameters:
        try:
            return self.parameters.model_validate(dict(values or {}))
        except ValidationError as error:
            problem = error.errors()[0]
            key = ".".join(map(str, problem["loc"]))
            known = ", ".join(self.parameters.model_fields) or "no parameters"
            raise InputError(f"{key:.60}: {problem['msg']}; {self.name} takes {known}") from None

    def instructions(self, values: Mapping[str, Any] | None = None) -> str:
        return self.setup.format_map(dict(self.parse(values)))
