"""A recording's histograms as a LiDAR method gets them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from scotopic.client.recording import Recording
from scotopic.config.errors import InputError
from scotopic.config.lidar.timing import CAMERA, LIGHT_M_PER_PS, STREAM
from scotopic.daemon.library.stretch import Arrays, Stretch
from scotopic.pipelines.lidar.preparation.histograms import Histograms


def calibrated_data(recording: Recording, start_s: float, stop_s: float) -> Arrays:
    stretch = Stretch(recording, f"raw/{CAMERA}/{STREAM}", start_s, stop_s)
    result = stretch.joined(as_given, window_cycles=1, pixel_histograms_s=0)
    if "counts" not in result.outputs:
        raise InputError(f"{stretch.name} the camera was counting photons, so there are no histograms")
    arrays = {name: result.outputs[name].data for name in ("counts", "pulse", "usable")}
    axis = result.outputs["histogram"].meta
    time_ps = result.outputs["bins"].data * axis["bin_width_ps"]
    range_m = time_ps * LIGHT_M_PER_PS / (2 * axis["refractive_index"])
    return arrays | {"time_ps": time_ps, "range_m": range_m, "frames": np.array(result.meta["frames"])}


def as_given(
    counts: NDArray[Any], pulse: NDArray[Any], usable: NDArray[Any], histograms: Histograms
) -> Arrays:
    bins = histograms.origin + histograms.step * np.arange(histograms.bin_count)
    return {"counts": counts, "pulse": pulse, "usable": usable, "bins": bins}
