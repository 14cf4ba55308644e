"""A recording's readings as a single-pixel method gets them."""

import numpy as np

from scotopic.client.recording import Recording
from scotopic.config.errors import InputError
from scotopic.config.frames import CALIBRATION_PREFIX
from scotopic.config.single_pixel.calibration import DARK_V
from scotopic.config.single_pixel.patterns import ASSET_PREFIX, PatternSet
from scotopic.daemon.library.stretch import Arrays, Stretch
from scotopic.pipelines.single_pixel.preparation.arrays import pattern_array, reading_array


def calibrated_data(recording: Recording, start_s: float, stop_s: float) -> Arrays:
    stretch = Stretch(recording, "raw/daq/readings", start_s, stop_s)
    readings, times_s, patterns_id = [], list[float](), ""
    for time_s, block, assets in stretch.blocks():
        sweep, dark = block.dense()[-1].astype(np.float64), assets.get(CALIBRATION_PREFIX + DARK_V)
        if not times_s:
            patterns_id = block.meta["patterns_id"]
            if ASSET_PREFIX + patterns_id not in assets:
                raise InputError(f"{recording.path}: the pattern set {patterns_id} cannot be read from it")
            pattern_set = PatternSet.from_asset(assets[ASSET_PREFIX + patterns_id])
            patterns = pattern_array(pattern_set, signed=sweep.ndim == 2)
        elif block.meta["patterns_id"] != patterns_id:
            raise InputError(f"{stretch.name} the patterns change at {time_s:g} s; split it there")
        readings.append(reading_array(sweep, signed=False, dark=dark.data.item() if dark else None))
        times_s.append(time_s)
    return {"readings": np.array(readings), "time_s": np.array(times_s), "patterns": patterns}
