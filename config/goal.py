"""What a session may end on, besides its limits: a number of photons, or a result that is sure enough."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

from scotopic.config.errors import RigError

if TYPE_CHECKING:
    from scotopic.config.rig import Rig

_METRES = {"um": 1e-6, "µm": 1e-6, "mm": 1e-3, "cm": 1e-2, "m": 1.0}
_NUMBER = r"\d{1,20}(?:\.\d{1,20})?(?:[eE][+-]?\d{1,2})?"
_GOAL = re.compile(
    rf"(?:(?P<pipeline>[\w-]+): ?)?(?P<number>{_NUMBER}) ?(?:(?P<photons>photons)|% ?(?:right|"
    rf"(?:of the surface )?within (?P<within>{_NUMBER}) ?(?P<unit>{'|'.join(_METRES)})"
    r"(?P<adaptive>,? adaptive)?))"
)
_NEEDS = {
    "photons": "counts photons over a session",
    "within": "gives an uncertainty of depth that falls as the session goes on",
    "right": "gives a confidence that grows as the session goes on",
    "adaptive": "can steer a scanner to the unsure pixels",
}
_EXAMPLES = {"photons": "1e7 photons", "within": "95% within 3 mm", "right": "90% right"}


@dataclass(frozen=True)
class Goal:
    text: str
    kind: Literal["photons", "within", "right"]
    target: float
    """Photons, or a share of the pixels."""
    within_m: float = 0.0
    is_adaptive: bool = False
    pipeline: str = ""
    """The one whose results are judged."""

    @classmethod
    def parse(cls, text: str) -> Goal:
        text = " ".join(text.split())
        if not (match := _GOAL.fullmatch(text)):
            examples = " or ".join(map(repr, _EXAMPLES.values()))
            raise RigError(f"{text!r:.80} is no goal; write it like {examples}")
        number, pipeline = float(match["number"]), match["pipeline"] or ""
        if match["photons"]:
            if number < 1:
                raise RigError(f"{text!r}: ask for at least one photon")
            return cls(text, "photons", number, pipeline=pipeline)
        if not 0 < number < 100:
            raise RigError(f"{text!r}: the share must be above 0% and below 100%")
        if not match["within"]:
            return cls(text, "right", number / 100, pipeline=pipeline)
        if not (within_m := float(match["within"]) * _METRES[match["unit"]]):
            raise RigError(f"{text!r}: the distance must be more than 0")
        return cls(text, "within", number / 100, within_m, bool(match["adaptive"]), pipeline)

    def shortfall(self, value: float) -> float:
        """The factor still missing, given the photons, the distance in metres or the share that is right."""
        if not value:
            return math.inf
        if self.kind == "right":
            return max(1 - value, 1e-9) / (1 - self.target)
        return value / self.within_m if self.kind == "within" else self.target / value

    def on(self, rig: Rig) -> Goal:
        """With the pipeline that judges it: the named one, or else the first that can."""
        kinds = {
            name: settings.goal_kinds(rig)
            for name, settings in rig.pipelines.items()
            if self.pipeline in ("", name)
        }
        if self.pipeline and not kinds:
            raise RigError(f"{self.text!r}: no such pipeline; the rig has {', '.join(rig.pipelines)}")
        wanted = "adaptive" if self.is_adaptive else self.kind
        if able := [name for name in kinds if wanted in kinds[name]]:
            return replace(self, pipeline=able[0])
        others = [
            repr(text) for kind, text in _EXAMPLES.items() if any(kind in one for one in kinds.values())
        ]
        raise RigError(
            f"{self.text!r} needs a pipeline that {_NEEDS[wanted]}, and {self.pipeline or rig.name} offers "
            f"none; end the session on {' or '.join([*others, 'a number of cycles or seconds'])}"
        )
