"""An emulated SPAD array's frame clock, its buffer and its frame counter."""

import math
import time

import numpy as np
from numpy.typing import NDArray

from scotopic.simulators.emulator import Emulator
from scotopic.simulators.lidar.detector import Detector
from scotopic.simulators.lidar.pulse_train import PulseTrain
from scotopic.simulators.lidar.scene import LidarScene
from scotopic.simulators.lidar.sensor import Tdc
from scotopic.simulators.lidar.timeline import CameraState, Timeline

_DROPPED_FRAMES = 37
_MAX_STEP_S = 0.03


class FrameSource:
    """The camera runs by the clock. Frames are drawn when they are read, as things stood when exposed."""

    def __init__(self, emulator: Emulator, tdc: Tdc, junk_frames: int = 0) -> None:
        self._emulator = emulator
        self._scene = LidarScene(emulator.world)
        self._junk_frames = junk_frames
        connections = emulator.world.array(f"{emulator.name}-connections", np.int64)
        connections += 1
        rng = np.random.default_rng([self._scene.settings.seed, 4, int(connections)])
        self._detector = Detector(self._scene, tdc, rng)
        self.camera = Timeline(emulator.world, CameraState)
        self._pulses = PulseTrain(emulator)
        # Close to the wrap of 32 bits, which a real camera reaches after five hours at full rate.
        self._count = 2**32 - int(rng.integers(2000, 6000))
        self.purge()

    def purge(self) -> None:
        self._next_start_s = time.perf_counter()
        self._junk = self._junk_frames

    @property
    def waiting(self) -> float:
        """How many frames have been exposed and not read."""
        return (time.perf_counter() - self._next_start_s) / self.camera.at(self._next_start_s)[0].frame_time_s

    def sync_hz(self) -> float:
        return self._pulses.at().sync_hz

    def sync_duty(self) -> float:
        pulses = self._pulses.at()
        duty = pulses.sync_hz * pulses.delayer.width_ns * 1e-9
        return 1 - duty if self._emulator.has_fault("inverted-sync") else duty

    def read(self, frames: NDArray[np.uint16], capacity: int) -> NDArray[np.uint32]:
        """Block until `frames` is full, and return their counters. A backlog past `capacity` is lost."""
        self._skip(max(int(self.waiting) - capacity, 0))
        counts = np.empty(len(frames), np.uint32)
        drop_at = len(frames) // 2 if self._emulator.has_fault("dropped-frames") else -1
        done = 0
        while done < len(frames):
            if done == drop_at:
                self._skip(_DROPPED_FRAMES)
            count = self._expose(frames[done : drop_at if done < drop_at else None])
            counts[done : done + count] = np.arange(self._count, self._count + count)
            self._skip(count)
            done += count
        junk = frames[: self._junk]
        if len(junk):
            self._detector.scramble(junk)
            self._junk -= len(junk)
        return counts

    def _skip(self, count: int) -> None:
        duration_s = count * self.camera.at(self._next_start_s)[0].frame_time_s
        self._count += count
        self._next_start_s += duration_s
        self._scene.advance(duration_s)

    def _expose(self, frames: NDArray[np.uint16]) -> int:
        """Fill as many of `frames` as were exposed under the same settings, and say how many."""
        start_s = self._next_start_s
        frame_time_s = self.camera.at(start_s)[0].frame_time_s
        count = min(len(frames), math.ceil(_MAX_STEP_S / frame_time_s))
        if (early_s := start_s + count * frame_time_s - time.perf_counter()) > 0:
            time.sleep(early_s)
        camera, camera_until_s = self.camera.at(start_s)
        laser, delayer, sync_hz, until_s = self._pulses.at(start_s)
        unchanged_s = min(camera_until_s, until_s) - start_s
        frames = frames[: max(math.ceil(min(unchanged_s / frame_time_s, count)), 1)]
        timed = camera.timed
        lacks_sync = timed and not sync_hz
        if lacks_sync and self._emulator.has_fault("junk-without-sync"):
            self._detector.scramble(frames)
        elif not camera.enabled or lacks_sync:
            frames[:] = 0
        else:
            self._detector.expose(frames, frame_time_s, laser, delayer if timed else None)
            if camera.frames_to_sum > 1:
                frames *= np.uint16(camera.frames_to_sum)
        return len(frames)
