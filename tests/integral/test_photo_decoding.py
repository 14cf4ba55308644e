"""Photographs of each format become linear arrays."""

import io
import struct
import zlib

import numpy as np
import pytest
import tifffile
from PIL import Image

from scotopic.config.errors import InputError
from scotopic.config.integral.photo import decode_photo
from scotopic.simulators.integral.photo_files import raw_file

DEEP = np.random.default_rng(0).integers(0, 2**16, (24, 32, 3), np.uint16)


def picture(pixels, kind, mode=None, **options):
    file = io.BytesIO()
    Image.fromarray(pixels).convert(mode).save(file, kind, **options)
    return file.getvalue()


def tiff(pixels, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, pixels, photometric="rgb", **options)
    return file.getvalue()


def deep_png(pixels, size):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    rows = pixels.astype(">u2").view(np.uint8).reshape(len(pixels), -1)
    filtered = b"".join(b"\x01" + (row - np.pad(row[:-6], (6, 0))).tobytes() for row in rows)
    header = b"IHDR" + struct.pack(">IIBBBBB", *size, 16, 2, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(header) + chunk(b"IDAT" + zlib.compress(filtered)) + chunk(b"IEND")


def test_raw_keeps_noise_below_black_and_each_colour_in_its_channel():
    photo = decode_photo(raw_file(np.tile(np.uint16([[390, 500], [503, 2400]]), (32, 48))), "a.NEF")
    assert photo.pixels.dtype == np.float32
    np.testing.assert_array_equal(photo.pixels, np.broadcast_to([-10, 101.5, 2000], (32, 48, 3)))
    assert (photo.is_raw, photo.white_level) == (True, 16383 - 400)


@pytest.mark.parametrize(
    ("name", "kind", "mode", "options"),
    [
        ("a.lfi", "JPEG", "RGB", {}),
        ("a.png", "PNG", "RGBA", {}),
        ("a.png", "PNG", "P", {}),
        ("a.png", "PNG", "LA", {}),
        ("a.TIF", "TIFF", "RGB", {"compression": "tiff_lzw"}),
    ],
)
def test_eight_bit_files_lose_their_srgb_curve(name, kind, mode, options):
    pixels = decode_photo(picture(np.full((16, 24), 188, np.uint8), kind, mode, **options), name).pixels
    assert pixels.shape == ((16, 24) if mode == "LA" else (16, 24, 3))
    np.testing.assert_allclose(pixels, 0.503, atol=1e-3)


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.png", deep_png(DEEP, (32, 24))),
        ("a.tif", tiff(DEEP)),
        ("a.tiff", tiff(np.moveaxis(DEEP, 2, 0), planarconfig="separate")),
    ],
    ids=["png", "tiff", "planar-tiff"],
)
def test_sixteen_bit_colour_keeps_every_bit(name, data):
    np.testing.assert_array_equal(np.rint(decode_photo(data, name, srgb=False).pixels * 65535), DEEP)


def test_floating_point_is_linear_already():
    pixels = DEEP.astype(np.float32) - 100
    np.testing.assert_array_equal(decode_photo(tiff(pixels), "a.tif").pixels, pixels)


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("empty.nef", b""),
        ("notes.tif", b"not a picture"),
        ("cut.nef", raw_file(np.full((64, 96), 400, np.uint16))[:6000]),
        ("cut.jpg", picture((DEEP >> 8).astype(np.uint8), "JPEG")[:800]),
        ("huge.png", deep_png(DEEP, (9000, 9000))),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named(name, data):
    with pytest.raises(InputError, match=name):
        decode_photo(data, name)
