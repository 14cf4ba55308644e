"""The same measurement, as labs store it, and the mistakes that they make with it."""

import numpy as np
import pytest
import scipy.linalg
import typer
from PIL import Image
from typer.testing import CliRunner

from scotopic.config.errors import InputError
from scotopic.config.single_pixel.patterns import PatternSet
from scotopic.daemon.benches.single_pixel.reconstruct import reconstruct
from scotopic.pipelines.metrics import ncc
from scotopic.simulators.single_pixel.targets import target_image

SCENE = target_image("G", 16).astype(float)
RANDOM = np.random.default_rng(0)
MASKS = PatternSet.named("random", 16, 400).masks()
ON = np.tensordot(MASKS, SCENE) + RANDOM.normal(0, 0.1, 400)
OFF = np.tensordot(1 - MASKS, SCENE) + RANDOM.normal(0, 0.1, 400)
TIMES = 0.0013 * np.arange(400)
HADAMARD = scipy.linalg.hadamard(256)
LIT = np.c_[(HADAMARD > 0) @ SCENE.ravel(), (HADAMARD < 0) @ SCENE.ravel()]
WALSH = np.array(sorted(scipy.linalg.hadamard(16), key=lambda row: np.count_nonzero(np.diff(row))))


@pytest.fixture(autouse=True)
def work_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("masks.npy", MASKS)


def image_from(values, options, heading=""):
    np.savetxt("y.csv", values, "%.8g", ",", header=heading, comments="")
    app = typer.Typer()
    app.command()(reconstruct)
    line = f"y.csv -o out.npz --method tv {options}"
    result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    with np.load("out.npz") as saved:
        return saved["image"]


def trace(high_samples, lit_samples):
    """Ten samples a pattern, from a photodiode that takes two to settle."""
    phase = np.tile(np.arange(10), 400)
    light = np.convolve(np.repeat(ON, 10) * (phase < lit_samples), [0.7, 0.3])[:-1]
    samples = np.pad(np.c_[light, 3.3 * (phase < high_samples)], ((17, 9), (0, 0)))
    return np.c_[1e-4 * np.arange(len(samples)), samples + RANDOM.normal(0, 0.02, samples.shape)]


SHUFFLE = RANDOM.permutation(400)
LAYOUTS = {
    "time and volts": (np.c_[TIMES, ON], "", "time_s,volts"),
    "the same, bare": (np.c_[ON, TIMES], "", ""),
    "with a setting": (np.c_[TIMES, ON, 0 * ON + 20], "", "t,volts,gain"),
    "complement first": (np.c_[OFF, TIMES, ON, ON[::-1]], "", "off_V,time,on_V,room"),
    "chosen": (np.c_[ON[::-1], OFF, ON], "--variable c,b", "a,b,c"),
    "numbered": (np.c_[SHUFFLE, ON[SHUFFLE]], "", "pattern,volts"),
    "alternate": (np.c_[ON, OFF].ravel(), "", ""),
    "halves": (np.r_[ON, OFF], "", ""),
    "rows": ([ON, OFF], "", ""),
    "falling and late": (-np.r_[50, ON[:-1]], "--negate --lag 1", ""),
    "longer": (np.r_[0, 0, ON], "--lag 2", ""),
    "exposure marker": (trace(8, 8), "", "time,photodiode,ai1"),
    "active low": (trace(8, 8) * [1, 1, -1], "", ""),
    "short trigger": (trace(1, 10), "--marker 3", ""),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_every_layout_gives_the_scene(name):
    values, options, heading = LAYOUTS[name]
    assert np.abs(image_from(values, f"--patterns masks.npy {options}", heading) - SCENE).max() < 0.1


@pytest.mark.parametrize(
    ("values", "options"),
    [
        (LIT.ravel(), "hadamard"),
        (np.ravel(WALSH @ SCENE @ WALSH.T), "hadamard-walsh-2d"),
        (WALSH @ SCENE @ WALSH.T, "hadamard-walsh-2d --size 16"),
    ],
)
def test_named_hadamard_layouts(values, options):
    assert np.abs(image_from(values, f"--patterns {options}") - SCENE).max() < 0.05


@pytest.mark.parametrize("lit", [np.s_[8:], np.s_[3, 5], np.s_[2:9, 5]])
def test_a_whole_set_is_not_taken_for_pairs_whatever_the_scene(lit):
    scene = np.zeros((16, 16))
    scene[lit] = 1 + SCENE[lit]
    image = image_from((HADAMARD > 0) @ scene.ravel(), "--patterns hadamard --on-off --size 16")
    assert ncc(image, scene) > 0.99


@pytest.mark.parametrize("period", [2, 6, 32])
def test_a_grating_is_not_taken_for_another_order(period):
    scene = np.tile(np.arange(32) % period < period / 2, (32, 1))
    readings = scipy.linalg.hadamard(1024) @ scene.ravel() + RANDOM.normal(0, 1, 1024)
    assert ncc(image_from(readings, "--patterns hadamard"), scene) > 0.99


@pytest.mark.parametrize(
    ("scene", "order", "count", "given"),
    [
        (target_image("G", 32), "hadamard-zigzag", 150, "hadamard-radial"),
        (target_image("coffee", 32), "hadamard-zigzag", 300, "hadamard-radial"),
        (np.random.default_rng(5).random((32, 32)) < 0.02, "hadamard-zigzag", 1024, "hadamard-radial"),
        (np.random.default_rng(5).random((32, 32)) < 0.4, "hadamard-zigzag", 1024, "hadamard"),
    ],
    ids=["letter", "photograph", "points", "code"],
)
def test_an_order_is_found_that_the_spectrum_does_not_tell(scene, order, count, given):
    readings = (PatternSet.named(order, 32, count).masks() * scene).sum(axis=(1, 2))
    readings = readings + np.random.default_rng(6).normal(0, 0.2, count)
    image_from(readings, f"--patterns {order} --size 32 --method tv")
    with pytest.raises(InputError, match=f"give --patterns {order},"):
        image_from(readings, f"--patterns {given} --size 32 --method tv")


def test_each_channel_gets_its_image():
    scenes = np.array([SCENE, SCENE.T, 0.5 * SCENE])
    readings = np.tensordot(MASKS, scenes, ((1, 2), (1, 2)))
    for values, heading in ((readings, "nm,450,550,650"), (np.c_[[450, 550, 650], readings.T], "")):
        values = np.c_[np.arange(400), values] if heading else values
        assert np.abs(image_from(values, "--patterns masks.npy", heading) - scenes).max() < 0.05


def fourier_readings(scene, steps):
    """(frequency, step) for patterns of 1/2 + cos(2 pi f.x + phase) / 2."""
    phases = np.exp(-2j * np.pi * np.arange(steps) / steps)
    return scene.sum() / 2 + (np.fft.fft2(scene)[..., None] * phases).real / 2


@pytest.mark.parametrize(("size", "steps"), [(16, 3), (16, 4), (64, 4)])
def test_fourier_patterns_by_name(size, steps):
    scene = target_image("G", size)
    readings = fourier_readings(scene, steps)
    assert np.abs(image_from(readings.ravel(), "--patterns fourier") - scene).max() < 0.05
    centred = np.fft.fftshift(readings, (0, 1)).reshape(-1, steps)
    assert np.abs(image_from(centred, "--patterns fourier-centred") - scene).max() < 0.05


def test_the_lowest_fourier_frequencies_by_name():
    lowest = fourier_readings(SCENE, 4)[[0, 0, 1, 1, 1], [0, 1, 0, -1, 1]]
    readings = fourier_readings(image_from(lowest, "--patterns fourier-radial --size 16"), 4)
    np.testing.assert_allclose(readings[[0, 0, 1, 1, 1], [0, 1, 0, -1, 1]], lowest, atol=1)


@pytest.mark.parametrize(("low", "peak"), [(0, 1), (-1, 1), (0, 255)])
def test_grey_patterns_from_a_file(low, peak):
    levels = RANDOM.uniform(low, 1, MASKS.shape)
    np.save("grey.npy", levels * peak)
    assert np.abs(image_from(np.tensordot(levels, SCENE), "--patterns grey.npy") - SCENE).max() < 0.05


@pytest.mark.parametrize(("side", "border"), [(16, 0), (150, 9)])
def test_a_folder_of_bitmaps_in_the_order_of_their_numbers(tmp_path, side, border):
    (tmp_path / "shown").mkdir()
    for number, mask in enumerate(MASKS[:200]):
        frame = np.asarray(Image.fromarray(mask).resize((side, side), Image.Resampling.NEAREST))
        Image.fromarray(np.pad(frame, border) > 0).save(f"shown/p{number}.bmp")
    assert ncc(image_from(ON[:200], "--patterns shown"), SCENE) > 0.98


def test_phase_steps_of_an_interferometer_give_the_amplitude():
    field = HADAMARD @ (SCENE * np.exp(0.3j * np.arange(16))).ravel()
    readings = np.abs(field[:, None] + 50 * np.exp(2j * np.pi * np.arange(3) / 3)) ** 2
    assert ncc(image_from(readings, "--patterns hadamard", "phase 0,phase 120,phase 240"), SCENE) > 0.99


def skipping():
    samples = trace(8, 8)
    samples[1017:1027, 2] = 0
    return samples


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        (-ON, "masks.npy", "fall as the light rises; give --negate,"),
        (np.roll(ON, 1), "masks.npy", "1 late; give --lag 1,"),
        (-np.roll(ON, 1), "masks.npy", "give --lag 1 --negate,"),
        (np.c_[OFF, ON], "masks.npy", "swapped; give --negate,"),
        (ON[SHUFFLE], "masks.npy", "do not explain"),
        (np.ravel(WALSH @ SCENE @ WALSH.T), "hadamard-sequency", "give --patterns hadamard-walsh-2d,"),
        (HADAMARD @ SCENE.ravel(), "hadamard-zigzag", "give --patterns hadamard,"),
        (np.c_[ON, 2 * ON + 1], "masks.npy", "do not behave as pattern and complement"),
        (
            np.c_[ON, np.tensordot(MASKS, SCENE.T) / 3],
            "masks.npy",
            "both halves .*; choose one with --variable",
        ),
        (np.r_[0, LIT.ravel()[:-1]], "hadamard --size 16", "give --pairs alternate if"),
        (skipping(), "masks.npy", "skips or repeats a pulse after sample 1007"),
        (ON, "masks.npy --seed 3", "--seed is for"),
        (ON, "masks.npy --size 8", "--size 8 does not fit"),
        (ON, "masks.npy --pairs columns", "--pairs columns needs two"),
        (ON, "masks.npy --pairs twice", "--pairs"),
        (ON, "masks.npy --lag 900", "leaves no readings"),
        (HADAMARD @ SCENE.ravel(), "hadamard --dark 1", "--dark does not apply"),
        (HADAMARD @ SCENE.ravel(), "hadamard --patterns-variable A", "--patterns-variable is for"),
    ],
)
def test_a_mistake_is_refused_with_the_option_that_mends_it(tmp_path, values, options, message):
    with pytest.raises(InputError, match=message):
        image_from(values, f"--patterns {options}")
    assert not (tmp_path / "out.npz").exists()


def test_a_recording_takes_no_options_for_files(tmp_path):
    (tmp_path / "a.mcap").touch()
    with pytest.raises(InputError, match="--lag does not apply to a recording"):
        reconstruct(tmp_path / "a.mcap", tmp_path / "out.npz", lag=1)


def test_force_goes_on_regardless():
    assert image_from(ON[SHUFFLE], "--patterns masks.npy --force").shape == (16, 16)


def test_measured_readings_that_fall_and_are_late(measured_data):
    np.save("masks.npy", np.random.RandomState(42).choice([0, 255], (4000, 15, 12), p=[0.5, 0.5]))
    lines = (measured_data / "single-pixel/saroyan-random/patterns76.txt").read_text().split()
    readings = [float(line[11:-1]) for line in lines]
    with pytest.raises(InputError, match="--lag 1 --negate"):
        image_from(readings, "--patterns masks.npy")
    assert image_from(readings, "--patterns masks.npy --lag 1 --negate").sum(axis=1).argmax() == 9


def test_the_measured_dog(measured_data):
    folder = measured_data / "single-pixel/unam-dog"
    path = folder / "data_exp_Dog_1024.csv"
    readings, heading = np.loadtxt(path, delimiter=",", skiprows=1), path.read_text().splitlines()[0]
    target = np.loadtxt(folder / "dog_amplitude.csv", delimiter=",").reshape(32, 32)
    assert ncc(image_from(readings, "--patterns hadamard", heading)[6:26, 6:26], target[6:26, 6:26]) > 0.84
