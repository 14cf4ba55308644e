"""Calibrations of the single-pixel bench."""

from typing import Final

DARK: Final = "calibration/dark_v"
"""One number in volts: the photodiode's mean reading with every mirror off.

It holds the amplifier's offset, ambient light and the light that off mirrors leak. Pipelines subtract it from
each reading. A sweep with complements, or with patterns that light different numbers of mirrors, needs it less
or not at all; without it the others can tell the picture but not its black level.
"""
