"""A scan's T3 records, from a .ptu file in the system's cache, to a histogram for each pixel."""

import struct
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import ptufile
import tttrlib
from peers.hardware import Job
from peers.report import Row
from peers.timing import ranked, timed

from scotopic.config.lidar.kinds import MirrorSettings
from scotopic.config.lidar.scan import plan_pass
from scotopic.config.lidar.timing import FRAME, LINE_START, LINE_STOP
from scotopic.drivers.photon_sources.picoquant.t3_records import T3Decoder
from scotopic.drivers.sequences.lidar.line_cutter import LineCutter
from scotopic.pipelines.lidar.preparation.code_counts import count_codes, new_code_counts

ROWS, COLUMNS, BINS = 141, 122, 625
SYNC_HZ = 20e6
MARKERS = np.array([FRAME, LINE_START, LINE_STOP])
READ_RECORDS = 1 << 17
MIRRORS = MirrorSettings(driver="", rows=ROWS, columns=COLUMNS, bidirectional=False, limit_deg=20.0)
PLAN = plan_pass(MIRRORS)
PULSES_PER_TICK = round(PLAN.path.tick_s * SYNC_HZ)


def write_scan(path: Path, passes: int, photons: int) -> int:
    """A sloping surface with as much background. Gives the number of records."""
    rng, bits = np.random.default_rng(0), np.tile(PLAN.markers(), passes).astype(np.int64)
    pulse_count = (len(bits) + 10) * PULSES_PER_TICK
    pulses = np.sort(rng.integers(pulse_count, size=photons))
    echoes = 200 + 100 * np.sin(pulses * 1e-4) + rng.normal(0, 1.5, photons)
    delays = np.where(rng.random(photons) < 0.5, echoes, rng.integers(BINS, size=photons)).astype(np.int64)
    # tttrlib wants each marker in a record of its own, and one for a frame at the end too.
    ticks, inputs = np.nonzero(np.append(bits, FRAME)[:, None] & MARKERS)
    wraps, marked = np.arange(1024, pulse_count, 1024), ticks * PULSES_PER_TICK
    words = [
        np.full(len(wraps), 0xFE000001),
        1 << 31 | MARKERS[inputs] << 25 | marked & 1023,
        delays << 10 | pulses & 1023,
    ]
    records = np.concatenate(words)[np.argsort(np.concatenate([wraps, marked, pulses]), kind="stable")]
    generic = ptufile.PtuRecordType.GenericT3
    times_s = 1 / SYNC_HZ, 1 / SYNC_HZ / BINS, PLAN.dwell_ticks * PULSES_PER_TICK / SYNC_HZ
    ptufile.PtuWriter(path, (ROWS, COLUMNS, BINS), *times_s, record_type=generic).close()
    header = bytearray(path.read_bytes())
    struct.pack_into("<q", header, header.find(b"TTResult_NumberOfRecords") + 40, len(records))
    path.write_bytes(header + records.astype("<u4").tobytes())
    return len(records)


def ours(path: Path) -> np.ndarray:
    """As it runs live: the driver's decoder, the sequence's cutter and the pipeline's count."""
    decoder, cutter = T3Decoder(0, BINS + 1), LineCutter(PLAN, PULSES_PER_TICK, 0, (COLUMNS, BINS + 1))
    counts = new_code_counts(ROWS * COLUMNS, BINS + 1).reshape(ROWS, COLUMNS, -1)
    records = np.empty(READ_RECORDS, np.uint32)
    with ptufile.PtuFile(path) as header, path.open("rb") as file:
        file.seek(header.record_offset)
        while count := file.readinto(records) // 4:
            for cut in cutter.cut(decoder.decode(records[:count])):
                for line in range(cut.photons.shape[0]):
                    count_codes(cut.photons.part(line, line + 1), counts[(cut.first_line + line) % ROWS])
    return counts[:, :, 1 : BINS + 1]


def with_ptufile(path: Path) -> np.ndarray:
    with ptufile.PtuFile(path) as ptu:
        return ptu.decode_image(frame=-1, channel=0, keepdims=False)


def with_tttrlib(path: Path) -> np.ndarray:
    """It is spared the histograms, which it would make with 32,768 bins each, and only finds the pixels."""
    return tttrlib.CLSMImage(tttrlib.TTTR(str(path), "PTU"), fill=True, channels=[0]).intensity.sum(axis=0)


def compare(passes: int, photons: int) -> Row:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "scan.ptu"
        records = write_scan(path, passes, photons)
        mine = timed(partial(ours, path))
        peers = ranked({"ptufile": partial(with_ptufile, path), "tttrlib": partial(with_tttrlib, path)})
    rates = (f"{each.name or 'ours'} {records / each.seconds / 1e6:,.0f}" for each in (mine, *peers))
    answers = {peer.name: peer.answer for peer in peers}
    problems = {
        "counts differ": not np.array_equal(mine.answer, answers["ptufile"]),
        "lines' totals differ": not np.array_equal(
            mine.answer.sum(axis=(1, 2)), answers["tttrlib"].sum(axis=1)
        ),
        "under 80 million records a second": records / mine.seconds < 80e6,
    }
    return Row(
        f"T3 records to histograms, {photons / passes / 1e6:g} million a pass",
        mine.seconds,
        peers[0].name,
        peers[0].seconds,
        target=2,
        job=Job(read_bytes=4 * records),
        note=f"million records a second: {', '.join(rates)}.",
        problem="; ".join(text for text, is_due in problems.items() if is_due),
    )


def rows() -> Iterator[Row]:
    yield compare(10, 10_000_000)
    yield compare(1, 20_000_000)
