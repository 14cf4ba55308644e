"""NI's gRPC Device Server with one card behind it, for the real `nidaqmx` package to talk to."""

import itertools
import time
from collections.abc import Callable, Mapping
from typing import Any

import grpc
from nidaqmx._stubs import nidaqmx_pb2
from nidaqmx.utils import unflatten_channel_string

from scotopic.config.ni_daqmx import NiCardSettings
from scotopic.simulators.emulator import Emulator
from scotopic.simulators.ni_daqmx.cards import CARDS
from scotopic.simulators.ni_daqmx.task import DaqmxError, EdgeFinder, Task, refuse_property, refuse_value

_SERVICE = nidaqmx_pb2.DESCRIPTOR.services_by_name["NiDAQmx"]
_DRIVER_VERSION = {0x1272: 26, 0x1923: 5, 0x2F22: 0}
_TASK_NAME, _PRODUCT_TYPE, _DEVICE_NAMES, _TERMINAL_MODES = 0x1276, 0x0631, 0x193B, 0x2342
_RSE_BIT, _DIFFERENTIAL_BIT = 1, 4
_VERIFY, _COMMIT = 2, 3
_POLL_S = 0.005

Fields = Mapping[str, Any] | None
Call = Callable[[Any], Fields]
"""Takes a request, and gives the fields of its reply or raises `DaqmxError`."""


class DaqmxService:
    """Serves devices, tasks, timing and properties. An emulator adds the calls of its own channels."""

    def __init__(self, emulator: Emulator, find_edges: EdgeFinder) -> None:
        self.emulator, self._find_edges = emulator, find_edges
        settings = emulator.world.rig.device(emulator.name, NiCardSettings)
        self.device_name, self._product_type = settings.device_name, settings.simulated_card
        self.card = CARDS[settings.simulated_card]
        self._tasks: dict[str, Task] = {}
        self._unnamed = itertools.count()

    def handler(self, channel_calls: Mapping[str, Call]) -> grpc.GenericRpcHandler:
        calls: dict[str, Call] = {
            "GetSystemInfoAttributeUInt32": lambda request: _attribute(request, _DRIVER_VERSION),
            "GetSystemInfoAttributeString": self._list_devices,
            "GetPhysicalChanAttributeInt32": self._terminal_modes,
            "CreateTask": self._create_task,
            "CfgSampClkTiming": self._set_timing,
            "CfgDigEdgeStartTrig": self._set_start_trigger,
            "TaskControl": self._control,
            "StartTask": lambda request: self.start(self.task(request)),
            "StopTask": lambda request: self.task(request).stop(),
            "ClearTask": self._clear,
            "IsTaskDone": lambda request: {"is_task_done": self._is_done(request)},
            "WaitUntilTaskDone": self._wait_until_done,
            **channel_calls,
        }
        handlers = {
            method.name: self._wrap(method, calls.get(method.name) or self._property_call(method.name))
            for method in _SERVICE.methods
        }
        return grpc.method_handlers_generic_handler(_SERVICE.full_name, handlers)

    def task(self, request: Any) -> Task:
        if request.task.name not in self._tasks:
            raise DaqmxError(-200088, "Task specified is invalid or does not exist.")
        return self._tasks[request.task.name]

    def channels(self, physical_channels: str, family: str) -> list[str]:
        """Turn `Dev1/ao0:1` into `ao0` and `ao1`, if the card has them among `CardModel.parts`."""
        self.require_plugged()
        parts = []
        for name in unflatten_channel_string(physical_channels):
            device, _, part = name.lower().lstrip("/").partition("/")
            self._require_device(device)
            if part not in self.card.parts()[family]:
                raise DaqmxError(-200170, "Physical channel specified does not exist on this device.")
            parts.append(part)
        return parts

    def terminal(self, name: str) -> str:
        """Turn `/Dev1/PFI0` into `PFI0`, if the card has it."""
        for part in self.card.parts()["terminals"]:
            if name.lower() in (part.lower(), f"/{self.device_name}/{part}".lower()):
                return part
        raise DaqmxError(-89120, "Source terminal to be routed could not be found on the device.")

    def start(self, task: Task) -> None:
        self.require_plugged()
        task.require_stopped()
        task.verify()
        running = {
            other.require_channels().converter: other
            for other in list(self._tasks.values())
            if other.is_running
        }
        if task.require_channels().converter in running:
            raise DaqmxError(-50103, "The specified resource is reserved.")
        task.start(running.get(task.clock_source.removesuffix("/SampleClock")))
        for other in running.values():
            other.follow(task)

    def require_plugged(self) -> None:
        if self.emulator.has_fault("unplugged"):
            raise DaqmxError(-201003, "Device cannot be accessed.")

    def _wrap(self, method: Any, call: Call) -> Any:
        def serve(request: bytes, context: grpc.ServicerContext) -> bytes:
            self.emulator.hang_if_told()
            if not context.is_active():
                return b""
            try:
                fields = call(getattr(nidaqmx_pb2, method.input_type.name).FromString(request)) or {}
            except DaqmxError as error:
                counts = (
                    []
                    if error.samples_read is None
                    else [("ni-samps-per-chan-read", str(error.samples_read))]
                )
                context.set_trailing_metadata((("ni-error", str(error.code)), *counts))
                context.abort(grpc.StatusCode.UNKNOWN, str(error))
            if "value" in fields and "value_raw" in method.output_type.fields_by_name:
                fields = {"value_raw": fields["value"]}
            reply: bytes = getattr(nidaqmx_pb2, method.output_type.name)(**fields).SerializeToString()
            return reply

        return grpc.unary_unary_rpc_method_handler(serve)

    def _property_call(self, name: str) -> Call:
        """NI numbers all properties in one series. All else is refused, so that no driver relies on it."""
        owner = name[3:].partition("Attribute")[0]
        if name.startswith("GetDeviceAttribute"):
            return self._describe_device
        if owner in ("Task", "Chan", "Timing", "Trig", "Buffer", "Read", "Write") and "Attribute" in name:
            return self._get_attribute if name.startswith("Get") else self._set_attribute
        return lambda request: refuse_property()

    def _list_devices(self, request: Any) -> Fields:
        is_gone = self.emulator.has_fault("unplugged")
        return _attribute(request, {_DEVICE_NAMES: "" if is_gone else self.device_name})

    def _describe_device(self, request: Any) -> Fields:
        self.require_plugged()
        self._require_device(request.device_name)
        attributes = self.card.attributes(self.device_name)
        return _attribute(request, attributes | {_PRODUCT_TYPE: self._product_type})

    def _terminal_modes(self, request: Any) -> Fields:
        self.channels(request.physical_channel, "ai")
        modes = _DIFFERENTIAL_BIT | (0 if self.card.is_simultaneous else _RSE_BIT)
        return _attribute(request, {_TERMINAL_MODES: modes})

    def _create_task(self, request: Any) -> Fields:
        """A name in use attaches to its task, which outlives the client that made it."""
        name = request.session_name or f"_unnamedTask<{next(self._unnamed)}>"
        is_new = name not in self._tasks
        if is_new:
            self._tasks[name] = Task(self.card, self._find_edges)
        return {"task": {"name": name}, "new_session_initialized": is_new}

    def _get_attribute(self, request: Any) -> Fields:
        task = self.task(request)
        if request.attribute_raw == _TASK_NAME:
            return {"value": request.task.name}
        self.require_plugged()
        return _attribute(request, task.attributes())

    def _set_attribute(self, request: Any) -> None:
        value = request.value_raw if hasattr(request, "value_raw") else request.value
        self.task(request).set_attribute(request.attribute_raw, value)

    def _set_timing(self, request: Any) -> None:
        source = "" if request.source in ("", "OnboardClock") else request.source
        if source and not self.card.takes_other_clocks:
            raise DaqmxError(-89136, "The sample clock cannot come from outside on this device.")
        self.task(request).set_timing(
            request.rate, source and self.terminal(source), request.sample_mode_raw, request.samps_per_chan
        )

    def _set_start_trigger(self, request: Any) -> None:
        self.task(request).require_stopped()
        self.task(request).start_trigger = self.terminal(request.trigger_source)

    def _control(self, request: Any) -> None:
        if request.action_raw not in (_VERIFY, _COMMIT):
            refuse_value()
        self.task(request).verify()

    def _clear(self, request: Any) -> None:
        self.task(request).stop()
        del self._tasks[request.task.name]

    def _is_done(self, request: Any) -> bool:
        self.require_plugged()
        return self.task(request).is_done()

    def _wait_until_done(self, request: Any) -> None:
        deadline_s = time.perf_counter() + request.time_to_wait
        while not self._is_done(request):
            if request.time_to_wait >= 0 and time.perf_counter() > deadline_s:
                raise DaqmxError(-200560, "Wait Until Done did not indicate that the task was done in time.")
            time.sleep(_POLL_S)

    def _require_device(self, name: str) -> None:
        if name.lower() != self.device_name.lower():
            raise DaqmxError(-200220, "Device identifier is invalid.")


def _attribute(request: Any, values: Mapping[int, Any]) -> Fields:
    if request.attribute_raw not in values:
        refuse_property()
    return {"value": values[request.attribute_raw]}
