"""A recording's views as an integral-imaging method gets them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from scotopic.client.recording import Recording
from scotopic.config.integral.view import CAMERA, VIEWS_STREAM
from scotopic.daemon.library.stretch import Arrays, Stretch


def calibrated_data(recording: Recording, start_s: float, stop_s: float) -> Arrays:
    stretch = Stretch(recording, f"raw/{CAMERA}/{VIEWS_STREAM}", start_s, stop_s)
    return stretch.each_cycle(as_given, "views", "offsets")


def as_given(views: NDArray[Any], offsets: NDArray[Any]) -> Arrays:
    # Returning a confidence spares the pipeline its search for depths.
    return {"views": views, "offsets": offsets, "confidence": np.zeros(views.shape[1:3], np.float32)}
