"""Previews of a scan's pass, which fill in as its lines come."""

import numpy as np

from scotopic.config.frames import Output, Result
from scotopic.config.lidar.timing import FrameTiming, ScanLines
from scotopic.pipelines.lidar.live_results import QUICK_METHOD, ResultMaker
from scotopic.pipelines.lidar.preparation.window import Tally

_EVERY_US = 100_000


class Preview:
    """Of one pass. Each band of rows is worked out once, and alone, so that skipping changes nothing."""

    def __init__(self) -> None:
        self._stop_rows = [0]
        self._bands: list[dict[str, Output]] = []

    def is_due(self, scan: ScanLines, dwell_us: float) -> bool:
        """Take the lines of a block that does not end its pass."""
        stop_row = scan.lines[-1][0] + 1
        if scan.revisit or (stop_row - self._stop_rows[-1]) * scan.scan_shape[1] * dwell_us < _EVERY_US:
            return False
        self._stop_rows.append(stop_row)
        return True

    def forget_bands(self) -> None:
        """They were read with settings that have changed."""
        self._bands.clear()

    def result(self, tally: Tally, timing: FrameTiming, maker: ResultMaker) -> Result:
        for band in range(len(self._bands), len(self._stop_rows) - 1):
            self._bands.append(maker.quick_maps(tally.rows(*self._stop_rows[band : band + 2]), timing))
        outputs = {}
        for name, to_come in (("depth_m", np.nan), ("intensity", 0)):
            picture = np.full(tally.shape, to_come, np.float32)
            picture[: self._stop_rows[-1]] = np.concatenate([band[name].data for band in self._bands])
            outputs[name] = Output(picture, self._bands[0][name].unit)
        meta = {"method": QUICK_METHOD, "frames": tally.frames, "rows_done": self._stop_rows[-1]}
        return Result(outputs, tally.first_frame, tally.stop_frame, final=False, meta=meta)
