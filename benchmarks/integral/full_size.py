"""The live pipeline's times and memory at 25 colour views of 4128 x 2752, and the default method's time."""

import resource
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from scotopic.config.frames import RawBlock
from scotopic.config.integral.pipeline import IntegralPipelineSettings, MethodSettings
from scotopic.config.integral.view import ViewMeta
from scotopic.config.rig_file import load_rig
from scotopic.pipelines.integral.live import IntegralPipeline
from scotopic.pipelines.integral.preparation.views import Views
from scotopic.pipelines.integral.scan import Scan, warm_up_kernels
from scotopic.pipelines.method import load_method
from scotopic.simulators.integral.light_field import LightField, render_light_field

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
    warm_up_kernels(load_method("integral", method), settings, large=True)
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


def reduced_size() -> None:
    for side, target in ((5, " (target 1)"), (11, "")):
        field = render_light_field(seed=100, rows=side, columns=side, peak_electrons=2.0)

        def reconstruct(field: LightField = field) -> None:
            scan = Scan(Views.from_array(field.views), field.geometry)
            scan.reconstruct(MethodSettings(), scan.disparities_at(DEPTHS_MM))

        seconds = min(timed(reconstruct) for _ in range(2))
        print(f"sweep-denoise, {side**2} views of 516 x 344, three planes: {seconds:.2f} s{target}")


def main() -> None:
    for method in ("ppci", "sweep-denoise"):
        live(method)
    peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )
    print(f"peak memory, with 0.3 GB of this script's own: {peak_bytes / 1e9:.2f} GB (target 4)")
    reduced_size()


if __name__ == "__main__":
    main()
