"""PicoQuant's MultiHarp and HydraHarp in T3 mode, through the vendor's MHLib and HHLib."""

import math
import sys
import time
from ctypes import byref, c_char_p, c_double, c_int, c_void_p
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from scotopic.config.errors import DeviceError
from scotopic.config.frames import Meta
from scotopic.config.lidar.devices import HarpSettings
from scotopic.drivers.kinds.tagger import FIFO_FULL, Tagger, Tags
from scotopic.drivers.photon_sources.picoquant.t3_records import T3Decoder
from scotopic.drivers.vendor_library import Functions, load_library, text_buffer


@dataclass(frozen=True)
class Model:
    name: str
    prefix: str
    libraries: tuple[str, str]
    """On Linux and on Windows."""
    trigger: str
    """How the functions that set an input's trigger end."""
    calibrates: bool
    buffer_records: int
    is_told_buffer_size: bool
    rate_delay_s: float
    """How long the rate meters take to be right after a new divider."""


_DEVICE_INDICES = range(8)
_T3_MODE, _INTERNAL_CLOCK, _RISING = 3, 0, 1
_LONGEST_MS = 360_000_000
_BUSY = -2
_FIFO_FULL, _HARDWARE_FAULT, _COUNTS_DROPPED = 0x02, 0x10, 0x40
_LAST_EMPTY_READS = 6
"""Records can still come after the time is up. The vendor's demo asks so many times."""
_BACKLOG_RECORDS = 1 << 16
_PAUSE_S = 0.01
_WARNINGS = {
    0x0001: "no sync",
    0x0004: "the sync is too fast",
    0x0010: "no counts",
    0x0100: "counts exceed 5% of the sync rate",
    0x0400: "the delays end before the sync period",
    0x2000: "counts were dropped",
}

_INT, _OUT = c_int, c_void_p
_AFTER_INDEX: dict[str, tuple[Any, ...]] = {
    **dict.fromkeys(("CloseDevice", "Calibrate", "StopMeas"), ()),
    **dict.fromkeys(("SetSyncDiv", "SetSyncChannelOffset", "SetBinning", "SetOffset"), (_INT,)),
    **dict.fromkeys(("SetMarkerHoldoffTime", "StartMeas"), (_INT,)),
    **dict.fromkeys(("Initialize", "SetSyncEdgeTrg", "SetSyncCFD"), (_INT, _INT)),
    **dict.fromkeys(("SetInputChannelOffset", "SetInputChannelEnable"), (_INT, _INT)),
    **dict.fromkeys(("SetInputEdgeTrg", "SetInputCFD"), (_INT,) * 3),
    **dict.fromkeys(("SetMarkerEdges", "SetMarkerEnable"), (_INT,) * 4),
    **dict.fromkeys(("GetNumOfInputChannels", "GetResolution", "GetSyncRate"), (_OUT,)),
    **dict.fromkeys(("GetWarnings", "GetFlags", "CTCStatus"), (_OUT,)),
    "OpenDevice": (c_char_p,),
    "GetHardwareInfo": (c_char_p,) * 3,
    "GetBaseResolution": (_OUT, _OUT),
    "GetCountRate": (_INT, _OUT),
}


class Harp(Tagger[HarpSettings]):
    model: ClassVar[Model]
    blank_advice = "check the detector's power, and the settings `channel` and `input_level_mv`"

    def __init__(self, settings: HarpSettings, link: Any = None) -> None:
        super().__init__(settings, link)
        self._index: int | None = None
        self._is_running = self._has_backlog = self._is_dropping = False
        self._gap, self._empty_reads = "", 0

    @classmethod
    def discover(cls, link: Any = None) -> list[str]:
        """The library finds a tagger only by opening it."""
        return [f"{cls.model.prefix}Lib {_library_version(cls._load(link))}"]

    def open(self) -> None:
        self._functions = self._load(self.link, self.settings.library)
        self._records = np.empty(self.model.buffer_records, np.uint32)
        serial_number = self._find()
        try:
            self._set_up(serial_number)
            self._set_triggers(self.settings)
        except BaseException:
            self._let_go()
            raise

    def close(self) -> None:
        try:
            self.make_safe()
        finally:
            self._let_go()

    def configure(self, settings: HarpSettings) -> None:
        was_running = self._is_running
        self.make_safe()
        self._set_triggers(settings)
        if was_running:
            self._restart("the tagger was restarted with new settings")

    def identity(self) -> Meta:
        return self._identity

    def readback(self) -> Meta:
        """The library confirms each trigger that it takes, but cannot be asked for them."""
        return self.settings.model_dump(include={"bin_width_ps", *self.settings.trigger_keys})

    def check(self) -> None:
        self._flags()

    def answers(self) -> Meta:
        # The warnings are worked out from the rates that were last read.
        self.sync_hz()
        counts_hz = [self._ask("GetCountRate", channel) for channel in range(self._channel_count)]
        warnings = self._ask("GetWarnings")
        return {
            "count rate": f"{counts_hz[self.settings.channel]:,} Hz",
            "warnings": "; ".join(text for bit, text in _WARNINGS.items() if warnings & bit) or "none",
        }

    def make_safe(self) -> None:
        was_running, self._is_running = self._is_running, False
        if was_running:
            self._call("StopMeas")

    def sync_hz(self) -> int:
        time.sleep(max(self._rates_due_s - time.monotonic(), 0))
        return self._ask("GetSyncRate")

    def start(self) -> None:
        self._restart("")

    def read(self) -> Tags:
        if not self._has_backlog:
            time.sleep(_PAUSE_S)
        flags = self._flags()
        if flags & _FIFO_FULL:
            self._restart(FIFO_FULL)
        elif self._empty_reads >= _LAST_EMPTY_READS:
            self._restart("the tagger was restarted after its longest measurement of 100 hours")
        size = (len(self._records),) * self.model.is_told_buffer_size
        count = self._ask("ReadFiFo", self._records.ctypes.data, *size)
        self._has_backlog = count >= _BACKLOG_RECORDS
        self._empty_reads = self._empty_reads + 1 if not count and self._ask("CTCStatus") else 0
        was_dropping, self._is_dropping = self._is_dropping, bool(flags & _COUNTS_DROPPED)
        gap, self._gap = self._gap, ""
        tags = self._decoder.decode(self._records[:count])
        return replace(tags, gap=gap, dropped=self._is_dropping and not was_dropping)

    def _restart(self, gap: str) -> None:
        self.make_safe()
        self._call("StartMeas", _LONGEST_MS)
        self._decoder = T3Decoder(self.settings.channel, self.settings.code_count)
        self._is_running, self._gap, self._empty_reads, self._is_dropping = True, gap, 0, False

    @classmethod
    def _load(cls, link: Any, path: Path | None = None) -> Functions:
        model = cls.model
        library = link or load_library(
            path or model.libraries[sys.platform == "win32"], f"PicoQuant's {model.prefix}Lib", stdcall=True
        )
        arguments = _AFTER_INDEX | {"ReadFiFo": (_OUT, *(_INT,) * model.is_told_buffer_size, _OUT)}
        signatures = {name: (c_int, c_int, *types) for name, types in arguments.items()}
        signatures |= {"GetLibraryVersion": (c_int, c_char_p), "GetErrorString": (c_int, c_char_p, c_int)}
        return Functions(library, signatures, f"{model.prefix}_")

    def _find(self) -> str:
        """Opens the first free tagger with the wanted serial number, and gives that."""
        wanted, others = self.settings.serial_number, []
        for index in _DEVICE_INDICES:
            text = text_buffer()
            if (code := self._functions["OpenDevice"](index, text)) == _BUSY:
                others.append("one that another program holds")
            elif code == 0:
                self._index, serial_number = index, text.value.decode("latin-1")
                if wanted in ("", serial_number):
                    return serial_number
                self._let_go()
                others.append(serial_number)
        raise DeviceError(
            f"found no free {self.model.name} {wanted}".strip()
            + f", only {', '.join(others)}" * bool(others),
            "Check its power, its USB cable and your right to use USB, and close any program that uses it.",
        )

    def _set_up(self, serial_number: str) -> None:
        self._call("Initialize", _T3_MODE, _INTERNAL_CLOCK)
        model, part, version = text_buffer(), text_buffer(), text_buffer()
        self._call("GetHardwareInfo", model, part, version)
        self._identity = {
            "model": model.value.decode("latin-1"),
            "serial_number": serial_number,
            "hardware_version": version.value.decode("latin-1"),
            "library_version": _library_version(self._functions),
        }
        self._channel_count = self._ask("GetNumOfInputChannels")
        if self.settings.channel >= self._channel_count:
            raise DeviceError(
                f"the tagger has {self._channel_count} inputs, so it has no channel {self.settings.channel}",
                "Set `channel` to the detector's input, counted from 0.",
            )
        if self.model.calibrates:
            self._call("Calibrate")
        self._call("SetSyncDiv", self.settings.sync_divider)
        self._rates_due_s = time.monotonic() + self.model.rate_delay_s
        self._call("SetSyncChannelOffset", 0)
        self._call("SetInputChannelOffset", self.settings.channel, 0)
        for channel in range(self._channel_count):
            self._call("SetInputChannelEnable", channel, channel == self.settings.channel)
        self._set_bin_width(self.settings.bin_width_ps)
        self._call("SetOffset", 0)
        self._call("SetMarkerEdges", *[_RISING] * 4)
        self._call("SetMarkerEnable", 1, 1, 1, 0)
        self._call("SetMarkerHoldoffTime", self.settings.marker_holdoff_ns)

    def _set_bin_width(self, width_ps: float) -> None:
        base_ps, applied_ps = c_double(), c_double()
        steps = self._ask("GetBaseResolution", byref(base_ps))
        binning = min(range(steps), key=lambda step: abs(base_ps.value * 2**step - width_ps))
        self._call("SetBinning", binning)
        self._call("GetResolution", byref(applied_ps))
        if not math.isclose(applied_ps.value, width_ps, rel_tol=1e-6):
            raise DeviceError(
                f"the tagger's bins are {base_ps.value:g} ps times a power of 2, and not {width_ps:g} ps",
                f"Set `bin_width_ps` to {applied_ps.value:g}.",
            )

    def _set_triggers(self, settings: HarpSettings) -> None:
        sync, detector = settings.triggers
        self._call(f"SetSync{self.model.trigger}", *sync)
        self._call(f"SetInput{self.model.trigger}", settings.channel, *detector)
        self.settings = settings

    def _flags(self) -> int:
        if (flags := self._ask("GetFlags")) & _HARDWARE_FAULT:
            raise DeviceError(
                "the tagger reports a hardware fault", "Switch it off and on. If that fails, ask PicoQuant."
            )
        return flags

    def _ask(self, name: str, *arguments: object) -> int:
        answer = c_int()
        self._call(name, *arguments, byref(answer))
        return answer.value

    def _call(self, name: str, *arguments: object) -> None:
        advice = "Check the tagger's USB cable and its power."
        if self._index is None:
            raise DeviceError("the tagger is not connected", advice)
        if (code := self._functions[name](self._index, *arguments)) < 0:
            text = text_buffer()
            self._functions["GetErrorString"](text, code)
            raise DeviceError(f"{name} failed with {code} ({text.value.decode('latin-1')})", advice)

    def _let_go(self) -> None:
        index, self._index = self._index, None
        if index is not None:
            self._functions["CloseDevice"](index)


class MultiHarp(Harp):
    model = Model("MultiHarp", "MH", ("libmh150.so", "mhlib64.dll"), "EdgeTrg", False, 1 << 20, False, 0.15)


class HydraHarp(Harp):
    model = Model("HydraHarp", "HH", ("libhh400.so", "hhlib64.dll"), "CFD", True, 1 << 17, True, 0.2)


def _library_version(functions: Functions) -> str:
    text = text_buffer()
    functions["GetLibraryVersion"](text)
    return text.value.decode("latin-1")
