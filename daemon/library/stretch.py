"""One raw stream of a recording between two times."""

import logging
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scotopic.client.recording import Recording
from scotopic.client.recording_format import Entry
from scotopic.client.stream import ASSET_PREFIX, SESSION_CHANGE, SESSION_START, message_block, message_output
from scotopic.config.errors import InputError
from scotopic.config.frames import Output, RawBlock
from scotopic.daemon.recording import recording_warnings
from scotopic.daemon.recording.steady_clock import SteadyClock
from scotopic.daemon.reprocess.offline_pipeline import misfits, recorded_calibrations

_log = logging.getLogger(__name__)

Arrays = dict[str, NDArray[Any]]


class Stretch:
    """From `start_s` up to `stop_s`."""

    def __init__(self, recording: Recording, topic: str, start_s: float, stop_s: float) -> None:
        self.recording, self.topic, self._span_s = recording, topic, (start_s, stop_s)
        self.name = f"{recording.path}: from {start_s:g} s to {stop_s:g} s"
        if not start_s < stop_s:
            raise InputError(f"{self.name} is no stretch of time; give the earlier time first")
        self._entries = [each for each in recording.entries() if each.topic == topic and each.shape[0]]
        if not self._entries:
            raise InputError(f"{recording.path}: holds no {topic}; `scotopic export` gives what it has")
        clock = SteadyClock(recording)
        self._times_s = np.maximum.accumulate([clock.elapsed_s(e.cycle, e.time_s) for e in self._entries])

    def frames(self) -> range:
        return range(*np.rint(np.interp(self._span_s, *self._frame_clock())).astype(int))

    def time_s(self, frame: int) -> float:
        times_s, edges = self._frame_clock()
        return float(np.interp(frame, edges, times_s))

    def blocks(self) -> Iterator[tuple[float, RawBlock, Mapping[str, Output]]]:
        """Each that ends in the stretch, with its time and the pattern sets and calibrations that apply."""
        times_s, calibrations = self._chosen(), recorded_calibrations(self.recording)
        is_empty = True
        assets, withdrawn, warnings = dict[str, Output](), dict[str, str](), dict[str, None]()

        def is_needed(entry: Entry) -> bool:
            if entry.topic == self.topic:
                return bool(entry.shape[0]) and entry.position in times_s
            return entry.topic.startswith((SESSION_START, SESSION_CHANGE, ASSET_PREFIX))

        for message in self.recording.select(is_needed):
            if message.topic == self.topic:
                block, warnings = message_block(message), warnings | dict.fromkeys(withdrawn.values())
                in_force = {name: asset for name, asset in assets.items() if name not in withdrawn}
                is_empty = False
                yield times_s[block.first_frame], block, in_force
            elif message.topic.startswith(ASSET_PREFIX):
                assets[message.topic.removeprefix(ASSET_PREFIX)] = message_output(message)
            else:
                withdrawn = misfits(calibrations, message.header["rig"], message.header)
        self.warn(*warnings)
        if is_empty:
            raise self.emptiness()

    def room(self, block: NDArray[Any]) -> NDArray[Any]:
        """For one array like this from each of `blocks`, so that no second copy of them all is needed."""
        try:
            return np.empty((len(self._chosen()), *block.shape), block.dtype)
        except MemoryError:
            raise InputError(f"{self.name} does not fit in memory; take a shorter stretch") from None

    def emptiness(self) -> InputError:
        return InputError(f"{self.name} it has no frames; its last is at {self._times_s[-1]:.3g} s")

    def warn(self, *warnings: str) -> None:
        for warning in (*recording_warnings(self.recording), *warnings):
            _log.warning("warning: %s", warning)

    def _frame_clock(self) -> tuple[NDArray[Any], NDArray[Any]]:
        """Times and frames of a stream without pauses, from the beginning of its first frame."""
        edges = np.array([self._entries[0].position, *(e.position + e.shape[0] for e in self._entries)])
        # A block is stamped as its last frame ends, and its frames are evenly spread since the one before.
        # The first has the pace of those just after it, since a scan's later passes may have another.
        count, last = edges[1] - edges[0], len(edges) - 1
        after = min(int(np.searchsorted(edges, edges[1] + count)), last)
        first_block_s = count * self._times_s[after - 1] / max(edges[after] - edges[1], 1)
        return np.append(0.0, self._times_s + max(first_block_s, 1e-9)), edges

    def _chosen(self) -> dict[int, float]:
        """The times of the blocks that end in the stretch, by their first frames."""
        chosen = range(*np.searchsorted(self._times_s, self._span_s))
        return {self._entries[index].position: float(self._times_s[index]) for index in chosen}
