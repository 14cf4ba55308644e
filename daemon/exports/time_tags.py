"""A LiDAR session's raw photons as PicoQuant image files, with one frame for each cycle."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scotopic.client.stream import message_block
from scotopic.client.wire import Message
from scotopic.config.errors import InputError
from scotopic.config.frames import PhotonLines, RawBlock
from scotopic.config.lidar.timing import CAMERA, MAX_PIXEL_CODES, MIRRORS, STREAM, FrameTiming, ScanLines
from scotopic.daemon.exports.series import Files

PHOTONS_TOPIC = f"raw/{CAMERA}/{STREAM}"
_MAX_BINS = 1 << 15


class _Layout(NamedTuple):
    """What the frames of one file have in common."""

    shape: tuple[int, ...]
    code_count: int
    is_reversed: bool
    bin_width_ps: float
    sync_period_ps: float
    zero_ps: float
    """The time of flight at the middle of bin 0."""
    region: str


def ptu_files(messages: Callable[[], Iterator[Message]]) -> Files:
    """One for each layout that the session had. `messages` gives its raw blocks, as often as it is called."""
    pixel_times_s: dict[_Layout, float] = {}
    for layout, exposure_s, cube in _cycles(messages()):
        # A file has room for one photon a pulse, and ptufile would silently leave out the others.
        needed_s = (int(cube.sum(axis=2).max()) + 1) * layout.sync_period_ps * 1e-12
        pixel_times_s[layout] = max(pixel_times_s.get(layout, 0), exposure_s, needed_s)

    def write(layout: _Layout, path: Path) -> None:
        from ptufile import PtuRecordType, PtuWriter

        with PtuWriter(
            path,
            (*layout.shape, layout.code_count - 1),
            layout.sync_period_ps * 1e-12,
            layout.bin_width_ps * 1e-12,
            pixel_times_s[layout],
            record_type=PtuRecordType.GenericT3,
            comment=f"Time of flight of bin 0: {layout.zero_ps:g} ps, give or take whole laser periods",
            tags={"CreatorSW_Name": "Scotopic, through ptufile"},
        ) as file:
            for _, _, cube in _cycles(messages(), layout):
                file.write(np.ascontiguousarray(cube))

    return [(str(number), partial(write, layout)) for number, layout in enumerate(pixel_times_s, 1)]


def _cycles(
    messages: Iterator[Message], only: _Layout | None = None
) -> Iterator[tuple[_Layout, float, NDArray[np.uint32]]]:
    """Each cycle's layout, its dwell or frame time, and its counts as (row, column, bin)."""
    from scotopic.pipelines.lidar.preparation.window import Tally

    blocks = (block for block in map(message_block, messages) if block.frame_count)
    for (_, layout), same in groupby(blocks, lambda block: (block.cycle, _layout(block))):
        if layout and only in (None, layout):
            tally = Tally(layout.shape, layout.code_count)
            for block in same:
                if isinstance(block.data, PhotonLines):
                    tally.add_lines(block, ScanLines.from_meta(block.meta), dwell_us=0)
                else:
                    tally.add_block(block, "tcspc")
            counts = tally.counts[:, 1 : layout.code_count].reshape(*layout.shape, -1)
            yield layout, block.meta["frame_time_us"] * 1e-6, counts[:, :, :: -1 if layout.is_reversed else 1]


def _layout(block: RawBlock) -> _Layout | None:
    """None for frames that hold counts and no times."""
    timing, is_scanned = FrameTiming.from_meta(block.meta), isinstance(block.data, PhotonLines)
    if timing.mode != "tcspc":
        return None
    shape = ScanLines.from_meta(block.meta).scan_shape if is_scanned else block.data.shape[1:]
    if len(shape) != 2 or not 0 < shape[0] * shape[1] * timing.code_count <= MAX_PIXEL_CODES:
        raise InputError(f"frames of {shape} pixels and {timing.code_count} codes are not those of a LiDAR")
    if timing.code_count - 1 > _MAX_BINS or timing.bin_width_ps > timing.sync_period_ps:
        raise InputError(f"a .ptu file holds up to {_MAX_BINS:,} bins within a sync period; export as .h5")
    is_reversed = timing.direction == "reverse"
    zero_ps = timing.stop_ps + (1 - timing.code_count if is_reversed else 1) * timing.bin_width_ps
    region = repr(block.meta.get("settings", {}).get(MIRRORS))
    return _Layout(
        shape, timing.code_count, is_reversed, timing.bin_width_ps, timing.sync_period_ps, zero_ps, region
    )
