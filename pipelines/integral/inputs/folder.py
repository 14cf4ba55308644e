"""Reads a folder of photographs as the views of one scan."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from scotopic.config.errors import InputError
from scotopic.config.integral.photo import Photo, decode_photo
from scotopic.config.integral.pipeline import MAX_VIEWS
from scotopic.pipelines.files import MAX_ARRAY_BYTES
from scotopic.pipelines.integral.bands import THREADS
from scotopic.pipelines.integral.inputs.layout import Layout, Order, choose_layout
from scotopic.pipelines.integral.inputs.photo_views import PhotoViews, upright
from scotopic.pipelines.integral.inputs.view_names import list_views, possible_layouts

_MOST_DECODERS = 4


def read_folder(
    folder: Path,
    *,
    match: str = "*",
    grid: tuple[int, int] | None = None,
    order: Order | None = None,
    serpentine: bool = False,
    row_step: float | None = None,
    srgb: bool = True,
    may_be_negative: bool = False,
    progress: Callable[[float], None] = lambda _: None,
) -> tuple[PhotoViews, Layout]:
    """Whatever of `grid` (rows, columns) and `order` is not given comes from the files and the parallax."""
    paths = list_views(folder, match)
    if len(paths) > MAX_VIEWS:
        raise InputError(
            f"{folder}: has {len(paths)} views, over the limit of {MAX_VIEWS}; choose with --match"
        )
    first = read_photo(paths[0], srgb)
    views, times = (
        PhotoViews(len(paths), upright(first.pixels, first.orientation).shape, first),
        [first.taken],
    )
    views.add_photo(first, str(paths[0]))
    for path, photo in zip(paths[1:], _read_photos(paths[1:], srgb), strict=True):
        views.add_photo(photo, str(path))
        times.append(photo.taken)
        progress(views.count / len(paths))
    candidates = possible_layouts(paths, times, serpentine)
    layout = choose_layout(views, candidates, order, grid, row_step, may_be_negative=may_be_negative)
    return views.moved_to(layout.offsets), layout


def read_photo(path: Path, srgb: bool) -> Photo:
    if path.stat().st_size > MAX_ARRAY_BYTES // 4:
        raise InputError(f"{path}: is over the limit of {MAX_ARRAY_BYTES >> 32} GiB for one photograph")
    return decode_photo(path.read_bytes(), str(path), srgb=srgb)


def _read_photos(paths: list[Path], srgb: bool) -> Iterator[Photo]:
    """A few at a time, so that decoded photographs never pile up."""
    threads = min(THREADS, _MOST_DECODERS)
    with ThreadPoolExecutor(threads) as pool:
        for start in range(0, len(paths), threads):
            yield from pool.map(lambda path: read_photo(path, srgb), paths[start : start + threads])
