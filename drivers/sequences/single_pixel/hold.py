"""Holds one pattern for alignment, and meters the light that it gives."""

import math

import numpy as np

from scotopic.config.frames import Meta
from scotopic.config.single_pixel.kinds import ProjectorSettings
from scotopic.config.single_pixel.patterns import PatternSet
from scotopic.config.single_pixel.sequence import SinglePixelSequenceSettings
from scotopic.drivers.sequences.single_pixel.marker import Readings, Timing

LEVEL_EVERY_S = 0.1
_MOST_COPIES = 96
"""More would take longer to upload."""


def held_sweep(
    settings: SinglePixelSequenceSettings, dmd: ProjectorSettings
) -> tuple[SinglePixelSequenceSettings, PatternSet]:
    """A short sweep of copies. It keeps the usual timing, so its level is that of the pattern's reading."""
    patterns = settings.pattern_set()
    if settings.hold == "pattern":
        mask = patterns.subset(np.array([settings.hold_index])).exposures(0, 1)
    else:
        mask = np.full((1, *patterns.shape), settings.hold == "all-on", np.uint8)
    copies = min(math.ceil(LEVEL_EVERY_S / dmd.period_s) + 1, _MOST_COPIES, dmd.capabilities.pattern_memory)
    # Blanks cannot prove an upload that is dark itself, and a loop does not flicker.
    held = settings.model_copy(update={"check_uploads": False, "loop": dmd.capabilities.can_loop})
    return held, PatternSet.from_masks(mask.repeat(copies, axis=0))


def meter(readings: Readings, timing: Timing, highest_level: float) -> tuple[float, Meta]:
    """The level, in volts or counts a second, and the header fields that go with it."""
    scale, peak_share = timing.level_per_reading, readings.peak / highest_level
    return scale * float(readings.levels.mean()), {
        "noise": scale * float(readings.levels.std(ddof=1)),
        "dark": scale * readings.dark,
        "peak_share": peak_share,
        "clipped": peak_share >= 1,
    }
