"""Decodes the T3 records of a MultiHarp or a HydraHarp.

A record has 32 bits: 1 that marks it as special, 6 of channel, 15 of delay in bins and 10 that count sync
pulses. A special record on channel 63 says how often that count wrapped, and on 1 to 15 it holds markers.
"""

import numpy as np
from numpy.typing import NDArray

from scotopic.config.errors import DeviceError
from scotopic.drivers.kinds.tagger import Tags
from scotopic.kernels import njit

_U = np.uint64
_SPECIAL, _WRAP = 64, 127
_MAX_PULSE = 1 << 47
"""Tags have 48 bits for the pulse, and the longest measurement needs 46."""


class T3Decoder:
    """Takes one measurement's records, in pieces of any length."""

    def __init__(self, channel: int, code_count: int) -> None:
        self._channel, self._code_count = channel, code_count
        self._pulses = np.zeros(3, np.uint64)
        """Those of the last wrap, the last photon and the last marker."""
        self._photons = self._markers = np.empty(0, np.uint64)

    def decode(self, records: NDArray[np.uint32]) -> Tags:
        """The next call overwrites the tags. Photons on other channels are passed over."""
        if len(self._photons) < len(records):
            self._photons, self._markers = np.empty((2, 2 * len(records)), np.uint64)
        wrapped_at = int(self._pulses[0])
        photons, markers, late, is_sound = _decode(
            records, self._channel, self._code_count, self._pulses, self._photons, self._markers
        )
        if not is_sound:
            raise DeviceError(
                "the time tags are corrupt: they are out of order, or of no known type",
                "Check the tagger's USB cable, and switch it off and on.",
            )
        return Tags(
            self._photons[:photons],
            self._markers[:markers],
            stop_pulse=int(self._pulses.max()),
            overflows=(int(self._pulses[0]) - wrapped_at) >> 10,
            out_of_range=late,
        )


@njit(
    "Tuple((u8, u8, u8, b1))(Array(u4, 1, 'C', readonly=True), u8, u8, u8[::1], u8[::1], u8[::1])",
    cache=True,
    nogil=True,
)
def _decode(
    records: NDArray[np.uint32],
    channel: int,
    code_count: int,
    pulses: NDArray[np.uint64],
    photons: NDArray[np.uint64],
    markers: NDArray[np.uint64],
) -> tuple[int, int, int, bool]:
    """A record fills one slot at most, whatever its bits are, and no field of it is used as an index."""
    wrapped_at, last_photon, last_marker = pulses[0], pulses[1], pulses[2]
    seen = kept = marked = _U(0)
    is_sound = True
    for index in range(len(records)):
        record = _U(records[index])
        kind, pulse = record >> _U(25), wrapped_at + (record & _U(1023))
        if kind == channel:
            if pulse < last_photon:
                is_sound = False
                break
            last_photon, code = pulse, (record >> _U(10) & _U(0x7FFF)) + _U(1)
            photons[kept] = pulse << _U(16) | code
            kept += _U(code < code_count)
            seen += _U(1)
        elif kind == _U(_WRAP):
            wrapped_at += max(record & _U(1023), _U(1)) << _U(10)
        elif kind >= _U(_SPECIAL):
            mask = kind - _U(_SPECIAL)
            is_sound &= bool(_U(0) < mask < _U(16) and pulse >= last_marker)
            last_marker, markers[marked] = pulse, pulse << _U(16) | mask
            marked += _U(1)
    pulses[0], pulses[1], pulses[2] = wrapped_at, last_photon, last_marker
    return int(kept), int(marked), int(seen - kept), is_sound and bool(wrapped_at < _U(_MAX_PULSE))
