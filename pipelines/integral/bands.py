"""Spreads a kernel that releases the GIL over bands of image rows."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

Image = NDArray[np.floating[Any]]
"""Single precision. NumPy's stubs lose track of that in arithmetic with Python numbers."""
Index = NDArray[np.int64]
THREADS: int = vars(numba.config)["NUMBA_NUM_THREADS"]
"""`numba.get_num_threads` would start OpenMP, and so reset the number of threads that torch uses."""
LANES = 16
"""Numbers in the widest vector that a processor adds at once."""


def run_in_bands(work: Callable[[int, int], object], rows: int, band_rows: int) -> None:
    """Call `work(first, stop)` for each band, on as many threads as numba may use.

    The bands do not depend on the number of threads, so neither does the result.
    """
    firsts = range(0, rows, band_rows)
    stops = [min(first + band_rows, rows) for first in firsts]
    threads = min(THREADS, len(stops))
    if threads <= 1:
        list(map(work, firsts, stops))
        return
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(work, firsts, stops))


def bin_pixels(images: Image, factor: int) -> Image:
    """Means of `factor` x `factor` pixels over the last two axes, less any ragged edge."""
    if factor == 1:
        return images
    height, width = (length - length % factor for length in images.shape[-2:])
    rows = images[..., 0:height:factor, :width] + images[..., 1:height:factor, :width]
    for start in range(2, factor):
        rows += images[..., start:height:factor, :width]
    binned = rows[..., 0::factor] + rows[..., 1::factor]
    for start in range(2, factor):
        binned += rows[..., start::factor]
    binned *= 1 / factor**2
    return binned
