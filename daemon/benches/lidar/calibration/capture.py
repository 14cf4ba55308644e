"""Long exposures of the photon source, and what is already known of it."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, Final

from scotopic.config.errors import InputError, RigError
from scotopic.config.frames import RawBlock
from scotopic.config.lidar import calibration as names
from scotopic.config.lidar.kinds import MirrorSettings
from scotopic.config.lidar.scan import plan_pass
from scotopic.config.lidar.sequence import parts_of
from scotopic.config.lidar.timing import CAMERA, MIRRORS, STREAM, FrameTiming, ScanLines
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
_COARSE_SIDE = 32


def accepts(rig: Rig, changes: Mapping[str, Any]) -> bool:
    try:
        check_rig(parse_rig(with_changes(rig.to_document(), changes)))
    except RigError:
        return False
    return True


def is_scanned(rig: Rig) -> bool:
    return MIRRORS in rig.devices


def is_array(rig: Rig) -> bool:
    return not is_scanned(rig)


def mirrors_of(rig: Rig) -> MirrorSettings:
    return rig.device(MIRRORS, MirrorSettings)


def scan_coarsely(bench: Bench, **region: float) -> None:
    """One detector needs no fine picture to be timed. The beam sweeps no faster than the rig has it."""
    if is_scanned(bench.rig):
        mirrors = mirrors_of(bench.rig)
        dwell_us = max(1e6 * _CYCLE_S / _COARSE_SIDE**2, mirrors.dwell_us * mirrors.columns / _COARSE_SIDE)
        scan = {"rows": _COARSE_SIDE, "columns": _COARSE_SIDE, "dwell_us": min(dwell_us, 1e5), **region}
        bench.set({"sequence.revisit": ""} | {f"devices.{MIRRORS}.{key}": scan[key] for key in scan})


def new_tally(rig: Rig) -> Tally:
    parts = parts_of(rig)
    return Tally(parts.shape, parts.source.capabilities.code_count)


def add_block(tally: Tally, block: RawBlock) -> None:
    if "lines" in block.meta:
        tally.add_lines(block, ScanLines.from_meta(block.meta), block.meta["frame_time_us"])
    else:
        tally.add_block(block, block.meta["mode"])


def time_photons(rig: Rig) -> dict[str, Any]:
    """The change that makes an array do so. A tagger always does."""
    return {} if is_scanned(rig) else {f"devices.{CAMERA}.mode": "tcspc"}


def known_camera(bench: Bench) -> Camera:
    camera = Camera(new_tally(bench.rig))
    for name, calibration in bench.stored().items():
        if name in names.NAMES:
            camera.attach(name, calibration)
    return camera


def timed_camera(bench: Bench) -> Camera:
    camera = known_camera(bench)
    if is_array(bench.rig) and names.SKEW_PS not in camera.calibrations:
        raise InputError("the pixels' skew is not known yet; run the calibration `timing` first")
    return camera


def settled_blocks(
    bench: Bench, duration_s: float, share: tuple[float, float] = (0, 1)
) -> Iterator[RawBlock]:
    parts = parts_of(bench.rig)
    cycles = math.ceil(duration_s / (plan_pass(parts.mirrors).duration_s if parts.mirrors else _CYCLE_S))
    # Long cycles spare the pipelines, whose results nobody needs now.
    frames_per_cycle = math.ceil(duration_s / cycles * 1e6 / parts.frame_time_us)
    bench.set({"sequence.revisit": ""} if parts.mirrors else {"sequence.frames_per_cycle": frames_per_cycle})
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
        add_block(tally, block)
    return Exposure(tally, FrameTiming.from_meta(block.meta))


def expose_at(
    bench: Bench, rig: Rig, delay_ps: int, duration_s: float, share: tuple[float, float]
) -> Exposure:
    """Time photons with the delay moved from where `rig` has it."""
    parts = parts_of(rig)
    offset_ps = parts.sequence.sync_offset_ps
    changes = time_photons(rig) | {"sequence.sync_offset_ps": offset_ps}
    if parts.delayer:
        changes["devices.delayer.delay_ps"] = delay_ps
    # The daemon refuses a delay that takes the gate out of the TDC's reach. Raw frames have no gate, so the
    # offset moves the other way to satisfy it, and the true one goes back into the timing.
    if not accepts(rig, changes):
        changes["sequence.sync_offset_ps"] += parts.delay_ps - delay_ps
    bench.set(changes)
    exposure = expose(bench, duration_s, share)
    return Exposure(exposure.tally, exposure.timing.model_copy(update={"sync_offset_ps": offset_ps}))
