"""Stands in for PicoQuant's MHLib and HHLib, with one tagger in T3 mode."""

import ctypes
import math
import time
from collections.abc import Callable, Container
from ctypes import POINTER, c_double, c_int, c_void_p
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np
from filelock import Timeout

from scotopic.config.lidar.devices import HarpSettings
from scotopic.simulators.c_library import EmulatedLibrary, Prototype, write_text
from scotopic.simulators.emulator import Emulator
from scotopic.simulators.lidar.pulse_train import PulseTrain

_ERRORS = {
    -1: "DEVICE_OPEN_FAIL",
    -2: "DEVICE_BUSY",
    -10: "DEVICE_NOT_OPEN",
    -16: "INSTANCE_RUNNING",
    -17: "INVALID_ARGUMENT",
    -18: "INVALID_MODE",
    -22: "NOT_INITIALIZED",
    -23: "NOT_CALIBRATED",
    -36: "USB_VCMD_FAIL",
    -37: "USB_BULKRD_FAIL",
}
_INDEX = 1
"""Not the first, so that a driver must search."""
_CHANNELS, _BINNINGS, _SWITCH, _OFFSETS_PS = range(4), range(23), range(2), range(-99_999, 100_000)
_RATE_DELAY_S = 0.1
_MAX_STEP_S = 0.025
_INT, _DOUBLE = POINTER(c_int), POINTER(c_double)


class _Model(NamedTuple):
    prefix: str
    name: str
    version: str
    base_ps: float
    dead_ns: float
    max_sync_hz: float
    """After the divider."""
    fifo_records: int
    read_records: int
    trigger: str
    trigger_limits: tuple[range, range]
    max_offset_ns: int
    max_holdoff_ns: int


class HarpEmulator(Emulator):
    faults = (
        *("unplugged", "hung", "sync-lost", "fifo-full", "dropped-counts"),
        *("marker-lost", "marker-doubled", "hardware-fault"),
    )
    model: ClassVar[_Model]

    def connect(self) -> EmulatedLibrary:
        functions = _Library(self).functions()
        return EmulatedLibrary({f"{self.model.prefix}_{name}": entry for name, entry in functions.items()})


class MultiHarpEmulator(HarpEmulator):
    # The depth of its FIFO is a guess.
    model = _Model(
        *("MH", "MultiHarp 160", "3.1", 5.0, 0.65, 78e6, 1 << 25, 1 << 20),
        *("EdgeTrg", (range(-1200, 1201), _SWITCH), 100_000_000, 25_500),
    )


class HydraHarpEmulator(HarpEmulator):
    model = _Model(
        *("HH", "HydraHarp 400", "3.0", 1.0, 80.0, 12.5e6, 1 << 21, 1 << 17),
        *("CFD", (range(1001), range(41)), 500_000, 524_296),
    )


class _Library:
    """Offsets and trigger levels are checked, but move no photon."""

    def __init__(self, emulator: HarpEmulator) -> None:
        # Imported here because only the driver's process needs numba.
        from scotopic.simulators.photon_sources.picoquant.record_source import RecordSource

        self._emulator, self._model, self._has = emulator, emulator.model, emulator.has_fault
        self._is_hydraharp = self._model.prefix == "HH"
        self._claim = emulator.world.claim(emulator.name)
        self._train = PulseTrain(emulator)
        self._rng = np.random.default_rng([getattr(emulator.world.rig.scene, "seed", 0), 5])
        self._new_source = partial(RecordSource, emulator, self._rng)
        self._source: RecordSource | None = None
        self._records_hz = 0.0
        self._values: dict[str, tuple[int, ...]] = {}
        """The last arguments of each setter. It is empty until `Initialize`."""

    def functions(self) -> dict[str, tuple[Callable[..., Any], Prototype]]:
        model = self._model
        setters: dict[str, tuple[Container[int], ...]] = {
            "SetSyncDiv": ((1, 2, 4, 8, 16),),
            f"SetSync{model.trigger}": model.trigger_limits,
            f"SetInput{model.trigger}": (_CHANNELS, *model.trigger_limits),
            "SetSyncChannelOffset": (_OFFSETS_PS,),
            "SetInputChannelOffset": (_CHANNELS, _OFFSETS_PS),
            "SetInputChannelEnable": (_CHANNELS, _SWITCH),
            "SetBinning": (_BINNINGS,),
            "SetOffset": (range(model.max_offset_ns + 1),),
            "SetMarkerEdges": (_SWITCH,) * 4,
            "SetMarkerEnable": (_SWITCH,) * 4,
            "SetMarkerHoldoffTime": (range(model.max_holdoff_ns + 1),),
            **({"Calibrate": ()} if self._is_hydraharp else {}),
        }
        getters: dict[str, Callable[[], int]] = {
            "GetNumOfInputChannels": lambda: len(_CHANNELS),
            "GetSyncRate": lambda: round(self._sync_hz()) * self._has_rates,
            "GetWarnings": self._warnings,
            "GetFlags": self._flags,
            "CTCStatus": lambda: not self._source or time.perf_counter() >= self._end_s,
        }
        read = self._read if self._is_hydraharp else lambda into, count: self._read(into, None, count)
        on_device: dict[str, tuple[Callable[..., Any], Prototype]] = {
            **{
                name: (self._setter(name, limits), (c_int,) * len(limits)) for name, limits in setters.items()
            },
            **{name: (_getter(value), (_INT,)) for name, value in getters.items()},
            "Initialize": (self._initialize, (c_int, c_int)),
            "GetHardwareInfo": (self._describe, (c_void_p,) * 3),
            "GetBaseResolution": (self._base_resolution, (_DOUBLE, _INT)),
            "GetResolution": (_getter(lambda: self._bin_ps), (_DOUBLE,)),
            "GetCountRate": (self._count_rate, (c_int, _INT)),
            "StartMeas": (self._start, (c_int,)),
            "StopMeas": (self._stop, ()),
            "ReadFiFo": (read, (c_void_p, *(c_int,) * self._is_hydraharp, _INT)),
        }
        return {
            **{
                name: (self._in_order(name, function), (c_int, c_int, *arguments))
                for name, (function, arguments) in on_device.items()
            },
            "GetLibraryVersion": (_text_getter(lambda: model.version), (c_int, c_void_p)),
            "GetErrorString": (
                _text_getter(lambda code: f"ERROR_{_ERRORS.get(code)}"),
                (c_int, c_void_p, c_int),
            ),
            "OpenDevice": (self._open, (c_int, c_int, c_void_p)),
            "CloseDevice": (self._close, (c_int, c_int)),
        }

    def _in_order(self, name: str, function: Callable[..., int | None]) -> Callable[..., int]:
        def call(index: int, *arguments: Any) -> int:
            self._emulator.hang_if_told()
            if index != _INDEX or not self._claim.is_locked:
                return -10
            if self._has("unplugged"):
                return -37 if name == "ReadFiFo" else -36
            return (function(*arguments) or 0) if self._values or name == "Initialize" else -22

        return call

    def _setter(self, name: str, limits: tuple[Container[int], ...]) -> Callable[..., int]:
        def store(*values: int) -> int:
            if not all(value in allowed for value, allowed in zip(values, limits, strict=True)):
                return -17
            if self._source:
                return -16
            self._values[f"{name}{values[0]}" if name.startswith("SetInput") else name] = values
            if name == "SetSyncDiv":
                self._rates_due_s = time.perf_counter() + _RATE_DELAY_S
            return 0

        return store

    def _open(self, index: int, serial_number: int) -> int:
        if index != _INDEX or self._has("unplugged"):
            return -1 if 0 <= index < 8 else -17
        try:
            self._claim.acquire()
        except Timeout:
            return -2
        write_text(serial_number, "1040001")
        return 0

    def _close(self, index: int) -> int:
        if index == _INDEX:
            self._source, self._values = None, {}
            self._claim.release(force=True)
        return 0

    def _initialize(self, mode: int, clock: int) -> int:
        if mode != 3 or clock != 0:
            return -18 if mode != 3 else -17
        self._values = dict.fromkeys(("SetBinning", "SetMarkerEnable", "SetMarkerHoldoffTime"), (0,))
        self._values["SetSyncDiv"] = (1,)
        self._rates_due_s = time.perf_counter() + _RATE_DELAY_S
        self._stop()
        return 0

    def _describe(self, model: int, part: int, version: int) -> None:
        write_text(model, f"{self._model.name} emulated")
        write_text(part, "930000")
        write_text(version, "2.0")

    def _base_resolution(self, resolution_ps: Any, steps: Any) -> None:
        resolution_ps[0], steps[0] = self._model.base_ps, len(_BINNINGS)

    @property
    def _bin_ps(self) -> float:
        return self._model.base_ps * (1 << self._values["SetBinning"][0])

    @property
    def _has_rates(self) -> bool:
        return time.perf_counter() >= self._rates_due_s

    def _sync_hz(self) -> float:
        """Pulses that come too quickly for the divider are lost."""
        rate_hz = self._train.at().sync_hz
        return rate_hz / max(math.ceil(rate_hz / self._values["SetSyncDiv"][0] / self._model.max_sync_hz), 1)

    def _count_rate(self, channel: int, rate_hz: Any) -> int:
        """That of the last records, so it needs a measurement."""
        rate_hz[0] = round(self._records_hz) * self._has_rates * (channel == self._settings.channel)
        return 0 if channel in _CHANNELS else -17

    def _warnings(self) -> int:
        sync_hz = self._sync_hz()
        if not sync_hz:
            return 0x1
        is_short = self._bin_ps * 2**15 < 1e12 / sync_hz
        return 0x100 * (self._records_hz > 0.05 * sync_hz) | 0x400 * is_short | 0x2000 * self._is_dropping

    @property
    def _is_dropping(self) -> bool:
        return self._has("dropped-counts") and not self._is_hydraharp

    @property
    def _settings(self) -> HarpSettings:
        """The detector is on the input that the rig names, and has the dead time that it states."""
        return self._emulator.world.rig.device(self._emulator.name, HarpSettings)

    def _flags(self) -> int:
        if self._source:
            unread_s = min(time.perf_counter(), self._end_s) - self._source.time_s
            waiting = len(self._waiting) + unread_s * self._records_hz
            self._is_full |= waiting > self._model.fifo_records or self._has("fifo-full")
        flags = 0x02 * self._is_full | 0x04 * self._has("sync-lost") | 0x10 * self._has("hardware-fault")
        return flags | 0x20 * bool(self._source) | 0x40 * self._is_dropping

    def _start(self, duration_ms: int) -> int:
        if not 1 <= duration_ms <= 360_000_000 or self._source:
            return -16 if self._source else -17
        if self._is_hydraharp and "Calibrate" not in self._values:
            return -23
        self._source = self._new_source(time.perf_counter())
        self._end_s: float = self._source.time_s + duration_ms / 1000
        return 0

    def _stop(self) -> None:
        self._source, self._waiting = None, np.empty(0, np.uint32)
        self._is_full: bool = False

    def _read(self, address: int, wanted: int | None, count: Any) -> int:
        """Some reads are empty, and the others leave a few records behind."""
        most = self._model.read_records
        if wanted is not None and wanted not in range(128, most + 1, 128):
            return -17
        count[0] = 0
        if self._rng.random() < 0.03:
            return 0
        if len(self._waiting) < (wanted or most):
            self._draw()
        count[0] = min(
            wanted or most, len(self._waiting) - int(self._rng.integers(len(self._waiting) // 8 + 1))
        )
        ctypes.memmove(address, self._waiting.ctypes.data, 4 * count[0])
        self._waiting = self._waiting[count[0] :]
        return 0

    def _draw(self) -> None:
        source, settings, values = self._source, self._settings, self._values
        if not source or self._is_full or (start_s := source.time_s) >= self._end_s:
            return
        is_enabled = values.get(f"SetInputChannelEnable{settings.channel}", (1,))[-1]
        records = source.draw(
            min(time.perf_counter(), self._end_s, start_s + _MAX_STEP_S),
            settings.channel if is_enabled else None,
            self._bin_ps,
            max(settings.dead_time_ns, self._model.dead_ns),
            sum(is_on << bit for bit, is_on in enumerate(values["SetMarkerEnable"])),
            values["SetMarkerHoldoffTime"][0] * 1e-9,
        )
        duration_s = source.time_s - start_s
        self._records_hz += (len(records) - duration_s * self._records_hz) / _RATE_DELAY_S
        self._waiting = np.concatenate([self._waiting, records])


def _getter(value: Callable[[], float]) -> Callable[[Any], None]:
    def get(into: Any) -> None:
        into[0] = value()

    return get


def _text_getter(text: Callable[..., str]) -> Callable[..., int]:
    def get(into: int, *arguments: int) -> int:
        write_text(into, text(*arguments))
        return 0

    return get
