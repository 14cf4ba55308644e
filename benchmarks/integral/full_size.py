"""25 colour views of 4128 x 2752: the live pipeline's times and memory, and one VCR plane against its peers.

Needs OpenCV from peers.txt, and about 6 GB of memory.
"""

import resource
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from scotopic.config.frames import RawBlock
from scotopic.config.integral.pipeline import IntegralPipelineSettings
from scotopic.config.integral.view import ViewMeta
from scotopic.config.rig_file import load_rig
from scotopic.pipelines.integral.live import IntegralPipeline
from scotopic.pipelines.integral.vcr import Tones, refocus
from scotopic.pipelines.integral.views import Views
from scotopic.simulators.integral.light_field import render_light_field

ENLARGEMENT = 8
DEPTHS_MM = (450.0, 530.0, 610.0)
FIELD = render_light_field(seed=100, peak_electrons=20.0)


def full_size_views() -> Iterator[tuple[int, int, np.ndarray]]:
    """The simulated scene, enlarged, in one buffer. The noise is uniform, which is quick to draw."""
    height, width = (ENLARGEMENT * length for length in FIELD.clean.shape[2:4])
    random = np.random.default_rng(0)
    view = np.empty((height // ENLARGEMENT, ENLARGEMENT, width, 3), np.float32)
    for row, column in np.ndindex(5, 5):
        random.random(dtype=np.float32, out=view)
        view *= 10
        view += FIELD.clean[row, column].repeat(ENLARGEMENT, axis=1)[:, None] - 5
        yield row, column, view.reshape(height, width, 3)


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def live(method: str) -> None:
    settings = IntegralPipelineSettings(pipeline="integral", method=method, depths_mm=DEPTHS_MM)
    pipeline = IntegralPipeline(settings, replace(load_rig("sim-integral"), scene=None))
    pipeline.warm_up()
    seconds = []
    for frame, (row, column, view) in enumerate(full_size_views()):
        place = (2.0 * (row - 2), 2.0 * (column - 2))
        places = {"commanded_mm": place, "measured_mm": place, "offset_mm": place}
        meta = ViewMeta(row=row, column=column, geometry=FIELD.geometry, exposure_s=0.02, iso=400, **places)
        block = RawBlock(
            "camera", "views", view[None], frame, 0.0, "count", 0, frame == 24, "", meta.to_meta()
        )
        seconds.append(timed(lambda block=block: pipeline.accumulate(block) and pipeline.reconstruct()))
    print(f"{method}: slowest view with its preview {max(seconds[:-1]):.2f} s (target 0.3)")
    print(f"{method}: three planes and every other output {seconds[-1]:.2f} s after the last view (target 1)")


def one_plane() -> None:
    import cv2

    codes = [np.clip(view + 64, 0, None).astype(np.uint16) for _, _, view in full_size_views()]
    height, width, _ = shape = codes[0].shape
    views = Views(len(codes), shape)
    for view, (row, column) in zip(codes, np.ndindex(5, 5), strict=True):
        views.add(view.astype(np.float32), (row - 2, column - 2))
    disparity = FIELD.geometry.disparity_px(530.0, width)

    def peer(accumulate: Callable[[np.ndarray, np.ndarray], object]) -> np.ndarray:
        total, overlap = np.zeros(shape, np.float32), np.zeros((2, len(codes), max(shape)), np.float32)
        for index, (dy, dx) in enumerate(np.floor(disparity * views.offsets + 0.5).astype(int)):
            rows, columns = slice(max(dy, 0), height + min(dy, 0)), slice(max(dx, 0), width + min(dx, 0))
            source = codes[index][rows.start - dy : rows.stop - dy, columns.start - dx : columns.stop - dx]
            accumulate(source, total[rows, columns])
            overlap[0, index, rows] = overlap[1, index, columns] = 1
        rows_of_values = total.reshape(height, -1)
        rows_of_values /= overlap[0, :, :height].T @ overlap[1, :, :width].repeat(3, axis=1)
        return total

    contenders = {
        "Scotopic": lambda: refocus(views, [disparity], Tones.linear(views))[0],
        "Scotopic, sub-pixel": lambda: refocus(views, [disparity])[0],
        "OpenCV": lambda: peer(cv2.accumulate),
        "NumPy": lambda: peer(lambda source, total: np.add(total, source, out=total)),
    }
    np.testing.assert_allclose(contenders["Scotopic"]()[::37], contenders["OpenCV"]()[::37], atol=0.01)
    seconds = {name: min(timed(work) for _ in range(3)) for name, work in contenders.items()}
    ours = seconds["Scotopic"]
    print(f"one plane: {ours:.3f} s, reading {views.samples.nbytes / ours / 1e9:.0f} GB/s")
    print(f"one plane with sub-pixel shifts: {seconds['Scotopic, sub-pixel']:.3f} s")
    for name, target in (("OpenCV", 4), ("NumPy", 10)):
        print(f"{name}: {seconds[name]:.2f} s, {seconds[name] / ours:.1f}x ours (target {target}x)")


def main() -> None:
    for method in ("ppci", "sweep-denoise"):
        live(method)
    peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )
    print(f"peak memory, with 0.3 GB of this script's own: {peak_bytes / 1e9:.2f} GB (target 4)")
    one_plane()


if __name__ == "__main__":
    main()
