"""Source, worker, subscriber: SPAD frames go in as fast as they are taken, and histograms come out.

Every contender starts from the same frames, counts them with our kernel, and hands over all pixels'
histograms after each cycle. The clock runs from the first of those results to the last. Ours come as plain
frames from a camera's driver, and are packed on the clock. LiberTEM-live's are compressed beforehand, as its
detectors would send them.
"""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from peers.hardware import Job
from peers.report import Row, rate
from peers.rows.stream import bare, daemon, libertem
from peers.rows.stream.work import CYCLES, Stream
from peers.scenes import spad_blocks

DISTINCT_BLOCKS = 20


def compare(context, occupancy: float, cycle_blocks: int, target: float) -> Row:
    stream = Stream(spad_blocks(DISTINCT_BLOCKS, occupancy), cycle_blocks)
    with tempfile.TemporaryDirectory() as folder:
        ours = daemon.run(stream, Path(folder))
    floor = bare.run(stream)
    theirs = libertem.best_run(context, stream)
    expected = stream.histograms()
    agree = all(np.array_equal(run.answer, expected) for run in (ours, floor, theirs))
    frames = stream.cycle_frames * (CYCLES - 1)
    return Row(
        f"Source, worker, subscriber, {occupancy:.0%} occupancy",
        ours.seconds,
        "LiberTEM-live",
        theirs.seconds,
        target,
        Job(floor_s=floor.seconds, floor="bare PUSH/PULL"),
        frames,
        note=f"LiberTEM-live is quickest with {theirs.name}; one frame in an image gives "
        f"{rate(1, libertem.frame_by_frame_s(context, stream))}.",
        problem="" if agree else "counts differ",
    )


def rows() -> Iterator[Row]:
    with libertem.live_context() as context:
        yield compare(context, 0.05, cycle_blocks=200, target=2)
        yield compare(context, 0.6, cycle_blocks=40, target=1.3)
