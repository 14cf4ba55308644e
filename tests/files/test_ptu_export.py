"""`scotopic export -o FILE.ptu`, opened by ptufile and by our own reader."""

import numpy as np
import ptufile
import pytest

from scotopic.client.recording import Recording
from scotopic.client.stream import block_message
from scotopic.client.wire import Message, WireError, decode, encode
from scotopic.config.errors import InputError
from scotopic.config.frames import PhotonLines
from scotopic.daemon.exports.from_recording import Selection, export_recording
from scotopic.daemon.recording import RecordingWriter
from scotopic.pipelines.lidar.inputs import read_capture
from scotopic.testing import local_bench

SMALL_SCAN = {"mirrors.rows": 9, "mirrors.columns": 40, "mirrors.width_deg": 1.0}


def exported(folder, blocks, **selection):
    writer = RecordingWriter(folder / "a.mcap", file_limit_bytes=1e9, reserve_bytes=0)
    writer.write(encode(Message("session/start", {"session": "s"})))
    for seq, block in enumerate(blocks):
        writer.write(encode(block_message(block, {"seq": seq})))
    writer.close()
    with Recording(folder / "a.mcap") as recording:
        return export_recording(recording, folder / "a.ptu", Selection(**selection))


def image(path, bins):
    with ptufile.PtuFile(path) as ptu:
        return ptu.decode_image(channel=0, dtime=bins, dtype=np.uint32, keepdims=False)


def test_each_pass_of_a_scan_is_a_frame_and_each_shape_a_file(tmp_path):
    # With no dead time, a pixel has more photons than pulses. Few pulses let a busy machine keep up.
    bright = {"scene.brightness": 30.0, "spad.dead_time_ns": 0.0, "mirrors.dwell_us": 20.0}
    bright["laser.rate_hz"] = 2_500_000
    with local_bench("sim-lidar-scanned", SMALL_SCAN | bright) as bench:
        blocks = []
        for block in bench.blocks(12):
            blocks.append(block)
            if block.ends_cycle and block.cycle == 2:
                bench.set({"devices.mirrors.rows": 5})
    paths = exported(tmp_path, blocks)
    assert [path.name for path in paths] == ["a.ptu", "a.2.ptu"]
    for path, rows in zip(paths, (9, 5), strict=True):
        passes = {}
        for block in (each for each in blocks if each.meta["scan_shape"][0] == rows):
            for (row, _, _), counts in zip(block.meta["lines"], block.dense(), strict=True):
                passes.setdefault(block.cycle, np.zeros((rows, 40, 639), int))[row] += counts[:, 1:]
        expected = np.array(list(passes.values()))
        assert expected.sum(axis=3).max() > 50
        np.testing.assert_array_equal(image(path, 639), expected)
        capture = read_capture(path)
        assert (capture.histograms.shape, capture.bin_width_ps) == ((rows, 40), pytest.approx(80))
        assert capture.histograms.counts.sum() == expected.sum()


def test_an_arrays_reversed_codes_run_forward(tmp_path):
    with local_bench("sim-lidar", {"sequence.frames_per_cycle": 200}) as bench:
        blocks = list(bench.blocks(2))
    (path,) = exported(tmp_path, blocks, cycles=(1, 2))
    frames = np.concatenate([block.dense() for block in blocks if block.cycle == 1])
    expected = np.zeros((1, 32, 32, 1023), int)
    _, rows, columns = fired = np.nonzero(frames)
    np.add.at(expected[0], (rows, columns, 1023 - frames[fired]), 1)
    np.testing.assert_array_equal(image(path, 1023), expected)


def test_a_session_with_no_timed_photons_is_refused(tmp_path):
    with pytest.raises(InputError, match="needs a LiDAR's raw timed photons"):
        exported(tmp_path, [])
    assert not list(tmp_path.glob("*.ptu"))


@pytest.mark.parametrize("event", [3 << 16, 5], ids=["column", "code"])
def test_a_photon_outside_its_line_is_refused_on_reading(event):
    lines = PhotonLines((3, 5), np.array([1], np.uint32), np.array([event], np.uint32))
    with pytest.raises(WireError, match="does not fit"):
        decode(encode(Message("raw/spad/frames", {}, lines)))
