"""An emulated NI card that sees the single-pixel bench's detector and marker."""

import time
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from scotopic.simulators.digitisers.ni.input_channels import EdgeCounter, InputChannels, VoltageChannels
from scotopic.simulators.ni_daqmx.emulator import CardEmulator
from scotopic.simulators.ni_daqmx.task import DaqmxError, Task, refuse_property, refuse_value
from scotopic.simulators.single_pixel.analog_inputs import AnalogInputs
from scotopic.simulators.single_pixel.projection import now_s

if TYPE_CHECKING:
    from scotopic.simulators.ni_daqmx.service import Call, DaqmxService, Fields

_RSE, _DIFFERENTIAL, _DEFAULT_TERMINALS = 10083, 10106, -1
_BY_CHANNEL = 0
_POLL_S = 0.05
_PIN_RESOLUTION_S = 5e-6


class NiDigitiserEmulator(CardEmulator):
    """The marker also goes to PFI0, where it can trigger or clock a task."""

    faults: ClassVar[tuple[str, ...]] = ("unplugged", "silent", "garbled", "hung", "overflow", "marker-lost")
    _service: "DaqmxService"

    @cached_property
    def _inputs(self) -> AnalogInputs:
        return AnalogInputs(self.world)

    def channel_calls(self, service: "DaqmxService") -> Mapping[str, "Call"]:
        self._service = service
        return {
            "CreateAIVoltageChan": self._add_voltages,
            "CreateCICountEdgesChan": self._add_counter,
            **dict.fromkeys(("ReadAnalogF64", "ReadCounterU32Ex", "ReadCounterF64Ex"), self._read),
        }

    def edges_s(self, pin: str, after_s: float, until_s: float) -> NDArray[np.float64]:
        if pin != "PFI0":
            return np.empty(0)
        times_s = np.linspace(after_s, until_s, 2 + int((until_s - after_s) / _PIN_RESOLUTION_S))
        is_high = self._inputs.dmd.marker(times_s)
        edges_s: NDArray[np.float64] = times_s[:-1][is_high[1:] & ~is_high[:-1]]
        return edges_s

    def _add_voltages(self, request: Any) -> None:
        service, terminals = self._service, request.terminal_config_raw
        task, card = service.task(request), service.card
        task.require_stopped()
        names = service.channels(request.physical_channel, "ai")
        ranges_v = [volts for volts in card.input_ranges_v if volts >= max(-request.min_val, request.max_val)]
        modes = (_DIFFERENTIAL, _DEFAULT_TERMINALS, *([] if card.is_simultaneous else [_RSE]))
        channels = task.channels or VoltageChannels(service, self._inputs)
        if not ranges_v or terminals not in modes or not isinstance(channels, VoltageChannels):
            refuse_value()
        for name in names:
            channels.add(name, ranges_v[0], is_differential=terminals != _RSE)
        task.channels = channels

    def _add_counter(self, request: Any) -> None:
        task, names = self._service.task(request), self._service.channels(request.counter, "ctr")
        if task.channels or len(names) != 1:
            refuse_value()
        task.channels = EdgeCounter(names[0], request.initial_count, self._service, self._inputs)

    def _read(self, request: Any) -> "Fields":
        task = self._service.task(request)
        if not isinstance(channels := task.channels, InputChannels):
            refuse_property()
        if not task.is_running:
            self._service.start(task)
        count = request.num_samps_per_chan
        count = task.ticks() - channels.position if count < 0 else count
        if count * len(channels.names) > request.array_size_in_samps:
            raise DaqmxError(-200229, "Buffer is too small to fit read data.")
        self._wait_for(count, task, channels, request.timeout)
        if not count:
            return None
        values = channels.convert(task.tick_times_s(channels.position + np.arange(count)))
        channels.position += count
        if self.has_fault("garbled"):
            values[:, ::2] = 2**31
        ordered = values if request.fill_mode_raw == _BY_CHANNEL else values.T
        return {"read_array": ordered.ravel().tolist(), "samps_per_chan_read": count}

    def _wait_for(self, count: int, task: Task, channels: InputChannels, timeout_s: float) -> None:
        if channels.position + count > (task.last_tick() or np.inf):
            raise DaqmxError(-200278, "Attempted to read a sample beyond the final sample acquired.", 0)
        deadline_s = now_s() + timeout_s if timeout_s >= 0 else np.inf
        while (ready := task.ticks() - channels.position if self._is_delivering() else 0) < count:
            if not task.is_running:
                raise DaqmxError(-88709, "The task was stopped.", 0)
            if now_s() >= deadline_s:
                channels.position += ready
                raise DaqmxError(-200284, "Some or all of the samples have not yet been acquired.", ready)
            time.sleep(max(min((count - ready) / task.rate_hz, deadline_s - now_s(), _POLL_S), 0))
        if ready > task.buffer_samples:
            raise DaqmxError(-200279, "The application is not able to keep up with the acquisition.", 0)

    def _is_delivering(self) -> bool:
        self._service.require_plugged()
        if self.has_fault("overflow"):
            raise DaqmxError(-200361, "Onboard device memory overflow.", 0)
        return not self.has_fault("silent")
