"""Emulates any SPAD array from what its settings declare. It imitates no real device's interface."""

import math

import numpy as np
from numpy.typing import NDArray

from scotopic.config.errors import DeviceError
from scotopic.config.lidar.sequence import parts_of
from scotopic.simulators.emulator import Emulator
from scotopic.simulators.lidar.sensor import Tdc

_BUFFER_S = 5.0
_PADDING = 32
"""Without it, a pixel's place in each frame would compete for the same cache lines."""


class ArrayEmulator(Emulator):
    faults = ("unplugged", "hung", "sync-lost", "dropped-frames")

    def connect(self) -> "ArrayLink":
        return ArrayLink(self)


class ArrayLink:
    """A made-up library. It times photons, and has no counting mode."""

    def __init__(self, emulator: Emulator) -> None:
        # Imported here because only the driver's process needs numba.
        from scotopic.simulators.lidar.frame_source import FrameSource

        source = parts_of(emulator.world.rig).source
        self._emulator, self._shape = emulator, source.capabilities.shape
        self._tdc = Tdc(source.bin_width_ps, source.capabilities.code_count, source.capabilities.direction)
        self._source = FrameSource(emulator, self._tdc)
        self._frames = np.empty((0, math.prod(self._shape) + _PADDING), np.uint16)

    def serial_number(self) -> str:
        """Another layout is another array, which must not take this one's calibrations."""
        self._reach()
        (rows, columns), tdc = self._shape, self._tdc
        return f"SIM-{rows}x{columns}-{tdc.code_count}x{tdc.bin_width_ps:g}ps-{tdc.direction}"

    def set_frame_time_us(self, frame_time_us: float) -> float:
        self._reach()
        self._source.camera.change(timed=1, frame_time_s=frame_time_us * 1e-6, enabled=1, frames_to_sum=1)
        return frame_time_us

    def purge(self) -> None:
        self._source.purge()

    def read(self, count: int) -> tuple[NDArray[np.uint16], NDArray[np.uint32]]:
        """Codes as (frame, row, column), and each frame's counter. The next read overwrites the codes."""
        self._reach()
        if len(self._frames) < count:
            self._frames = np.empty((count, self._frames.shape[1]), np.uint16)
        frames = self._frames[:count]
        counters = self._source.read(frames, math.ceil(_BUFFER_S / self._source.camera.now.frame_time_s))
        return frames[:, :-_PADDING].reshape(count, *self._shape), counters

    def sync_hz(self) -> float:
        self._reach()
        return self._source.sync_hz()

    def _reach(self) -> None:
        self._emulator.hang_if_told()
        if self._emulator.has_fault("unplugged"):
            raise DeviceError("the simulated array is disconnected", "Repair the injected fault.")
