"""`scotopic train --readings --targets`, on a bench whose picture is shifted against its targets."""

import re
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import typer
from PIL import Image
from typer.testing import CliRunner

from scotopic.client.recording import Recording
from scotopic.client.wire import encode
from scotopic.config.errors import InputError
from scotopic.config.single_pixel.patterns import PatternSet
from scotopic.daemon.benches.single_pixel.known_targets import read_known_targets
from scotopic.daemon.benches.train import train
from scotopic.daemon.recording.writer import RecordingWriter
from scotopic.pipelines.single_pixel.inputs import FileOptions
from scotopic.pipelines.single_pixel.methods.weights import read_weights
from scotopic.pipelines.single_pixel.preparation.forward import as_patterns_see, noisy_readings
from scotopic.pipelines.single_pixel.training.pen import scribble

RECORDING = Path(__file__).parents[1] / "files/released/0.1.0/single-pixel.mcap"
PATTERNS = PatternSet.named("hadamard-radial", 16, 120)
RANDOM = np.random.default_rng(4)
TARGETS = np.array([scribble(RANDOM, 48) for _ in range(30)])
SEEN = as_patterns_see(np.roll(TARGETS, 2, axis=2), PATTERNS.shape)
READINGS = np.array([0.01 * noisy_readings(PATTERNS.masks(), each, 30, RANDOM) + 2 for each in SEEN])
FILES = "--readings readings.npy --targets targets.npy --patterns hadamard-radial --size 16"


@pytest.fixture(autouse=True)
def work_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("readings.npy", READINGS)
    np.save("targets.npy", TARGETS)


def run(line):
    app = typer.Typer()
    app.command()(train)
    return CliRunner().invoke(app, f"{line} -o mine.safetensors".split(), catch_exceptions=False).stdout


@pytest.mark.parametrize("method", ["unrolled", "cs-srcnn"])
def test_the_network_learns_the_flaw_of_the_bench(method):
    said = run(f"{method} {FILES} --steps 40 --device cpu")
    ours, tv, shipped = map(float, re.findall(r"([\d.]+) dB", said))
    assert "on 6 held-out" in said
    assert ours > max(tv, shipped) + 1
    weights = read_weights(Path("mine.safetensors"))
    assert weights.recipe["scenes"] == "24 measured sweeps of 24 targets"
    assert weights.patterns_id == PATTERNS.masks_id


def test_folders_are_paired_by_the_numbers_in_their_names(tmp_path):
    for name in ("readings", "targets"):
        (tmp_path / name).mkdir()
    for number in range(12):
        np.savetxt(f"readings/run{number}.csv", READINGS[number])
        Image.fromarray((255 * TARGETS[number]).astype(np.uint8)).save(f"targets/{number:03}.png")
    options = FileOptions(patterns="hadamard-radial", size=16, pairs="none")
    _, known = read_known_targets(Path("readings"), Path("targets"), options)
    np.testing.assert_allclose([each.sweeps[0] for each in known], READINGS[:12])
    np.testing.assert_allclose([each.picture for each in known], 255 * TARGETS[:12], atol=1)


def test_a_recording_brings_its_own_patterns_and_must_keep_to_them():
    np.save("one.npy", TARGETS[:1])
    writer = RecordingWriter("two.mcap", file_limit_bytes=1e9, reserve_bytes=0)
    with Recording(RECORDING) as recording, closing(writer):
        first = next(recording.messages("raw/daq/readings")).header["patterns_id"]
        for message in recording.messages():
            if first not in (message.topic.split("/")[-1], message.header.get("patterns_id")):
                writer.write(encode(message))
    patterns, (known,) = read_known_targets(Path("two.mcap"), Path("one.npy"), FileOptions())
    assert np.shape(known.sweeps)[:2] == (2, patterns.count)
    with pytest.raises(InputError, match="one set of patterns"):
        read_known_targets(RECORDING, Path("one.npy"), FileOptions())


@pytest.mark.parametrize(
    ("targets", "line", "message"),
    [
        (TARGETS[::-1], f"unrolled {FILES}", "do not show these targets .* same order"),
        (TARGETS, f"unrolled {FILES} --negate", "do not show these targets"),
        (TARGETS[:7], f"unrolled {FILES}", "30 sweeps for 7 targets"),
        (TARGETS[:3], f"unrolled {FILES}", "at least 5 targets"),
        (TARGETS[:, :30], f"unrolled {FILES}", "30x48; crop it"),
        (0 * TARGETS, f"unrolled {FILES}", "target 0, .* is blank"),
        (TARGETS, f"srcnn {FILES}", "train cs-srcnn or unrolled"),
        (TARGETS, f"unrolled {FILES} --blur-px 2", "--blur-px is for simulated"),
        (TARGETS, "unrolled --readings readings.npy --targets targets.npy", "give --patterns"),
        (TARGETS, "unrolled --readings readings.npy", "both --readings and --targets"),
        (TARGETS, "unrolled --lag 1", "--lag is for --readings"),
    ],
)
def test_bad_pairs_are_refused_before_training(targets, line, message):
    np.save("targets.npy", targets)
    with pytest.raises(InputError, match=message):
        run(line)
    assert not Path("mine.safetensors").exists()
