import numpy as np
import pytest

from scotopic.config.lidar.scan import pack_pixels, plan_pass
from scotopic.config.lidar.timing import FRAME, LINE_START, LINE_STOP
from scotopic.config.rig_file import load_rig
from scotopic.drivers.kinds.tagger import Tags
from scotopic.drivers.sequences.lidar.line_cutter import LineCutter

ROWS, COLUMNS, PULSES_PER_TICK, LAG_PULSES, PASSES = 6, 10, 300, 2500, 3
MIRRORS = load_rig(
    "sim-lidar-scanned", {"mirrors.rows": ROWS, "mirrors.columns": COLUMNS, "mirrors.width_deg": 1.0}
).devices["mirrors"]


def tags_of(plan, drift=2e-4):
    """One photon in the middle of every tick, whose code is 1 + its pixel, or 99 between lines."""
    left, top, width, height = MIRRORS.region_deg
    x_deg, y_deg = plan.path.sampled_deg()
    codes = np.full(len(x_deg), 99)
    for ticks in (slice(*ticks) for ticks in plan.line_ticks):
        codes[ticks] = (
            1 + (y_deg[ticks] - top) * ROWS // height * COLUMNS + (x_deg[ticks] - left) * COLUMNS // width
        )
    codes, bits = np.tile(codes, PASSES), np.tile(plan.markers(), PASSES)
    pulses = 1000 + np.rint(np.arange(len(codes)) * PULSES_PER_TICK * (1 + drift)).astype(np.int64)
    photons = (pulses + PULSES_PER_TICK // 2 + LAG_PULSES) << 16 | codes
    return photons.astype(np.uint64), (pulses << 16 | bits)[bits > 0].astype(np.uint64)


def cut_in_pieces(plan, photons, markers, seed=0):
    """The cutter, and each line that it kept, by its number. Reads end anywhere, and reuse their buffer."""
    cutter, lines = LineCutter(plan, PULSES_PER_TICK, LAG_PULSES, (COLUMNS, 100)), {}
    end = int(photons.max() >> np.uint64(16)) + 1
    stops = np.append(np.sort(np.random.default_rng(seed).integers(0, end, 40)), end).tolist()
    for start, stop in zip([0, *stops], stops, strict=False):
        read = [one[(start << 16 <= one) & (one < stop << 16)] for one in (photons, markers)]
        for cut in cutter.cut(Tags(*read, stop)):
            lines |= dict(enumerate(cut.photons.dense(), cut.first_line))
        read[0][:] = 0
    return cutter, lines


def assert_in_place(plan, lines):
    for number, counts in lines.items():
        row, first, stop = plan.lines[number % len(plan.lines)]
        expected, columns = np.zeros_like(counts), np.arange(first, stop)
        expected[columns, 1 + row * COLUMNS + columns] = plan.dwell_ticks
        assert np.array_equal(counts, expected), number


@pytest.mark.parametrize("seed", range(6))
def test_every_photon_reaches_its_pixel_wherever_the_reads_end(seed):
    wanted = np.random.default_rng(seed).random((ROWS, COLUMNS)) < 0.3
    plan = plan_pass(MIRRORS, pack_pixels(wanted) if seed % 2 else "")
    cutter, lines = cut_in_pieces(plan, *tags_of(plan), seed)
    assert list(lines) == list(range(PASSES * len(plan.lines)))
    assert (cutter.lost_markers, cutter.is_adrift) == (0, False)
    assert_in_place(plan, lines)


def test_lost_and_doubled_markers_are_counted_and_move_nothing():
    plan = plan_pass(MIRRORS)
    photons, markers = tags_of(plan)
    start_of_1, stop_of_2, both_of_4 = 2, 5, [8, 9]
    doubles = markers[12:20] + np.uint64(3 << 16)
    markers = np.sort(np.append(np.delete(markers, [start_of_1, stop_of_2, *both_of_4]), doubles))
    cutter, lines = cut_in_pieces(plan, photons, markers)
    assert set(range(PASSES * ROWS)) - set(lines) == {4}
    assert (cutter.lost_markers, cutter.is_adrift) == (4, False)
    assert_in_place(plan, lines)


@pytest.mark.parametrize("frames_kept", [0, 1])
def test_it_does_not_guess_the_rows_without_frame_markers(frames_kept):
    plan = plan_pass(MIRRORS)
    photons, markers = tags_of(plan)
    markers[frames_kept:] &= ~np.uint64(FRAME)
    cutter, lines = cut_in_pieces(plan, photons, markers)
    assert cutter.is_adrift
    assert len(lines) <= frames_kept * (2 * ROWS + 1)


@pytest.mark.parametrize("seed", range(5))
def test_tags_in_any_order_stay_inside_the_picture(seed):
    plan, rng = plan_pass(MIRRORS), np.random.default_rng(seed)
    photons, markers = tags_of(plan)
    strays = rng.random(len(photons)) < 0.2
    photons[strays] = rng.integers(0, 1 << 46, strays.sum()).astype(np.uint64) << np.uint64(16)
    markers = np.append(
        markers, rng.integers(0, 1 << 40, 9).astype(np.uint64) | np.uint64(LINE_START | LINE_STOP)
    )
    cuts = LineCutter(plan, PULSES_PER_TICK, LAG_PULSES, (COLUMNS, 100)).cut(Tags(photons, markers, 1 << 30))
    assert sum(len(cut.photons.events) for cut in cuts)
    for cut in cuts:
        assert (cut.photons.events >> 16 < COLUMNS).all()
        assert len(cut.photons.events) == cut.photons.frame_ends[-1:].sum()
