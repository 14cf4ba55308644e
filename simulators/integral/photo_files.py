"""The files that the emulated camera makes of a mosaic."""

import io

import numpy as np
import tifffile
from numpy.typing import NDArray
from PIL import Image

from scotopic.simulators.integral.sensor import BLACK_LEVEL, SATURATION_LEVEL


def raw_file(mosaic: NDArray[np.uint16], stated_white_level: int | None = 2**14 - 1) -> bytes:
    """A DNG, which LibRaw reads by the same calls as any maker's file. None states the true white level."""
    file = io.BytesIO()
    tags = [
        (33421, "H", 2, (2, 2), False),  # size of the mosaic's cell
        (33422, "B", 4, (0, 1, 1, 2), False),  # RGGB
        (50706, "B", 4, (1, 4, 0, 0), False),  # DNG version
        (50714, "H", 1, BLACK_LEVEL, False),
        (50717, "H", 1, stated_white_level or SATURATION_LEVEL, False),
    ]
    tifffile.imwrite(file, mosaic, photometric=tifffile.PHOTOMETRIC.CFA, extratags=tags, metadata=None)
    return file.getvalue()


def jpeg_file(mosaic: NDArray[np.uint16]) -> bytes:
    """Half size, in sRGB, with what lies below black cut off as a camera does."""
    light = np.clip((np.arange(2**14) - BLACK_LEVEL) / (SATURATION_LEVEL - BLACK_LEVEL), 0, 1)
    codes = np.rint(255 * np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055))
    green = (mosaic[0::2, 1::2] + mosaic[1::2, 0::2]) // 2
    counts = np.stack([mosaic[0::2, 0::2], green, mosaic[1::2, 1::2]], axis=-1)
    file = io.BytesIO()
    Image.fromarray(codes.astype(np.uint8)[counts]).save(file, "JPEG", quality=97, subsampling=0)
    return file.getvalue()
