"""Long exposures of the photon source, and what is already known of it."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, Final

from scotopic.config.errors import InputError, RigError
from scotopic.config.frames import RawBlock
from scotopic.config.lidar import calibration as names
from scotopic.config.lidar.sequence import parts_of
from scotopic.config.lidar.timing import CAMERA, STREAM, FrameTiming
from scotopic.config.overrides import with_changes
from scotopic.config.rig import Rig
from scotopic.config.rig_parser import check_rig, parse_rig
from scotopic.daemon.calibration import Bench
from scotopic.pipelines.lidar.calibration.echoes import Exposure
from scotopic.pipelines.lidar.preparation.camera import Camera
from scotopic.pipelines.lidar.preparation.window import Tally

SAME_CAMERA: Final = (f"identity.{CAMERA}.serial_number", "scene.seed", "scene.sensor_flaws")
"""A simulated camera is chosen by its scene."""

_CYCLE_S = 0.25


def accepts(rig: Rig, changes: Mapping[str, Any]) -> bool:
    try:
        check_rig(parse_rig(with_changes(rig.to_document(), changes)))
    except RigError:
        return False
    return True


def new_tally(rig: Rig) -> Tally:
    able = parts_of(rig).source.capabilities
    return Tally(able.shape, able.code_count)


def known_camera(bench: Bench) -> Camera:
    camera = Camera(new_tally(bench.rig))
    for name, calibration in bench.stored().items():
        if name in names.NAMES:
            camera.attach(name, calibration)
    return camera


def timed_camera(bench: Bench) -> Camera:
    camera = known_camera(bench)
    if names.SKEW_PS not in camera.calibrations:
        raise InputError("the pixels' skew is not known yet; run the calibration `timing` first")
    return camera


def settled_blocks(
    bench: Bench, duration_s: float, share: tuple[float, float] = (0, 1)
) -> Iterator[RawBlock]:
    cycles = math.ceil(duration_s / _CYCLE_S)
    frame_time_us = parts_of(bench.rig).frame_time_us
    # Long cycles spare the pipelines, whose results nobody needs now.
    bench.set({"sequence.frames_per_cycle": math.ceil(duration_s / cycles * 1e6 / frame_time_us)})
    is_empty = True
    for block in bench.blocks(f"raw/{CAMERA}/{STREAM}", cycles, share):
        if not block.meta["settling"]:
            is_empty = False
            yield block
    if is_empty:
        raise InputError("no settled frames came from the camera; check its sync, or raise duration_s")


def expose(bench: Bench, duration_s: float, share: tuple[float, float] = (0, 1)) -> Exposure:
    tally = new_tally(bench.rig)
    for block in settled_blocks(bench, duration_s, share):
        tally.add_block(block, block.meta["mode"])
    return Exposure(tally, FrameTiming.from_meta(block.meta))


def expose_at(
    bench: Bench, rig: Rig, delay_ps: int, duration_s: float, share: tuple[float, float]
) -> Exposure:
    """Time photons with the delay moved from where `rig` has it."""
    parts = parts_of(rig)
    offset_ps = parts.sequence.sync_offset_ps
    changes: dict[str, Any] = {f"devices.{CAMERA}.mode": "tcspc", "sequence.sync_offset_ps": offset_ps}
    if parts.delayer:
        changes["devices.delayer.delay_ps"] = delay_ps
    # The daemon refuses a delay that takes the gate out of the TDC's reach. Raw frames have no gate, so the
    # offset moves the other way to satisfy it, and the true one goes back into the timing.
    if not accepts(rig, changes):
        changes["sequence.sync_offset_ps"] += parts.delay_ps - delay_ps
    bench.set(changes)
    exposure = expose(bench, duration_s, share)
    return Exposure(exposure.tally, exposure.timing.model_copy(update={"sync_offset_ps": offset_ps}))
