"""An NI card whose analog outputs drive two galvanometers, and whose digital lines go to a time tagger."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from scotopic.config.lidar.mirrors import NiMirrorSettings
from scotopic.simulators.lidar.beam import Beam
from scotopic.simulators.ni_daqmx.emulator import CardEmulator
from scotopic.simulators.ni_daqmx.task import Channels, DaqmxError, Task, refuse_property, refuse_value

if TYPE_CHECKING:
    from scotopic.simulators.ni_daqmx.service import Call, DaqmxService

_BUFFER_SIZE, _SAMPLES_GENERATED = 0x186D, 0x192B
_HIGHEST_V = 10.0


class NiMirrorEmulator(CardEmulator):
    """Wired as the rig says."""

    faults: ClassVar[tuple[str, ...]] = ("unplugged", "hung", "stalled", "marker-cable-out")

    def is_safe(self) -> bool:
        return not Beam(self.world).is_moving

    def channel_calls(self, service: "DaqmxService") -> Mapping[str, "Call"]:
        self.wiring, self.beam = self.world.rig.device(self.name, NiMirrorSettings), Beam(self.world)
        self.marker_task: Task | None = None

        def add_outputs(request: Any) -> None:
            task = service.task(request)
            if max(-request.min_val, request.max_val) > _HIGHEST_V:
                refuse_value()
            earlier = task.channels.names if task.channels else []
            names = earlier + service.channels(request.physical_channel, "ao")
            task.channels = _Voltages(self, names, (request.min_val, request.max_val))

        def add_lines(request: Any) -> None:
            self.marker_task = service.task(request)
            self.marker_task.channels = _Lines(service.channels(request.lines, "port0/line"))

        def write(request: Any) -> Mapping[str, int]:
            service.require_plugged()
            task, count = service.task(request), request.num_samps_per_chan
            task.require_stopped()
            assert isinstance(task.channels, _Outputs)
            task.channels.write(np.array(request.write_array[:]).reshape(-1, count))
            return {"samps_per_chan_written": count}

        return {
            "CreateAOVoltageChan": add_outputs,
            "CreateDOChan": add_lines,
            "WriteAnalogF64": write,
            "WriteDigitalU32": write,
        }


class _Outputs(Channels):
    """A buffer that is filled before the start, and then played once or over and over."""

    def __init__(self, converter: str, names: list[str]) -> None:
        super().__init__(converter, names)
        self._size = 0
        self._written: list[NDArray[Any]] = []

    def set_attribute(self, number: int, value: Any) -> None:
        if number != _BUFFER_SIZE:
            refuse_property()
        self._size, self._written = value, []

    def write(self, samples: NDArray[Any]) -> None:
        self._written.append(samples)
        if sum(part.shape[1] for part in self._written) > self._size:
            raise DaqmxError(-200292, "Some or all of the samples could not be written to the buffer.")

    def on_start(self, task: Task) -> None:
        if not self._written:
            raise DaqmxError(-200462, "Generation cannot be started, because the output buffer is empty.")
        self.samples, self._written = np.concatenate(self._written, axis=1), []


class _Lines(_Outputs):
    def __init__(self, lines: list[str]) -> None:
        super().__init__("do", [",".join(lines)])
        self.mask = sum(1 << int(line.removeprefix("port0/line")) for line in lines)


class _Voltages(_Outputs):
    def __init__(self, emulator: NiMirrorEmulator, names: list[str], limits_v: tuple[float, float]) -> None:
        super().__init__("ao", names)
        self._emulator, self._limits_v = emulator, limits_v
        self._generated = 0

    def attributes(self, task: Task) -> Mapping[int, Any]:
        if not (task.is_running and self._emulator.has_fault("stalled")):
            self._generated = task.ticks()
        return {_SAMPLES_GENERATED: self._generated}

    def write(self, samples: NDArray[Any]) -> None:
        if not self._limits_v[0] <= samples.min() <= samples.max() <= self._limits_v[1]:
            raise DaqmxError(-200561, "Attempted writing analog data that is too large or too small.")
        super().write(samples)

    def on_start(self, task: Task) -> None:
        super().on_start(task)
        wiring = self._emulator.wiring
        axes = (wiring.x_output, wiring.x_volts_per_deg), (wiring.y_output, wiring.y_volts_per_deg)
        angles_deg = np.array([self.samples[self.names.index(f"ao{at}")] / scale for at, scale in axes])
        markers = self._rising_markers(angles_deg.shape[1])
        self._emulator.beam.play(
            angles_deg, markers, task.started_s, 1 / task.rate_hz, is_repeated=not task.finite_samples
        )

    def on_stop(self, task: Task) -> None:
        self._emulator.beam.stop(task.ticks())

    def _rising_markers(self, count: int) -> NDArray[np.uint8]:
        """There are none unless the lines' task was already waiting for this one's clock."""
        task = self._emulator.marker_task
        if not (task and task.is_running and task.clock_source == "ao/SampleClock"):
            return np.zeros(count, np.uint8)
        assert isinstance(task.channels, _Lines)
        levels = np.resize(task.channels.samples[0], count) & task.channels.mask
        rising: NDArray[np.int64] = (levels & ~np.roll(levels, 1)) >> self._emulator.wiring.first_marker_line
        return rising.astype(np.uint8)
