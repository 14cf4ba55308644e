"""The calibrations that the LiDAR pipeline uses, each attached as `calibration/<name>` and each optional.

With them, code `c` of a pixel stands for the time of flight

    stop_ps - c * bin_width_ps[pixel] - skew_ps[pixel] - zero_range_ps

folded into the gate as `FrameTiming.time_of_flight_ps` does. Measure the bin widths first, then the skew
with them applied, then the zero.
"""

from collections.abc import Mapping

import numpy as np

from scotopic.config.errors import InputError
from scotopic.config.frames import Output
from scotopic.config.lidar.timing import FRAME_SHAPE

HOT_PIXELS = "hot_pixels"
"""(row, column), true on pixels to leave out."""
DARK_RATE_HZ = "dark_rate_hz"
"""(row, column): detections a second with no light, corrected for frames that had already fired."""
BIN_WIDTH_PS = "bin_width_ps"
"""(row, column): the mean width of a code."""
SKEW_PS = "skew_ps"
"""(row, column): how much later than the median pixel each reports the same event."""
ZERO_RANGE_PS = "zero_range_ps"
"""One number: the time of flight that a target at no range reads. Meta `sync_offset_ps`, if given, is the
setting under which it was measured, and keeps it right when that setting changes."""
RESPONSE = "response"
"""The echo of a flat target, time running forwards, with the background taken off and at any scale. Its
highest sample marks the surface. Meta `bin_width_ps` is its sampling."""
KNN_REFERENCE = "knn_reference"
"""A clean capture (row, column, bin) with meta `start_ps` and `bin_width_ps`, as `pixel_histograms` gives.
Three of the KNN's four features are counts, so it should hold as many frames as a window does."""
KNN_LABELS = "knn_labels"
"""(row, column): the class of each pixel of the reference, from 0 to 255."""

_SHAPES: Mapping[str, tuple[int | None, ...]] = {
    **dict.fromkeys((HOT_PIXELS, DARK_RATE_HZ, BIN_WIDTH_PS, SKEW_PS, KNN_LABELS), FRAME_SHAPE),
    ZERO_RANGE_PS: (),
    RESPONSE: (None,),
    KNN_REFERENCE: (*FRAME_SHAPE, None),
}
_META = {RESPONSE: ("bin_width_ps",), KNN_REFERENCE: ("start_ps", "bin_width_ps")}
NAMES = tuple(_SHAPES)


def check_calibration(name: str, calibration: Output) -> None:
    """Raise `InputError` unless it has the form described here."""
    data, shape = np.squeeze(calibration.data), _SHAPES[name]
    if data.ndim != len(shape) or any(
        want not in (None, got) for want, got in zip(shape, data.shape, strict=True)
    ):
        problem = f"has the shape {calibration.data.shape}"
    elif not np.isfinite(data).all():
        problem = "holds NaN or infinity"
    elif (name == BIN_WIDTH_PS and data.min() <= 0) or (name == RESPONSE and data.max(initial=0) <= 0):
        problem = "is not positive"
    elif missing := [key for key in _META.get(name, ()) if key not in calibration.meta]:
        problem = f"does not give its {missing[0]}"
    else:
        return
    raise InputError(f"the calibration {name} {problem}; calibrate again")
