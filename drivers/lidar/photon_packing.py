"""Takes frames out of the camera's buffer, as a photon list where that is smaller."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from scotopic.config.frames import PhotonList
from scotopic.config.lidar.timing import FRAME_SHAPE, TDC_CODES
from scotopic.drivers.lidar.pf32 import PIXELS, camera_error

_MAX_LISTED_SHARE = 0.4
"""An event takes twice the bytes of a pixel."""


@njit("u4(u2[:,::1], u4[::1], u4[::1])", cache=True, nogil=True)
def _list_photons(frames: NDArray[np.uint16], ends: NDArray[np.uint32], events: NDArray[np.uint32]) -> int:
    """Returns every value's bits, or-ed together."""
    count, bits = np.uint64(0), np.uint16(0)
    for index in range(len(frames)):
        frame = frames[index]
        for pixel in range(PIXELS):
            bits = np.uint16(bits | frame[pixel])
        # Writing always and advancing only on a photon needs no branch, which nothing could predict.
        for row in range(0, PIXELS, 16):
            for column in range(16):
                value = frame[np.uint64(row + column)]
                events[count] = (row + column) << 16 | value
                count += np.uint64(value != 0)
        ends[index] = count
    return int(bits)


class PhotonPacker:
    def __init__(self, max_frames: int) -> None:
        self._events = np.empty(max_frames * PIXELS, np.uint32)

    def pack(self, frames: NDArray[np.uint16]) -> PhotonList | NDArray[np.uint16]:
        """A copy of rows of the camera's buffer, without their footers."""
        ends = np.empty(len(frames), np.uint32)
        if _list_photons(frames, ends, self._events) >= TDC_CODES:
            raise camera_error(
                f"frames are corrupt: they hold values above {TDC_CODES - 1}",
                "Check the USB cable and the `firmware` setting, and switch the camera off and on.",
            )
        count = int(ends[-1]) if len(ends) else 0
        if count > _MAX_LISTED_SHARE * len(frames) * PIXELS:
            return frames[:, :PIXELS].copy().reshape(-1, *FRAME_SHAPE)
        return PhotonList(FRAME_SHAPE, ends, self._events[:count].copy())
