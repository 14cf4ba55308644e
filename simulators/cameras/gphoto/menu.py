"""A body's settings as gphoto2 shows them, in shared memory because they outlive a process."""

import time
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from scotopic.config.integral.view import CAMERA
from scotopic.simulators.cameras.gphoto.bodies import BODIES
from scotopic.simulators.world import World

_SETTING = np.dtype([("value", "U40"), ("before", "U40"), ("due_s", np.float64)])
_LONGEST_S = 30.0


@dataclass
class Widget:
    choices: list[str]
    value: str
    is_read_only: bool

    def get_value(self) -> str:
        return self.value

    def set_value(self, value: object) -> None:
        if not isinstance(value, str):
            raise TypeError("in method 'CameraWidget_set_value', argument 2 of type 'str'")
        self.value = value

    def get_choices(self) -> list[str]:
        return self.choices

    def get_readonly(self) -> int:
        return self.is_read_only


class Menu:
    def __init__(self, world: World) -> None:
        bodies = BODIES[world.rig.devices[CAMERA].driver]
        self.body = next((bodies[name] for name in bodies if world.has_fault(CAMERA, name)), bodies[""])
        states = world.array("camera-menu", _SETTING, (len(bodies[""].menu),))
        self._states = dict(zip(bodies[""].menu, states, strict=True))

    def __getitem__(self, name: str) -> str:
        """Raises `KeyError` for an unknown name."""
        left, state = self.body.menu[name][1], self._states[name]
        return str(state["value" if time.monotonic() >= state["due_s"] else "before"]) or left

    def exposure_s(self) -> float:
        """Bulb and its kin count as the longest time."""
        text = self[self.body.shutter]
        return float(Fraction(text)) if text[0].isdigit() else _LONGEST_S

    def iso(self) -> int:
        return int(self["iso"]) if self["iso"].isdigit() else 100

    def suffixes(self) -> list[str]:
        """Of the files that one picture gives."""
        chosen = self[self.body.format]
        is_raw = self.body.raw_word in chosen
        return [self.body.raw_suffix] * is_raw + ["jpg"] * (not is_raw or "+" in chosen)

    def widget(self, name: str) -> Widget:
        mode, manual = self.body.mode
        if name == self.body.shutter and self[mode] != manual:
            return Widget(["auto"], "auto", False)
        choices = [] if name in self.body.unlisted else list(self.body.menu[name][0])
        return Widget(choices, self[name], name in self.body.read_only)

    def store(self, name: str, value: str) -> None:
        """Raises `ValueError` for what the camera refuses. Some settings ignore a wrong value instead."""
        is_known = value in self.body.menu[name][0]
        if name in self.body.read_only or not (is_known or name in ("capturetarget", "iso")):
            raise ValueError(name)
        if is_known:
            lag_s = self.body.lag_s * (name in (self.body.shutter, "iso"))
            state = self._states[name]
            state["before"], state["due_s"], state["value"] = self[name], time.monotonic() + lag_s, value
