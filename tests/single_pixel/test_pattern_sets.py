import numpy as np
import pytest
from scipy.linalg import hadamard

from scotopic.client.wire import Message, decode, encode
from scotopic.config.errors import InputError
from scotopic.config.frames import Output
from scotopic.config.single_pixel.patterns import PATTERN_NAMES, PatternSet


def sign_changes(lines):
    return np.count_nonzero(np.diff(lines.astype(int)), axis=-1)


def test_natural_order_is_the_sylvester_matrix():
    assert np.array_equal(PatternSet.named("hadamard", 16).masks().reshape(256, 256), hadamard(256) > 0)


def test_sequency_order_counts_sign_changes():
    masks = PatternSet.named("hadamard-sequency", 16).masks()
    assert np.array_equal(sign_changes(masks.reshape(256, -1)), np.arange(256))


def test_zigzag_radial_and_cake_cutting_go_from_coarse_to_fine():
    masks = PatternSet.named("hadamard-zigzag", 16).masks()
    down, across = sign_changes(masks[:, :, 0]), sign_changes(masks[:, 0])
    assert list(zip(down[:6], across[:6], strict=True)) == [(0, 0), (0, 1), (1, 0), (2, 0), (1, 1), (0, 2)]
    assert np.all(np.diff(down + across) >= 0)
    masks = PatternSet.named("hadamard-radial", 16).masks()
    down, across = sign_changes(masks[:, :, 0]), sign_changes(masks[:, 0])
    assert list(zip(down[:6], across[:6], strict=True)) == [(0, 0), (0, 1), (1, 0), (1, 1), (0, 2), (2, 0)]
    assert np.all(np.diff(down**2 + across**2) >= 0)
    masks = PatternSet.named("hadamard-cake-cutting", 16).masks()
    assert np.all(np.diff((sign_changes(masks[:, :, 0]) + 1) * (sign_changes(masks[:, 0]) + 1)) >= 0)


@pytest.mark.parametrize("name", PATTERN_NAMES[1:-1])
def test_every_ordering_holds_each_row_once(name):
    assert np.array_equal(np.sort(PatternSet.named(name, 128).hadamard_rows), np.arange(128**2))


def test_the_random_set_never_changes():
    patterns = PatternSet.named("random", 32, 300)
    assert patterns.id == "8e1e8e88ef079b9b"
    assert patterns.masks().mean() == pytest.approx(0.5, abs=0.005)
    assert np.array_equal(PatternSet.named("random", 32, 10).masks(), patterns.masks(0, 10))
    assert PatternSet.named("random", 32, 300, seed=1).id != patterns.id


@pytest.mark.parametrize(("name", "size"), [("random", 32), ("random", 19), ("hadamard-zigzag", 32)])
def test_the_same_masks_have_the_same_id(name, size):
    patterns = PatternSet.named(name, size, 50)
    masks = patterns.masks()
    for spelling in (masks, masks.astype(bool), np.asfortranarray(masks * 2.0 - 1)):
        assert PatternSet.from_masks(spelling).id == patterns.id
    assert PatternSet.from_masks(masks[::-1]).id != patterns.id
    pairs = PatternSet.from_masks(masks, complements=True)
    assert (pairs.masks_id, pairs.id) == (patterns.id, f"{patterns.id}-pairs")


@pytest.mark.parametrize("name", ["random", "hadamard-cake-cutting"])
def test_an_asset_survives_the_wire(name):
    patterns = PatternSet.named(name, 16, 40, complements=True)
    asset = patterns.to_asset()
    message = decode(encode(Message(patterns.asset_name, asset.meta, asset.data)))
    received = PatternSet.from_asset(Output(message.array, meta=message.header))
    assert received.description() == patterns.description()
    assert np.array_equal(np.unpackbits(message.array, axis=1).reshape(40, 16, 16), patterns.masks())


def test_each_complement_follows_its_mask():
    patterns = PatternSet.named("random", 16, 5, complements=True)
    shown = patterns.exposures(0, 400)
    assert np.array_equal(shown[0::2], patterns.masks())
    assert np.array_equal(shown[1::2], 1 - patterns.masks())
    assert np.array_equal(patterns.exposures(3, 7), shown[3:7])


@pytest.mark.parametrize("values", [(0, 2), (0, 1, -1), (0.5, 1), (np.nan, 1)])
def test_masks_that_are_not_binary_are_refused(values):
    with pytest.raises(InputError, match="not binary"):
        PatternSet.from_masks(np.resize(values, (3, 4, 4)))


@pytest.mark.parametrize(
    ("name", "size", "count", "words"),
    [
        ("walsh", 32, 1, "choose from"),
        ("hadamard", 24, 1, "power of two"),
        ("hadamard", 16, 300, "only 256"),
        ("random", 1024, 10**6, "limit"),
    ],
)
def test_impossible_sets_are_refused(name, size, count, words):
    with pytest.raises(InputError, match=words):
        PatternSet.named(name, size, count)


@pytest.mark.parametrize("size", [16, 17])
def test_the_fourier_set_is_whole_and_gives_the_transform(size):
    masks = PatternSet.named("fourier-dithered", size, dither=16).masks().reshape(size * size, -1)
    assert np.linalg.matrix_rank(masks) == size * size
    scene = np.random.default_rng(0).random((size, size))
    whole, cosine, sine = masks[:3] @ scene.ravel()
    assert complex(2 * cosine - whole, whole - 2 * sine) == pytest.approx(np.fft.fft2(scene)[0, 1], abs=0.3)


def test_dithered_mirrors_pass_just_the_grey_that_methods_are_told():
    patterns = PatternSet.named("fourier-dithered", 16, 30, complements=True)
    shares = patterns.exposures(0, 60).reshape(30, 2, 16, 4, 16, 4).mean(axis=(3, 5))
    assert np.array_equal(shares, np.stack([patterns.masks(), 1 - patterns.masks()], axis=1))
    assert len(np.unique(shares)) > 8
    copy = PatternSet.from_asset(patterns.to_asset())
    assert (copy.id, copy.dither) == (patterns.id, 4)
