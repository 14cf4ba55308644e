"""The `[sequence]` table of a LiDAR rig, and the checks between its devices."""

import math
from typing import Annotated

from pydantic import Field

from scotopic.config.errors import RigError
from scotopic.config.lidar.devices import MpdPsdSettings, Pf32Settings, VisuvSettings
from scotopic.config.lidar.timing import CAMERA, TDC_CODES
from scotopic.config.rig import Rig
from scotopic.config.settings import LIVE, Settings

_MAX_SYNC_HZ = 100e6
_MIN_CYCLE_US = 1000


class LidarSequenceSettings(Settings):
    """How frames are grouped, and where in time the bench looks."""

    frames_per_cycle: Annotated[int, LIVE] = Field(5000, ge=1, le=1_000_000_000)
    """Raw frames from one result to the next, lost ones included. A change applies from the next cycle."""
    gate_start_ns: Annotated[float, LIVE] = Field(4.0, ge=0, le=1e6)
    """Shortest round trip that pipelines keep. A metre of water takes 8.9 ns, a metre of air 6.7 ns."""
    gate_stop_ns: Annotated[float, LIVE] = Field(30.0, gt=0, le=1e6)
    """Longest round trip that pipelines keep."""
    pulses_in_flight: Annotated[int, LIVE] = Field(1, ge=1, le=1000)
    """Laser periods within which the gate closes. Raise it to look past the unambiguous range."""
    sync_offset_ps: Annotated[float, LIVE] = Field(15_000.0, ge=-1e6, le=1e6)
    """Fixed lag of the stop pulse behind an echo from zero range: the delayer's own 15 ns, and cables."""
    refractive_index: Annotated[float, LIVE] = Field(1.333, ge=1, le=2)
    """Of the medium in which range is measured: 1.0 for air."""
    pulse_fwhm_ps: Annotated[float, LIVE] = Field(180.0, ge=10, le=10_000)
    """Width of the whole system's response: laser pulse and detector jitter."""

    def check_rig(self, rig: Rig) -> None:
        camera = rig.device(CAMERA, Pf32Settings)
        laser = rig.device("laser", VisuvSettings)
        delayer = rig.device("delayer", MpdPsdSettings)
        if not rig.simulated and not delayer.port:
            raise RigError("devices.delayer.port: is missing; add the serial port, such as 'COM4'")
        if self.frames_per_cycle * camera.frame_time_us < _MIN_CYCLE_US:
            raise RigError(
                f"sequence.frames_per_cycle: a cycle must last {_MIN_CYCLE_US} us or more; "
                f"raise it to {math.ceil(_MIN_CYCLE_US / camera.frame_time_us)}"
            )
        if camera.mode == "tcspc":
            period_ns = 1e9 / laser.rate_hz
            _check_sync(period_ns * delayer.divider, camera, delayer)
            self._check_gate(period_ns)
            self._check_reach(period_ns, camera, delayer)

    def _check_gate(self, period_ns: float) -> None:
        if self.gate_stop_ns < self.gate_start_ns + 1:
            raise RigError(
                f"sequence.gate_stop_ns: {self.gate_stop_ns:g} is less than 1 ns after gate_start_ns "
                f"({self.gate_start_ns:g}); raise it"
            )
        if self.gate_stop_ns - self.gate_start_ns > period_ns:
            raise RigError(
                f"sequence.gate_stop_ns: the gate is longer than the laser period of {period_ns:g} ns; "
                "shorten it or lower devices.laser.rate_hz"
            )
        if self.gate_stop_ns > period_ns * self.pulses_in_flight:
            raise RigError(
                f"sequence.gate_stop_ns: {self.gate_stop_ns:g} is outside the laser period of "
                f"{period_ns:g} ns; lower it or devices.laser.rate_hz, or raise sequence.pulses_in_flight"
            )

    def _check_reach(self, period_ns: float, camera: Pf32Settings, delayer: MpdPsdSettings) -> None:
        """The TDC wraps, so only its span before each stop pulse is timed correctly."""
        span_ns = TDC_CODES * camera.bin_width_ps / 1000
        if period_ns * delayer.divider <= span_ns:
            return
        if delayer.divider > 1:
            raise RigError(
                f"devices.delayer.divider: echoes of the {delayer.divider} pulses before a stop would wrap "
                f"the TDC's {span_ns:.1f} ns onto false ranges; lower the divider"
            )
        width_ns = self.gate_stop_ns - self.gate_start_ns
        if width_ns > span_ns:
            raise RigError(
                f"sequence.gate_stop_ns: the gate is longer than the TDC's {span_ns:.1f} ns; shorten it"
            )
        slack_ns = ((delayer.delay_ps + self.sync_offset_ps) / 1000 - self.gate_stop_ns) % period_ns
        if slack_ns + width_ns > span_ns:
            needed_ns = (self.gate_stop_ns + 1 - self.sync_offset_ps / 1000) % period_ns
            fix = (
                f"set it to {round(needed_ns * 100) * 10}"
                if needed_ns < 49
                else "move the gate, or change the sync cable and sequence.sync_offset_ps"
            )
            raise RigError(
                f"devices.delayer.delay_ps: the gate is not within the TDC's {span_ns:.1f} ns before the "
                f"stop pulse; {fix}"
            )


def _check_sync(sync_period_ns: float, camera: Pf32Settings, delayer: MpdPsdSettings) -> None:
    if 1e9 / sync_period_ns > _MAX_SYNC_HZ:
        raise RigError(
            "devices.laser.rate_hz: the camera takes a sync of at most 100 MHz; "
            "lower the rate or raise devices.delayer.divider"
        )
    if delayer.pulse_width_ns >= sync_period_ns:
        raise RigError(
            f"devices.delayer.pulse_width_ns: {delayer.pulse_width_ns} fills the sync period of "
            f"{sync_period_ns:g} ns; shorten it"
        )
    if camera.frame_time_us * 1000 < sync_period_ns:
        raise RigError(
            f"devices.spad.frame_time_us: a frame is shorter than the sync period of {sync_period_ns:g} ns; "
            "lengthen it or raise devices.laser.rate_hz"
        )
