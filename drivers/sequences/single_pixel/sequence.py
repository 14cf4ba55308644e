"""The single-pixel bench's acquisition: one sweep of the pattern set per cycle."""

from collections import Counter
from collections.abc import Generator, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from scotopic.config.errors import DeviceError
from scotopic.config.frames import Meta, RawBlock
from scotopic.config.rig import Rig
from scotopic.config.single_pixel.patterns import PatternSet
from scotopic.config.single_pixel.sequence import SinglePixelSequenceSettings
from scotopic.drivers.kinds.digitiser import Digitiser, SamplesLostError
from scotopic.drivers.kinds.projector import Projector
from scotopic.drivers.sequences.sequence import Sequence, Session
from scotopic.drivers.sequences.single_pixel.hold import LEVEL_EVERY_S, held_sweep, meter
from scotopic.drivers.sequences.single_pixel.marker import Readings, RejectedSweepError
from scotopic.drivers.sequences.single_pixel.passes import Passes
from scotopic.drivers.sequences.single_pixel.sweep import Sweep, Upload

_Plan = tuple[SinglePixelSequenceSettings, PatternSet]


class SinglePixelSequence(Sequence):
    """Yields `daq/samples` for every sweep, and `daq/readings` for those that can be trusted.

    While a pattern is held, it yields `daq/level` instead.
    """

    def __init__(self, rig: Rig, devices: Mapping[str, Any]) -> None:
        super().__init__(rig, devices)
        self._upload = Upload()

    def acquire(self, session: Session) -> Generator[RawBlock, None, None]:
        passes = Passes(self.device("dmd", Projector), self.device("daq", Digitiser), session)
        # Nothing promises that the memory has come through the projector's rest.
        self._upload.is_proven = False
        frames: Counter[bool] = Counter()
        cycle = rejected_in_a_row = 0
        for settings, patterns in _plans(passes):
            sweep, readings, rejection = self._measure(passes, settings, patterns)
            frame, reason = frames[settings.is_holding], rejection.problem if rejection else ""
            frames[settings.is_holding] += 1 + sweep.unread_count
            meta = {**sweep.timing.description(), **passes.dmd.readback(), **passes.daq.readback()}
            unit = passes.daq.capabilities.unit
            block = RawBlock("daq", "", np.empty(0, np.float32), frame, passes.time_s, unit, cycle, meta=meta)
            if settings.is_holding:
                block = _level_block(block, readings, sweep, settings, passes.daq)
            else:
                meta["patterns_id"] = patterns.id
                yield _samples_block(block, sweep, reason)
                block = _readings_block(block, readings, patterns)
            if rejection is None:
                yield replace(block, ends_cycle=True)
                cycle, rejected_in_a_row = cycle + 1, 0
                continue
            yield replace(block, first_frame=frames[settings.is_holding], loss_reason=reason)
            rejected_in_a_row += 1
            if rejected_in_a_row >= settings.max_rejected_sweeps:
                problem = f"{rejected_in_a_row} sweeps in a row were rejected; in the last, {reason}"
                raise DeviceError(problem, rejection.advice, rejection.device)
            session.warn(rejection.device, f"sweep {frame} is rejected and repeated: {rejection}")

    def _measure(
        self, passes: Passes, settings: SinglePixelSequenceSettings, patterns: PatternSet
    ) -> tuple[Sweep, Readings | None, DeviceError | None]:
        sweep_s = patterns.exposure_count * passes.dmd.settings.period_s
        repeats = max(round(LEVEL_EVERY_S / sweep_s), 1) if settings.is_holding else 1
        sweep = Sweep(passes, self._upload, settings, patterns)
        try:
            return sweep, Readings.joined([sweep.measure() for _ in range(repeats)]), None
        except (RejectedSweepError, SamplesLostError) as error:
            return sweep, None, error


def _samples_block(block: RawBlock, sweep: Sweep, reason: str) -> RawBlock:
    layout = {"channels": ["photodiode", "marker"], "batch_starts": sweep.batch_starts()}
    meta = {**block.meta, **layout, "axes": ["channel", "sample"], "rejected": reason}
    return replace(block, stream="samples", data=sweep.samples()[None], meta=meta)


def _readings_block(block: RawBlock, readings: Readings | None, patterns: PatternSet) -> RawBlock:
    meta = {**block.meta, "axes": ["pattern", "complement"] if patterns.complements else ["pattern"]}
    levels = np.empty(0)
    if readings:
        levels = readings.levels
        meta |= {"noise_v": float(np.sqrt(readings.variances.mean())), "dark_v": readings.dark}
    shape = (-1, patterns.count, 2) if patterns.complements else (-1, patterns.count)
    return replace(block, stream="readings", data=levels.astype(np.float32).reshape(shape), meta=meta)


def _level_block(
    block: RawBlock,
    readings: Readings | None,
    sweep: Sweep,
    settings: SinglePixelSequenceSettings,
    daq: Digitiser[Any],
) -> RawBlock:
    meta: Meta = {**block.meta, "hold": settings.hold, "hold_index": settings.hold_index}
    block = replace(block, stream="level", unit=daq.capabilities.level_unit, meta=meta)
    if not readings:
        return block
    level, figures = meter(readings, sweep.timing, daq.highest_level)
    return replace(block, data=np.array([level], np.float32), meta={**meta, **figures})


def _plans(passes: Passes) -> Iterator[_Plan]:
    """Before each sweep, take the operator's changes and attach the pattern set if it is a new one."""
    session, attached_id = passes.session, ""
    settings: SinglePixelSequenceSettings | None = None
    plan: _Plan | None = None
    while True:
        if is_changed := session.apply_changes():
            # What a loop has sampled meanwhile belongs to neither the old settings nor the new.
            passes.end_loop()
        wanted = session.rig.sequence
        assert isinstance(wanted, SinglePixelSequenceSettings)
        if plan is None or (is_changed and (wanted != settings or wanted.is_holding)):
            session.expect("dmd", "making patterns", 30)
            settings, dmd = wanted, passes.dmd.settings
            plan = held_sweep(wanted, dmd) if wanted.is_holding else (wanted, wanted.pattern_set())
            patterns, room = plan[1], plan[0].projector(dmd).room_beside_blanks
            if not wanted.is_holding and patterns.id != attached_id:
                attached_id = patterns.id
                session.attach(patterns.asset_name, patterns.to_asset())
            if room < patterns.exposure_count <= dmd.capabilities.pattern_memory:
                session.warn(
                    "dmd",
                    f"{patterns.exposure_count} exposures leave no room to check their upload, so each sweep "
                    f"uploads them in two parts; use {room} or fewer, or set sequence.check_uploads = false",
                )
        yield plan
