"""A recording's views as an integral-imaging method gets them."""

import numpy as np

from scotopic.client.recording import Recording
from scotopic.config.errors import InputError
from scotopic.config.integral.view import CAMERA, VIEWS_STREAM, ViewMeta
from scotopic.daemon.library.stretch import Arrays, Stretch
from scotopic.pipelines.integral.preparation.corrections import Corrections


def calibrated_data(recording: Recording, start_s: float, stop_s: float) -> Arrays:
    stretch = Stretch(recording, f"raw/{CAMERA}/{VIEWS_STREAM}", start_s, stop_s)
    views, offsets, scans, times_s = np.empty(0), [], [], list[float]()
    for time_s, block, assets in stretch.blocks():
        view, corrections = ViewMeta.from_meta(block.meta), Corrections()
        for name, asset in assets.items():
            corrections.attach(name, asset)
        pixels = corrections.less_dark(view, block.dense()[0])
        views = views if times_s else stretch.room(pixels)
        if pixels.shape != views.shape[1:]:
            raise InputError(f"{stretch.name} the views change their size at {time_s:g} s; split it there")
        views[len(times_s)] = pixels
        offsets.append(corrections.offset(view))
        scans.append(block.cycle)
        times_s.append(time_s)
    about = {"offsets": offsets, "scan": scans, "time_s": times_s}
    return {"views": views[: len(times_s)]} | {name: np.array(values) for name, values in about.items()}
