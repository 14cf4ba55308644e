"""Each pixel's histogram of TDC codes from dense frames. Our time includes packing them as photon lists."""

from collections.abc import Callable, Iterator
from functools import partial

import boost_histogram
import fast_histogram
import numpy as np
from peers.hardware import Job
from peers.report import Row, rate
from peers.scenes import spad_blocks
from peers.timing import ranked, timed

from scotopic.config.lidar.devices import PF32
from scotopic.drivers.sequences.lidar.photon_packing import PhotonPacker
from scotopic.pipelines.lidar.preparation.code_counts import count_codes, new_code_counts

BLOCKS = 40
"""82 MB, more than a cache holds."""
CELLS = PF32.pixel_count * PF32.code_count
ROW_STARTS = np.arange(PF32.pixel_count, dtype=np.uint32) * PF32.code_count


def ours(blocks: np.ndarray, pack: Callable[[np.ndarray], object]) -> np.ndarray:
    counts = new_code_counts(PF32.pixel_count, PF32.code_count)
    for block in blocks:
        count_codes(pack(block), counts)
    return counts[:, : PF32.code_count]


def fired_cells(frames: np.ndarray) -> np.ndarray:
    fired = np.flatnonzero(frames != 0)
    codes = frames.ravel().take(fired)
    fired &= PF32.pixel_count - 1
    fired *= PF32.code_count
    fired += codes
    return fired


def all_cells(frames: np.ndarray) -> np.ndarray:
    return (frames + ROW_STARTS).ravel()


def numpy_add_at(batches: Iterator[np.ndarray]) -> np.ndarray:
    counts = np.zeros(CELLS, np.uint32)
    for cells in batches:
        np.add.at(counts, cells, np.uint32(1))
    return counts


def numpy_bincount(batches: Iterator[np.ndarray]) -> np.ndarray:
    return np.bincount(np.concatenate(list(batches)), minlength=CELLS)


def fast(batches: Iterator[np.ndarray]) -> np.ndarray:
    return fast_histogram.histogram1d(np.concatenate(list(batches), dtype=np.float64), CELLS, (0, CELLS))


def boost(batches: Iterator[np.ndarray]) -> np.ndarray:
    axis = boost_histogram.axis.Integer(0, CELLS, underflow=False, overflow=False)
    histogram = boost_histogram.Histogram(axis, storage=boost_histogram.storage.Int64())
    for cells in batches:
        histogram.fill(cells.astype(np.int32))
    return histogram.view()


PEERS = {
    "NumPy add.at": numpy_add_at,
    "NumPy bincount": numpy_bincount,
    "fast-histogram": fast,
    "boost-histogram": boost,
}


def compare(occupancy: float) -> Row:
    blocks = spad_blocks(BLOCKS, occupancy).reshape(BLOCKS, -1, PF32.pixel_count)
    frames = blocks.size // PF32.pixel_count
    packed = timed(partial(ours, blocks, PhotonPacker().pack))
    direct = timed(partial(ours, blocks, lambda block: block))
    # Dropping the empty pixels first is several times quicker for every peer, unless most have fired.
    ways = [fired_cells, all_cells] if occupancy > 0.5 else [fired_cells]
    batches = blocks.reshape(-1, 250, PF32.pixel_count)
    peers = ranked(
        {
            name + (", unmasked" if way is all_cells else ""): lambda peer=peer, way=way: peer(
                map(way, batches)
            )
            for name, peer in PEERS.items()
            for way in ways
        }
    )
    answers = [result.answer.reshape(PF32.pixel_count, -1)[:, 1:] for result in (packed, direct, *peers)]
    others = ", ".join(f"{peer.name} {rate(frames, peer.seconds)}" for peer in peers[1:4])
    return Row(
        f"Histogram kernel, {occupancy:.0%} occupancy",
        packed.seconds,
        peers[0].name,
        peers[0].seconds,
        target=2,
        job=Job(read_bytes=blocks.nbytes),
        frames=frames,
        note=f"ours without packing {rate(frames, direct.seconds)}; {others}.",
        problem="" if all(np.array_equal(answers[0], answer) for answer in answers) else "counts differ",
    )


def rows() -> Iterator[Row]:
    return map(compare, (0.01, 0.05, 0.6))
