"""A camera that hands out stored frames, and a pipeline that does what LiberTEM-live's worker is given to do.

A real camera cannot wait, and the daemon would drop what its worker is too slow for. So this one watches the
worker's count of frames and holds back, as LiberTEM-live's simulator does when its socket is full.
"""

import os
import time
from pathlib import Path

import numpy as np

from scotopic.config.frames import Output, RawBlock, Result
from scotopic.config.lidar.devices import PF32
from scotopic.config.lidar.kinds import Capabilities, PhotonSourceSettings
from scotopic.drivers.kinds.photon_source import PhotonSource, Run
from scotopic.pipelines import Pipeline
from scotopic.pipelines.lidar.preparation.code_counts import count_codes, new_code_counts

AHEAD_BLOCKS = 8


def shared_array(name: str) -> np.ndarray:
    return np.asarray(np.load(Path(os.environ["SCOTOPIC_HOME"], f"{name}.npy"), "r+"))


class StoredFramesSettings(PhotonSourceSettings):
    @property
    def capabilities(self):
        return Capabilities(PF32.shape, PF32.code_count, "forward")


class StoredFrames(PhotonSource[StoredFramesSettings]):
    def open(self):
        self._blocks, self._counted = shared_array("blocks").copy(), shared_array("counted")

    def identity(self):
        return {"serial_number": "stored"}

    def readback(self):
        return {"mode": "tcspc", "frame_time_us": self.settings.frame_time_us}

    def start(self):
        self._sent_blocks = 0

    def read(self, wanted_frames):
        block_frames = self._blocks.shape[1]
        if self._sent_blocks - self._counted[0] // block_frames >= AHEAD_BLOCKS:
            time.sleep(2e-4)
            return
        block = self._blocks[self._sent_blocks % len(self._blocks)]
        yield Run(self._sent_blocks * block_frames, block, time.perf_counter(), 0.0)
        self._sent_blocks += 1

    def configure(self, settings): ...
    def check(self): ...
    def close(self): ...
    def make_safe(self): ...


class HistogramPipeline(Pipeline):
    def reset(self) -> None:
        self._counts = new_code_counts(PF32.pixel_count, PF32.code_count)
        self._counted = shared_array("counted")

    def accumulate(self, block: RawBlock) -> bool:
        count_codes(block.data, self._counts)
        self._counted[0] = block.first_frame + block.frame_count
        return block.ends_cycle

    def reconstruct(self) -> Result:
        return Result({"counts": Output(self._counts.copy(), "photons")}, 0, int(self._counted[0]))
