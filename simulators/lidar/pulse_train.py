"""The laser's pulses and the sync that reaches a photon source, as they were at any recent time."""

import math
from typing import NamedTuple

from scotopic.config.lidar.sequence import parts_of
from scotopic.config.lidar.timing import DELAYER, LASER
from scotopic.simulators.emulator import Emulator
from scotopic.simulators.lidar.timeline import DelayerState, LaserState, Timeline

_HAND_SET_INTENSITY_PERCENT = 60.0
_PLAIN_CABLE = DelayerState(output=1, delay_ps=0, divider=1, width_ns=5)


class Pulses(NamedTuple):
    laser: LaserState
    delayer: DelayerState
    sync_hz: float
    until_s: float
    """When the laser or the delayer next changed."""


class PulseTrain:
    def __init__(self, source: Emulator) -> None:
        self._source = source
        self._laser = Timeline(source.world, LaserState)
        self._delayer = Timeline(source.world, DelayerState)

    def at(self, time_s: float = math.inf) -> Pulses:
        world = self._source.world
        if LASER in world.rig.devices:
            laser, until_s = self._laser.at(time_s)
        else:  # It was switched on by hand, and stays on.
            rate_hz = 1e12 / parts_of(world.rig).laser_period_ps
            laser, until_s = LaserState(1, rate_hz, _HAND_SET_INTENSITY_PERCENT), math.inf
        delayer = _PLAIN_CABLE
        if DELAYER in world.rig.devices:
            delayer, delayer_until_s = self._delayer.at(time_s)
            until_s = min(until_s, delayer_until_s)
        muted = not laser.unlocked and world.has_fault(LASER, "no-sync-while-locked")
        has_sync = delayer.output and not muted and not self._source.has_fault("sync-lost")
        if world.has_fault(LASER, "interlock"):
            laser = laser._replace(unlocked=0)
        return Pulses(laser, delayer, laser.rate_hz / delayer.divider if has_sync else 0.0, until_s)
