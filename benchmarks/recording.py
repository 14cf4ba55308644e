"""Processor time and memory of writing and reading recordings, at the rates of the fastest rigs."""

import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np

from scotopic.client.recording import Recording
from scotopic.client.stream import block_message, message_block
from scotopic.client.wire import encode
from scotopic.config.frames import PhotonList, RawBlock
from scotopic.daemon.recording import RecordingWriter

BLOCKS_PER_S, FRAMES_PER_BLOCK, PHOTONS_PER_FRAME = 225, 1000, 62
DURATION_S = 20
VIEW_SHAPE, VIEWS = (1, 2752, 8256, 3), 8
random = np.random.default_rng(0)


def photon_list() -> PhotonList:
    fired = random.random((FRAMES_PER_BLOCK, 1024)) < PHOTONS_PER_FRAME / 1024
    pixels = np.nonzero(fired)[1]
    events = pixels << 16 | random.integers(1, 1024, len(pixels))
    return PhotonList((32, 32), fired.sum(axis=1).cumsum().astype(np.uint32), events.astype(np.uint32))


def record(path: Path, payloads: list, count: int) -> float:
    """Processor seconds spent in the writer."""
    writer = RecordingWriter(path, file_limit_bytes=20e9, reserve_bytes=0)
    spent_s = 0.0
    for index in range(count):
        data = payloads[index % len(payloads)]
        block = RawBlock("a", "b", data, index * data.shape[0], time.time(), "", index // 8, index % 8 == 7)
        parts = encode(block_message(block, {"seq": index}))
        began_s = time.process_time()
        writer.write(parts)
        spent_s += time.process_time() - began_s
    writer.close()
    return spent_s


def spad(path: Path) -> None:
    spent_s = record(path, [photon_list() for _ in range(16)], BLOCKS_PER_S * DURATION_S)
    size_gb = path.stat().st_size / 1e9
    print(f"write 225,000 frames/s: {spent_s / DURATION_S:.3f} core (target below 0.2)")
    print(f"size: {size_gb * 3600 / DURATION_S:.0f} GB an hour")

    began_s = time.process_time()
    recording = Recording(path)
    assert recording.topics
    assert recording.end is None
    print(f"open {size_gb:.1f} GB, with topics and end: {1e3 * (time.process_time() - began_s):.1f} ms")

    began_s = time.process_time()
    frames = len(recording.array("raw/a/b"))
    print(f"index as an array: {1e3 * (time.process_time() - began_s) / size_gb:.0f} ms for each GB")

    began_s = time.process_time()
    assert recording.last(lambda entry: entry.ends_cycle)
    print(f"find and read the last cycle's end: {1e3 * (time.process_time() - began_s):.1f} ms")

    began_s = time.process_time()
    assert frames == sum(message_block(message).frame_count for message in recording.messages("raw/"))
    rate = frames / (time.process_time() - began_s)
    print(f"read: {rate:,.0f} frames/s, {rate / 450_000:.1f} times the target of 450,000")


def crowded_spad(path: Path) -> None:
    shape = (FRAMES_PER_BLOCK, 32, 32)
    frames = random.integers(1, 1024, shape, np.uint16) * (random.random(shape) < 0.6)
    print(f"write the same rate at 60% occupancy: {record(path, [frames], 2 * BLOCKS_PER_S) / 2:.3f} core")


def views(path: Path) -> None:
    view = random.integers(0, 64, VIEW_SHAPE, np.uint16)
    tracemalloc.start()
    spent_s = record(path, [view], VIEWS)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    print(f"write a {view.nbytes / 1e6:.0f} MB view: {spent_s / VIEWS:.2f} s, peak {peak_bytes / 1e6:.0f} MB")


if __name__ == "__main__":
    for measure in (spad, crowded_spad, views):
        with tempfile.TemporaryDirectory() as folder:
            measure(Path(folder) / "benchmark.mcap")
