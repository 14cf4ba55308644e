"""Aligning the integral bench: the live view with its sharpness and clipping, and a jog of the stage."""

from scotopic.client.alignment_aid import Aid, Gauge, Knob, Reading
from scotopic.client.wire import Message
from scotopic.config.integral.devices import CameraSettings
from scotopic.config.integral.view import CAMERA, LIVE_STREAM
from scotopic.config.rig import Rig

_JOG_MM = 0.5
_MOST_CLIPPED_SHARE = 0.01


class IntegralAid(Aid):
    topic = f"raw/{CAMERA}/{LIVE_STREAM}"

    def __init__(self, rig: Rig) -> None:
        self._least_interval_s = rig.device(CAMERA, CameraSettings).live_interval_s
        self.changes = {"sequence.live_view": True}
        exposure = Knob("Exposure", f"devices.{CAMERA}.exposure_s", _next_exposure_s, "{:.3g} s".format)
        self.knobs = [_jog(0), _jog(1), exposure]

    def read(self, message: Message) -> Reading:
        header = message.header
        is_clipped = header["clipped_share"] > _MOST_CLIPPED_SHARE
        alarm = "Clipped: shorten the exposure, or close the aperture." * is_clipped
        gauges = {
            "Sharpness": Gauge(header["sharpness"], "", is_peaked=True),
            "Clipped": Gauge(header["clipped_share"], "share", alarm=alarm),
        }
        interval_s = self._least_interval_s + header["exposure_s"]
        balance = tuple(header["white_balance"])
        return Reading(gauges, interval_s, picture=message.array[-1], white_balance=balance)


def _jog(axis: int) -> Knob:
    def turned(jog_mm: list[float], clicks: int) -> list[float]:
        return [round(mm + _JOG_MM * clicks * (index == axis), 6) for index, mm in enumerate(jog_mm)]

    return Knob(f"Stage {'xy'[axis]}", "sequence.jog_mm", turned, lambda jog_mm: f"{jog_mm[axis]:+g} mm")


def _next_exposure_s(exposure_s: float, clicks: int) -> float:
    """A click is a third of a stop."""
    return float(f"{exposure_s * 2 ** (clicks / 3):.4g}")
