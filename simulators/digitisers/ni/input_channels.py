"""The analog inputs and counters of an emulated card, wired as the rig says."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from scotopic.config.single_pixel.devices import NiCounterSettings, NiDigitiserSettings, NiPhotodiodeSettings
from scotopic.simulators.ni_daqmx.task import Channels, Task, refuse_property
from scotopic.simulators.single_pixel.analog_inputs import AnalogInputs
from scotopic.simulators.single_pixel.projection import scene_settings

if TYPE_CHECKING:
    from scotopic.simulators.ni_daqmx.service import DaqmxService

_OVERRANGE = 1.0543
"""Converters clip a little beyond their nominal range."""
_NOISE_CODES = 0.55
_OPEN_INPUT_V = 1.4
_COUNTED_TERMINAL = 0x18C7


class InputChannels(Channels, ABC):
    def __init__(self, converter: str, service: "DaqmxService", inputs: AnalogInputs) -> None:
        super().__init__(converter, [])
        self._service, self._inputs = service, inputs
        self._wiring = service.emulator.world.rig.device(service.emulator.name, NiDigitiserSettings)
        self.position = 0
        """Samples that have been read."""

    def on_start(self, task: Task) -> None:
        self.position = 0

    def attributes(self, task: Task) -> Mapping[int, Any]:
        return {
            0x1823: ", ".join(f"{self._service.device_name}/{name}" for name in self.names),
            **dict.fromkeys((0x1223, 0x31E8), max(task.ticks() - self.position, 0)),
        }

    @abstractmethod
    def convert(self, times_s: NDArray[np.float64]) -> NDArray[Any]:
        """(channels, samples) for the next ticks of the clock."""


class VoltageChannels(InputChannels):
    def __init__(self, service: "DaqmxService", inputs: AnalogInputs) -> None:
        super().__init__("ai", service, inputs)
        self._modes: list[tuple[float, bool]] = []

    def add(self, name: str, range_v: float, *, is_differential: bool) -> None:
        self.names.append(name)
        self._modes.append((range_v, is_differential))

    def attributes(self, task: Task) -> Mapping[int, Any]:
        range_v, bits = self._modes[0][0], self._service.card.input_bits
        ranges = {0x17DD: range_v, 0x17DE: -range_v, 0x1815: range_v, 0x1765: bits}
        return {**super().attributes(task), **ranges, 0x187F: 10100, 0x695: 10322}

    def convert(self, times_s: NDArray[np.float64]) -> NDArray[Any]:
        card, volts = self._service.card, np.empty((len(self.names), len(times_s)))
        codes = 2 ** (card.input_bits - 1)
        for order, (name, (range_v, is_differential)) in enumerate(zip(self.names, self._modes, strict=True)):
            number, step_v = int(name.removeprefix("ai")), _OVERRANGE * range_v / codes
            # One converter takes the channels in turn.
            turn_s = times_s + (0 if card.is_simultaneous else order / card.shared_input_rate_hz)
            level_v = self._input_v(number, turn_s)
            if is_differential and not card.is_simultaneous:
                level_v = level_v - self._input_v(number + min(card.inputs // 2, 8), turn_s)
            noise = _NOISE_CODES * self._inputs.rng.standard_normal(len(times_s), np.float32)
            volts[order] = np.clip(np.rint(level_v / step_v + noise), -codes, codes - 1) * step_v
        return volts

    def _input_v(self, number: int, times_s: NDArray[np.float64]) -> NDArray[np.float64]:
        emulator, wiring = self._service.emulator, self._wiring
        if isinstance(wiring, NiPhotodiodeSettings) and number == wiring.photodiode_input:
            return self._inputs.photodiode_v(times_s)
        if number == wiring.marker_input and not emulator.has_fault("marker-lost"):
            return self._inputs.marker_v(times_s)
        return _OPEN_INPUT_V + 0.1 * np.sin(2 * np.pi * scene_settings(emulator.world).mains_hz * times_s)


class EdgeCounter(InputChannels):
    """Each sample is the running total, which begins at the task's start and wraps at 32 bits."""

    def __init__(self, name: str, initial_count: int, service: "DaqmxService", inputs: AnalogInputs) -> None:
        super().__init__(name, service, inputs)
        self.names.append(name)
        self._initial_count = self._total = initial_count
        self._counted_until_s = 0.0
        self._terminal = "PFI8"

    def attributes(self, task: Task) -> Mapping[int, Any]:
        return {**super().attributes(task), 0x187F: 10131, 0x18A0: 10125}

    def set_attribute(self, number: int, value: Any) -> None:
        if number != _COUNTED_TERMINAL:
            refuse_property()
        self._terminal = self._service.terminal(value)

    def on_start(self, task: Task) -> None:
        super().on_start(task)
        self._total, self._counted_until_s = self._initial_count, task.started_s

    def convert(self, times_s: NDArray[np.float64]) -> NDArray[Any]:
        counts, wiring = np.zeros(len(times_s), np.int64), self._wiring
        if isinstance(wiring, NiCounterSettings) and self._terminal == f"PFI{wiring.detector_pfi}":
            counts = self._inputs.photon_counts(np.r_[self._counted_until_s, times_s])
        totals = (self._total + np.cumsum(counts)) % 2**32
        self._total, self._counted_until_s = int(totals[-1]), times_s[-1]
        return totals[None]
