"""A recording's readings as a single-pixel method gets them."""

from typing import Any

from numpy.typing import NDArray

from scotopic.client.recording import Recording
from scotopic.config.errors import InputError
from scotopic.config.single_pixel.patterns import PatternSet
from scotopic.daemon.library.stretch import Arrays, Stretch


def calibrated_data(recording: Recording, start_s: float, stop_s: float) -> Arrays:
    stretch = Stretch(recording, "raw/daq/readings", start_s, stop_s)
    sweeps = stretch.each_cycle(readings_as_given, "readings", "set_id", window_cycles=1)
    if (set_ids := sweeps.pop("set_id")).min() != set_ids.max():
        raise InputError(f"{stretch.name} the patterns change; choose other times")
    return sweeps | {
        "patterns": stretch.last_cycle(patterns_as_given, window_cycles=1).outputs["patterns"].data
    }


def readings_as_given(readings: NDArray[Any], *, pattern_set: PatternSet) -> dict[str, Any]:
    return {"readings": readings, "set_id": hash(pattern_set.id)}


def patterns_as_given(readings: NDArray[Any], patterns: NDArray[Any]) -> Arrays:
    return {"patterns": patterns}
