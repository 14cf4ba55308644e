"""The calibration that the single-pixel pipeline uses, attached as `calibration/<name>`."""

from typing import Final

DARK_V: Final = "dark_v"
"""One number in the readings' unit, volts or counts: their mean with the light source off.

It holds the amplifier's offset, ambient light and the marker's bleed in the DAQ. Most pattern sets tell an
offset from light by themselves, which a stale calibration cannot spoil. Pipelines use this one for the black
level of the others, where every mask lights about as many mirrors.
"""
