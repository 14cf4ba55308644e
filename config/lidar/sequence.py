"""The `[sequence]` table of a LiDAR rig, and the checks between its devices."""

import math
from typing import Annotated, NamedTuple

from pydantic import Field

from scotopic.config.errors import RigError
from scotopic.config.lidar.kinds import (
    DelayerSettings,
    LaserSettings,
    MirrorSettings,
    PhotonSourceSettings,
    TaggerSettings,
    size_problem,
)
from scotopic.config.lidar.scan import plan_pass
from scotopic.config.lidar.timing import CAMERA, DELAYER, LASER, MIRRORS, CameraMode, code_sign
from scotopic.config.rig import Rig
from scotopic.config.settings import LIVE, Settings

_MIN_CYCLE_US = 1000


class LidarSequenceSettings(Settings):
    """How frames are grouped, and where in time the bench looks."""

    frames_per_cycle: Annotated[int, LIVE] = Field(5000, ge=1, le=1_000_000_000)
    """Raw frames from one result to the next, lost ones included. A change applies from the next cycle.
    A scan ignores it, as its cycle is one pass."""
    gate_start_ns: Annotated[float, LIVE] = Field(4.0, ge=0, le=1e6)
    """Shortest round trip that pipelines keep. A metre of water takes 8.9 ns, a metre of air 6.7 ns."""
    gate_stop_ns: Annotated[float, LIVE] = Field(30.0, gt=0, le=1e6)
    """Longest round trip that pipelines keep."""
    pulses_in_flight: Annotated[int, LIVE] = Field(1, ge=1, le=1000)
    """Laser periods within which the gate closes. Raise it to look past the unambiguous range."""
    sync_offset_ps: Annotated[float, LIVE] = Field(15_000.0, ge=-1e6, le=1e6)
    """Fixed lag of the sync pulse behind an echo from zero range: cables, and a delayer's own lag."""
    laser_rate_hz: Annotated[float | None, LIVE] = Field(None, ge=1000, le=1e9)
    """Pulse rate of a laser that Scotopic does not control. Give it only without `[devices.laser]`."""
    refractive_index: Annotated[float, LIVE] = Field(1.333, ge=1, le=2)
    """Of the medium in which range is measured: 1.0 for air."""
    pulse_fwhm_ps: Annotated[float, LIVE] = Field(180.0, ge=10, le=10_000)
    """Width of the whole system's response: laser pulse and detector jitter."""
    revisit: Annotated[str, LIVE] = Field("", max_length=50_000)
    """The only pixels that a scan's further passes visit, as an adaptive run sets them. Empty means all."""

    def check_rig(self, rig: Rig) -> None:
        rig.refuse_other_devices(CAMERA, LASER, DELAYER, MIRRORS)
        parts = parts_of(rig)
        if parts.laser and self.laser_rate_hz:
            raise RigError("sequence.laser_rate_hz: the rig controls its laser; set devices.laser.rate_hz")
        if not (parts.laser or self.laser_rate_hz):
            raise RigError(
                "sequence.laser_rate_hz: is missing; give the pulse rate of a laser that is switched by "
                "hand, or add [devices.laser]"
            )
        if parts.mirrors:
            if problem := size_problem(parts.shape, parts.source.capabilities.code_count):
                raise RigError(f"devices.{MIRRORS}.rows: {problem}")
            plan_pass(parts.mirrors, self.revisit)
        elif self.revisit:
            raise RigError("sequence.revisit: an array sees all its pixels at once; leave it empty")
        elif self.frames_per_cycle * parts.frame_time_us < _MIN_CYCLE_US:
            raise RigError(
                f"sequence.frames_per_cycle: a cycle must last {_MIN_CYCLE_US} us or more; "
                f"raise it to {math.ceil(_MIN_CYCLE_US / parts.frame_time_us)}"
            )
        if parts.mode == "tcspc":
            _check_sync(parts)
            self._check_gate(parts.laser_period_ps / 1000, parts.rate_key)
            _check_reach(parts)

    def _check_gate(self, period_ns: float, rate_key: str) -> None:
        if self.gate_stop_ns < self.gate_start_ns + 1:
            raise RigError(
                f"sequence.gate_stop_ns: {self.gate_stop_ns:g} is less than 1 ns after gate_start_ns "
                f"({self.gate_start_ns:g}); raise it"
            )
        if self.gate_stop_ns - self.gate_start_ns > period_ns:
            raise RigError(
                f"sequence.gate_stop_ns: the gate is longer than the laser period of {period_ns:g} ns; "
                f"shorten it or lower {rate_key}"
            )
        if self.gate_stop_ns > period_ns * self.pulses_in_flight:
            raise RigError(
                f"sequence.gate_stop_ns: {self.gate_stop_ns:g} is outside the laser period of "
                f"{period_ns:g} ns; lower it or {rate_key}, or raise sequence.pulses_in_flight"
            )


class Parts(NamedTuple):
    """A LiDAR rig's tables by kind. A laser or a delayer that Scotopic does not control is None."""

    sequence: LidarSequenceSettings
    source: PhotonSourceSettings | TaggerSettings
    laser: LaserSettings | None
    delayer: DelayerSettings | None
    mirrors: MirrorSettings | None
    """A time tagger has them, and an array has none."""

    @property
    def shape(self) -> tuple[int, int]:
        return (self.mirrors or self.source.capabilities).shape

    @property
    def mode(self) -> CameraMode:
        return self.source.mode if isinstance(self.source, PhotonSourceSettings) else "tcspc"

    @property
    def frame_time_us(self) -> float:
        """How long a pixel is exposed at a time: for an array's frame, or for a scan's dwell."""
        if isinstance(self.source, PhotonSourceSettings):
            return self.source.frame_time_us
        assert self.mirrors
        return self.mirrors.dwell_us

    @property
    def frame_time_key(self) -> str:
        return f"devices.{MIRRORS}.dwell_us" if self.mirrors else f"devices.{CAMERA}.frame_time_us"

    @property
    def frames_per_cycle(self) -> int:
        """How often a cycle exposes each pixel."""
        return 1 if self.mirrors else self.sequence.frames_per_cycle

    @property
    def rate_key(self) -> str:
        return "devices.laser.rate_hz" if self.laser else "sequence.laser_rate_hz"

    @property
    def laser_period_ps(self) -> float:
        rate_hz = self.laser.rate_hz if self.laser else self.sequence.laser_rate_hz
        assert rate_hz
        return 1e12 / rate_hz

    @property
    def divider(self) -> int:
        return self.delayer.divider if self.delayer else 1

    @property
    def delay_ps(self) -> int:
        return self.delayer.delay_ps if self.delayer else 0

    @property
    def delays_ps(self) -> range:
        return self.delayer.delays_ps if self.delayer else range(1)

    def interval_ps(self, time_of_flight_ps: float, delay_ps: int) -> float:
        """What the TDC would measure for a round trip at that delay, within one laser period."""
        after_sync_ps = time_of_flight_ps - delay_ps - self.sequence.sync_offset_ps
        return code_sign(self.source.capabilities.direction) * after_sync_ps % self.laser_period_ps


def parts_of(rig: Rig) -> Parts:
    assert isinstance(rig.sequence, LidarSequenceSettings)
    is_scanned = MIRRORS in rig.devices or isinstance(rig.devices.get(CAMERA), TaggerSettings)
    return Parts(
        rig.sequence,
        rig.device(CAMERA, TaggerSettings) if is_scanned else rig.device(CAMERA, PhotonSourceSettings),
        rig.optional_device(LASER, LaserSettings),
        rig.optional_device(DELAYER, DelayerSettings),
        rig.device(MIRRORS, MirrorSettings) if is_scanned else None,
    )


def _check_sync(parts: Parts) -> None:
    period_ns, max_hz = parts.laser_period_ps * parts.divider / 1000, parts.source.capabilities.max_sync_hz
    if 1e9 / period_ns > max_hz:
        raise RigError(
            f"{parts.rate_key}: the camera takes a sync of at most {max_hz / 1e6:g} MHz; "
            "lower the rate, or divide it with a delayer's divider"
        )
    if parts.delayer and parts.delayer.pulse_width_ns >= period_ns:
        raise RigError(
            f"devices.delayer.pulse_width_ns: {parts.delayer.pulse_width_ns} fills the sync period of "
            f"{period_ns:g} ns; shorten it"
        )
    if parts.frame_time_us * 1000 < period_ns:
        raise RigError(
            f"{parts.frame_time_key}: a frame is shorter than the sync period of {period_ns:g} ns; "
            f"lengthen it or raise {parts.rate_key}"
        )


def _check_reach(parts: Parts) -> None:
    """Only photons within the TDC's span of a sync pulse are timed correctly."""
    span_ps, sequence = parts.source.span_ps, parts.sequence
    if parts.laser_period_ps * parts.divider <= span_ps:
        return
    span = f"the TDC's {span_ps / 1000:.1f} ns"
    if parts.divider > 1:
        raise RigError(
            f"devices.delayer.divider: echoes of the {parts.divider} pulses in a sync period do not fit "
            f"in {span}, and would read false ranges; lower the divider"
        )
    room_ps = span_ps - 1000 * (sequence.gate_stop_ns - sequence.gate_start_ns)
    if room_ps < 0:
        raise RigError(f"sequence.gate_stop_ns: the gate is longer than {span}; shorten it")
    is_forward = parts.source.capabilities.direction == "forward"
    nearest_ps = 1000 * (sequence.gate_start_ns if is_forward else sequence.gate_stop_ns)
    if parts.interval_ps(nearest_ps, parts.delay_ps) <= room_ps:
        return
    problem = f"the gate is not within {span} {'after' if is_forward else 'before'} the sync pulse"
    fitting = [delay_ps for delay_ps in parts.delays_ps if parts.interval_ps(nearest_ps, delay_ps) <= room_ps]
    if fitting:
        best_ps = min(fitting, key=lambda delay_ps: abs(parts.interval_ps(nearest_ps, delay_ps) - 1000))
        raise RigError(f"devices.delayer.delay_ps: {problem}; set it to {best_ps}")
    raise RigError(
        f"sequence.gate_start_ns: {problem}; move the gate, or change the sync cable and "
        "sequence.sync_offset_ps"
    )
