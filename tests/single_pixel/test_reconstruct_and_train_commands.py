import numpy as np
import pytest
import scipy.io
import scipy.linalg
import typer
from PIL import Image
from typer.testing import CliRunner

from scotopic.config.errors import ScotopicError
from scotopic.config.single_pixel.patterns import PatternSet
from scotopic.daemon.benches.single_pixel.reconstruct import reconstruct
from scotopic.daemon.benches.train import train
from scotopic.pipelines.metrics import ncc, psnr_db
from scotopic.pipelines.single_pixel.methods.weights import read_weights
from scotopic.pipelines.single_pixel.preparation.forward import as_patterns_see
from scotopic.simulators.single_pixel.targets import target_image

SCENE = target_image("G", 16)
HADAMARD = scipy.linalg.hadamard(256)
MASKS = PatternSet.named("random", 16, 150).masks()
READINGS = MASKS.reshape(150, -1) @ SCENE.ravel().astype(float)


@pytest.fixture(autouse=True)
def work_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("readings.npy", READINGS)
    np.save("masks.npy", MASKS)


def run(command, line, *paths):
    app = typer.Typer()
    app.command()(command)
    result = CliRunner().invoke(app, [*map(str, paths), *line.split()], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def image_from(line, *paths):
    run(reconstruct, f"{line} -o out.npz", *paths)
    with np.load("out.npz") as saved:
        return saved["image"]


def test_default_method_writes_its_outputs_and_a_figure(tmp_path):
    image = image_from("readings.npy --patterns masks.npy --figure figure.png")
    assert psnr_db(image, target_image("G", 48)) > 20
    with np.load("out.npz") as saved:
        assert (saved["confidence"].shape, saved["residual"].shape) == ((48, 48), (150,))
    assert (tmp_path / "figure.png").exists()


def test_every_layout_of_the_same_measurement_gives_the_same_image():
    signed = 2.0 * MASKS - 1
    np.savetxt("pairs.CSV", np.c_[READINGS, SCENE.sum() - READINGS], delimiter=";", header="on;off")
    scipy.io.savemat("both.mat", {"y": signed.reshape(150, -1) @ SCENE.ravel(), "A": signed.reshape(150, -1)})
    scipy.io.savemat("pages.mat", {"P": MASKS.transpose(1, 2, 0)})
    np.save("bitmaps.npy", 255 * MASKS)
    expected = image_from("readings.npy --patterns masks.npy --method tv")
    assert psnr_db(expected, SCENE) > 30
    for line in (
        "pairs.CSV --patterns masks.npy",
        "both.mat --patterns-variable A",
        "both.mat --patterns both.mat",
        "readings.npy --patterns pages.mat",
        "readings.npy --patterns bitmaps.npy",
        "readings.npy --patterns random --size 16",
    ):
        np.testing.assert_allclose(image_from(f"{line} --method tv"), expected, atol=5e-3)


def test_named_hadamard_sets_whole_partial_and_thinned():
    np.save("signed.npy", HADAMARD @ SCENE.ravel())
    np.save("lit.npy", (HADAMARD > 0) @ SCENE.ravel())
    np.save(
        "partial.npy", (HADAMARD @ SCENE.ravel())[PatternSet.named("hadamard-zigzag", 16, 120).hadamard_rows]
    )
    assert psnr_db(image_from("signed.npy --patterns hadamard --method tv"), SCENE) > 40
    assert psnr_db(image_from("lit.npy --patterns hadamard --on-off --method tv"), SCENE) > 40
    partial = image_from("partial.npy --patterns hadamard-zigzag --size 16 --method tv")
    assert psnr_db(partial, SCENE) > 20
    thinned = image_from("signed.npy --patterns hadamard --keep 0.469 --method tv")
    np.testing.assert_allclose(thinned, partial, atol=5e-3)


@pytest.mark.parametrize(
    ("readings", "options", "message"),
    [
        (READINGS[:99], "--patterns masks.npy", "holds 150 patterns .* but there are 99 readings"),
        (np.empty(0), "--patterns masks.npy", "is empty"),
        (np.ones((150, 3, 2)), "--patterns masks.npy", "150 x 3 x 2"),
        (READINGS, "--patterns masks.npy --tv-strength 2", "--tv-strength is not used by unrolled"),
        (READINGS, "--patterns masks.npy --method tv --keep-blur", "--keep-blur is not used by tv"),
        (np.where(np.arange(150) == 7, np.nan, READINGS), "--patterns masks.npy", "NaN .* pattern 7"),
        (np.zeros(150), "--patterns masks.npy", "all the same"),
        (READINGS * 1e300, "--patterns masks.npy", "rescale"),
        (READINGS, "--patterns masks.npy --tv-strength -1", "--tv-strength: "),
        (READINGS, "--patterns masks.npy --photon-counts", "needs the whole counts"),
        (READINGS, "", "give --patterns"),
        (READINGS, "--patterns hadamard", "--size"),
        (READINGS, "--patterns hadamard --size 8", "only 64 Hadamard patterns"),
        (READINGS, "--patterns hadamard --size 1024", "sides of 2 to 512"),
        (READINGS, "--patterns walsh", "no such pattern file"),
        (READINGS, "--patterns masks.npy --keep 30", "share up to 1"),
        (READINGS, "--patterns masks.npy --method best", "choose from cs-srcnn, srcnn, tv, unrolled, or"),
        (READINGS, "--patterns masks.npy --method cs-srcnn", "trained for other patterns"),
        (READINGS, "--patterns masks.npy --weights none.safetensors", "cannot be read"),
    ],
)
def test_bad_input_gets_one_line_and_no_output(tmp_path, readings, options, message):
    np.save("bad.npy", readings)
    with pytest.raises(ScotopicError, match=message) as refusal:
        image_from(f"bad.npy {options}")
    assert "\n" not in str(refusal.value)
    assert not (tmp_path / "out.npz").exists()


def test_the_figure_cannot_replace_the_output(tmp_path):
    with pytest.raises(ScotopicError, match="another name"):
        run(reconstruct, "readings.npy --patterns masks.npy -o image.png --figure ./image.png")
    assert not (tmp_path / "image.png").exists()


@pytest.fixture
def scenes(tmp_path):
    folder = tmp_path / "scenes"
    folder.mkdir()
    for digit in range(10):
        Image.fromarray((255 * target_image(f"digit-{digit}", 64)).astype(np.uint8)).save(
            folder / f"{digit}.PNG"
        )
    return folder


def test_weights_trained_on_a_folder_serve_their_own_patterns_only(scenes, tmp_path):
    line = "cs-srcnn -o mine.safetensors --patterns masks.npy --images scenes --steps 100"
    line += " --blur-px 0 --snr-db 30"
    assert "on 2 held-out scenes" in run(train, line).stdout
    assert read_weights(tmp_path / "mine.safetensors").recipe["scenes"] == "8 images from a folder"
    image = image_from("readings.npy --patterns masks.npy --weights mine.safetensors")
    assert psnr_db(image, target_image("G", 48)) > 17
    result = run(
        reconstruct, "readings.npy --patterns masks.npy --keep 0.8 --weights mine.safetensors -o out.npz"
    )
    assert "using tv, because" in result.stderr


@pytest.mark.parametrize("method", ["unrolled", "srcnn"])
def test_training_on_the_built_in_scenes_is_repeatable(tmp_path, method):
    pytest.importorskip("mlxtend")
    for name in ("first", "second"):
        run(train, f"{method} -o {name}.safetensors --steps 2 --count 40 --device cpu")
    first, second = (read_weights(tmp_path / f"{name}.safetensors").tensors for name in ("first", "second"))
    np.testing.assert_equal(first, second)


def test_unreadable_training_image_is_named(scenes, tmp_path):
    (scenes / "torn.png").write_bytes(b"not a picture")
    with pytest.raises(ScotopicError, match=r"torn\.png"):
        run(train, "-o mine.safetensors --images scenes")
    assert not (tmp_path / "mine.safetensors").exists()


@pytest.mark.parametrize("method", ["unrolled", "tv"])
def test_measured_car_from_30_percent_beats_zero_filling(measured_data, method):
    path = measured_data / "single-pixel/unam-car/Car_half_roi_201_data.mat"
    full = (scipy.linalg.hadamard(1024) @ scipy.io.loadmat(path)["data"].ravel() / 1024).reshape(32, 32)
    image = image_from(f"--patterns-variable vecs --keep 0.3 --method {method}", path)
    assert psnr_db(as_patterns_see(image, (32, 32)), full, np.ptp(full)) > 25.8


@pytest.mark.parametrize("method", ["unrolled", "tv"])
def test_measured_photon_counts_from_30_percent_beat_zero_filling(measured_data, method):
    *shorter, longest = sorted((measured_data / "single-pixel/photon-counting-dmd").glob("*.npy"))
    full = (scipy.linalg.hadamard(1024) @ np.load(longest) @ [1, -1]).reshape(32, 32)
    for path, plain in zip(shorter, (0.85, 0.87), strict=True):
        image = image_from(f"--patterns hadamard --keep 0.3 --photon-counts --method {method}", path)
        assert ncc(as_patterns_see(image, (32, 32)), full) > plain
