"""Finds a bad upload from the readings: a blank exposure is dark, whatever the scene."""

import numpy as np

from scotopic.config.single_pixel.kinds import DigitiserCapabilities
from scotopic.drivers.sequences.single_pixel.marker import Readings, RejectedSweepError

_SURE_SIGMAS = 5.0
_STRAY_SHARE = 0.25
"""Of a typical pattern's light. Leaks and a slow detector give far less, and a wrong pattern far more."""


class BadUploadError(RejectedSweepError):
    """The projector shows something other than what it was sent."""


def check_blanks(readings: Readings, blanks: int, digitiser: DigitiserCapabilities) -> bool:
    """Raise if one of the last exposures has light. False if the light is too dim to be sure of seeing it."""
    light = readings.levels - readings.floor
    doubt = _SURE_SIGMAS * readings.floor_noise + digitiser.step
    stray = _STRAY_SHARE * np.median(light[:-blanks])
    # What all the blanks share may be the marker's bleed, up to the most that the digitiser can have.
    bleed = np.clip(np.median(light[-blanks:]), 0, digitiser.marker_bleed)
    if lit := np.count_nonzero(light[-blanks:] > max(bleed + doubt, stray)):
        raise BadUploadError(
            f"the upload went wrong: {lit} of {blanks} blank exposures gave light",
            "Change the projector's USB cable, and switch it off and on. If it does show the right patterns, "
            "set sequence.check_uploads = false.",
        )
    return bool(stray > digitiser.marker_bleed + doubt)
