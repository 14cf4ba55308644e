"""Aligning the single-pixel bench: one pattern is held, and the detector is read like a voltmeter."""

from scotopic.client.alignment_aid import Aid, Gauge, Knob, Reading
from scotopic.client.wire import Message
from scotopic.config.rig import Rig
from scotopic.config.single_pixel.sequence import SinglePixelSequenceSettings

_HOLDS = ("all-off", "all-on", "pattern")
_INTERVAL_S = 0.3
"""The longest that a level takes, which is with the longest exposure and darkness."""


class SinglePixelAid(Aid):
    topic = "raw/daq/level"

    def __init__(self, rig: Rig) -> None:
        assert isinstance(rig.sequence, SinglePixelSequenceSettings)
        self.changes = {"sequence.hold": rig.sequence.hold if rig.sequence.is_holding else "all-on"}
        count = rig.sequence.pattern_set().count
        self.knobs = [
            Knob("Hold", "sequence.hold", _next_hold, str),
            Knob("Pattern", "sequence.hold_index", lambda index, clicks: (index + clicks) % count, str),
        ]

    def read(self, message: Message) -> Reading:
        header = message.header
        alarm = "Clipped: the true level is higher. Lower the gain or the light." * header["clipped"]
        unit = header["unit"].replace("count/s", "Hz")  # A short unit leaves room for larger digits.
        level = Gauge(float(message.array[-1]), unit, is_peaked=True, alarm=alarm)
        return Reading({"Level": level, "Of full scale": Gauge(header["peak_share"], "share")}, _INTERVAL_S)


def _next_hold(hold: str, clicks: int) -> str:
    return _HOLDS[(_HOLDS.index(hold) + clicks) % len(_HOLDS)]
