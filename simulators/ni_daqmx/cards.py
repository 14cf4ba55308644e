"""The cards that can be emulated, with the limits that they report and enforce."""

from dataclasses import dataclass, replace
from typing import Any

from scotopic.config.ni_daqmx import CardName

_X_SERIES, _M_SERIES, _USB_DAQ = 15858, 14643, 14646
_START_TRIGGER, _EDGE_COUNTING = 8, 10125
_CONTINUOUS, _FINITE = 10123, 10178


@dataclass(frozen=True, kw_only=True)
class CardModel:
    """A rate of 0 means that those channels cannot be clocked."""

    category: int = _X_SERIES
    timebase_hz: float = 100e6
    inputs: int = 32
    single_input_rate_hz: float
    shared_input_rate_hz: float
    """Of all inputs together, unless each has its own converter."""
    is_simultaneous: bool = False
    """Each input has its own converter, and is differential only."""
    input_ranges_v: tuple[float, ...] = (0.2, 1.0, 5.0, 10.0)
    input_bits: int = 16
    outputs: int = 4
    output_rate_hz: float
    digital_lines: int = 32
    """Of port 0, the only one that can be clocked."""
    digital_rate_hz: float = 1e6
    counters: int = 4
    pfi_pins: int = 16
    takes_other_clocks: bool = True
    """From a pin or from another task. A counter has no clock of its own."""

    @property
    def can_retrigger(self) -> bool:
        return self.category == _X_SERIES

    def parts(self) -> dict[str, list[str]]:
        """The names of its channels and terminals, by family."""
        counts = {
            "ai": self.inputs,
            "ao": self.outputs,
            "port0/line": self.digital_lines,
            "ctr": self.counters,
            "PFI": self.pfi_pins,
        }
        clocks = ["ai/SampleClock", "ao/SampleClock"] if self.takes_other_clocks else []
        numbered = {family: [f"{family}{at}" for at in range(count)] for family, count in counts.items()}
        return numbered | {"terminals": numbered["PFI"] + clocks}

    def attributes(self, device_name: str) -> dict[int, Any]:
        """The device's properties, by NI's numbers."""
        parts = self.parts()
        channels = {0x231E: "ai", 0x231F: "ao", 0x2322: "port0/line", 0x2324: "ctr"}
        return {
            **{
                number: ", ".join(f"{device_name}/{part}" for part in parts[family])
                for number, family in channels.items()
            },
            0x2A40: ", ".join(f"/{device_name}/{part}" for part in parts["terminals"]),
            0x0632: 0x01C0FFEE,
            0x22CA: False,
            0x29A9: self.category,
            0x2985: True,
            0x2986: _START_TRIGGER,
            0x2987: _START_TRIGGER,
            0x298C: self.single_input_rate_hz,
            0x298D: self.shared_input_rate_hz,
            0x298E: self.timebase_hz / 2**32,
            0x298F: self.is_simultaneous,
            0x2990: [sign * volts for volts in self.input_ranges_v for sign in (-1, 1)],
            0x2FDC: [_FINITE, _CONTINUOUS],
            0x2996: True,
            0x2997: self.output_rate_hz,
            0x299B: [-10.0, 10.0],
            **({0x299A: self.digital_rate_hz} if self.digital_rate_hz else {}),
            0x299E: self.takes_other_clocks,
            0x299F: 32,
            0x29A0: self.timebase_hz,
            0x2FD4: [_EDGE_COUNTING],
        }


_USB_6343 = CardModel(single_input_rate_hz=5e5, shared_input_rate_hz=5e5, output_rate_hz=917_431)
_SLOWER = replace(_USB_6343, single_input_rate_hz=2.5e5, shared_input_rate_hz=2.5e5)
CARDS: dict[CardName, CardModel] = {
    "USB-6001": CardModel(
        category=_USB_DAQ,
        timebase_hz=80e6,
        inputs=8,
        single_input_rate_hz=20_000,
        shared_input_rate_hz=20_000,
        input_ranges_v=(10.0,),
        input_bits=14,
        outputs=2,
        output_rate_hz=5000,
        digital_lines=8,
        digital_rate_hz=0,
        counters=1,
        pfi_pins=2,
        takes_other_clocks=False,
    ),
    "USB-6229": replace(_SLOWER, category=_M_SERIES, timebase_hz=20e6, output_rate_hz=833_333, counters=2),
    "PCIe-6321": replace(_SLOWER, inputs=16, outputs=2, digital_lines=8),
    "USB-6343": _USB_6343,
    "USB-6363": CardModel(
        single_input_rate_hz=2e6, shared_input_rate_hz=1e6, output_rate_hz=2_857_143, digital_rate_hz=1e7
    ),
    "USB-6366": CardModel(
        inputs=8,
        single_input_rate_hz=2e6,
        shared_input_rate_hz=2e6,
        is_simultaneous=True,
        input_ranges_v=(1.0, 2.0, 5.0, 10.0),
        outputs=2,
        output_rate_hz=3_333_333,
        digital_lines=8,
        digital_rate_hz=1e7,
    ),
}
