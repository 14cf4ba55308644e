"""One sweep of a pattern set: upload, show and sample it, batch by batch."""

from dataclasses import dataclass, replace
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from scotopic.config.errors import DeviceError
from scotopic.config.single_pixel.patterns import PatternSet
from scotopic.config.single_pixel.sequence import SinglePixelSequenceSettings
from scotopic.drivers.kinds.digitiser import SamplesLostError
from scotopic.drivers.sequences.single_pixel.marker import (
    Readings,
    RejectedSweepError,
    Timing,
    find_pulses,
    split_readings,
)
from scotopic.drivers.sequences.single_pixel.passes import STEP_S, Passes
from scotopic.drivers.sequences.single_pixel.upload_check import BadUploadError, check_blanks


@dataclass
class Upload:
    """What is known of the projector's memory. It outlasts sweeps and sessions."""

    content: object = None
    is_proven: bool = False


class Sweep:
    """Collects what it measures, so that a rejected sweep's samples can still be looked at."""

    def __init__(
        self, passes: Passes, upload: Upload, settings: SinglePixelSequenceSettings, patterns: PatternSet
    ) -> None:
        self._passes, self._dmd, self._daq = passes, passes.dmd, passes.daq
        self._upload, self._settings, self._patterns = upload, settings, patterns
        projector, exposures = settings.projector(self._dmd.settings), patterns.exposure_count
        room = projector.room_beside_blanks
        self.timing = Timing.of(settings, self._dmd, self._daq, min(room, exposures))
        """Of the first batch."""
        self._batches = {
            start: replace(
                self.timing,
                patterns=(count := min(room, exposures - start)),
                blanks=projector.blanks_after(count),
            )
            for start in range(0, exposures, room)
        }
        self._samples: dict[int, NDArray[np.float64]] = {}
        self.unread_count = 0
        """Later sweeps of a loop that were given up when this one was rejected."""

    def measure(self) -> Readings:
        """May raise `RejectedSweepError` or `SamplesLostError`."""
        try:
            return Readings.joined(self._measure_batches())
        except DeviceError as error:
            error.device = self._passes.busy_device
            raise

    def samples(self) -> NDArray[np.float32]:
        """(2, N), batch after batch. NaN fills up a sweep that was cut short, to keep N the same."""
        taken = sum(batch.shape[1] for batch in self._samples.values())
        whole = sum(timing.window(timing.patterns) for timing in self._batches.values())
        filling = np.full((2, max(whole - taken, 0)), np.nan)
        return np.concatenate([*self._samples.values(), filling], axis=1, dtype=np.float32)

    def batch_starts(self) -> list[int]:
        return [0, *accumulate(batch.shape[1] for batch in self._samples.values())][:-1]

    def _measure_batches(self) -> list[Readings]:
        batches = []
        try:
            for start, timing in self._batches.items():
                try:
                    batches.append(self._measure_batch(start, timing))
                except BadUploadError as error:
                    self._passes.session.warn("dmd", f"{error.problem}, so the patterns are uploaded again")
                    batches.append(self._measure_batch(start, timing))
        except (RejectedSweepError, SamplesLostError) as error:
            self.unread_count = self._passes.unread_count()
            # The rest of this pass must not run into the next, nor a failed board be blamed on the wiring.
            self._passes.stop_patterns()
            self._dmd.check()
            self._passes.busy_device = "dmd" if isinstance(error, BadUploadError) else "daq"
            raise
        return batches

    def _measure_batch(self, start: int, timing: Timing) -> Readings:
        self._load(start, timing)
        # A loop goes round the whole memory.
        if self._upload.is_proven and not self._settings.loop:
            timing = replace(timing, blanks=0)
        samples, able = self._passes.record(timing, loop=self._settings.loop), self._daq.capabilities
        self._samples[start] = _without_blanks(samples, timing)
        readings = split_readings(samples, timing, self._dmd.marker_advice)
        if timing.blanks and not self._upload.is_proven:
            try:
                self._upload.is_proven = check_blanks(readings, timing.blanks, able)
            except BadUploadError:
                self._upload.content = None
                raise
        # Only now, because wrong patterns may be what saturates it. A held pattern's meter shows it instead.
        if readings.peak >= self._daq.highest_level and not self._settings.is_holding:
            raise RejectedSweepError(
                f"the {able.detector} is saturated at {readings.peak:.3g} {able.level_unit}",
                self._daq.saturation_advice,
            )
        return replace(
            readings,
            levels=readings.levels[: timing.patterns],
            variances=readings.variances[: timing.patterns],
        )

    def _load(self, start: int, timing: Timing) -> None:
        passes = self._passes
        passes.expect("dmd", "waking")
        self._dmd.wake()
        content = self._patterns.id, start, timing.patterns, timing.blanks, self._dmd.settings
        if self._upload.content == content:
            return
        self._upload.content, self._upload.is_proven = None, False
        passes.end_loop()
        passes.expect("daq", "pausing")
        self._daq.make_safe()
        passes.expect("dmd", "packing patterns")
        reported = -1.0

        def report(share: float) -> None:
            nonlocal reported
            if share - reported >= 0.01:
                reported = share
                progress = (start + share * timing.patterns) / self._patterns.exposure_count
                passes.session.expect("dmd", "uploading patterns", 2 * STEP_S, progress)

        masks = self._patterns.exposures(start, start + timing.patterns)
        self._dmd.load(np.pad(masks, [(0, timing.blanks), (0, 0), (0, 0)]), report)
        self._upload.content = content


def _without_blanks(samples: NDArray[np.float64], timing: Timing) -> NDArray[np.float64]:
    """Cut the blank exposures out, so that published samples have one pulse for each pattern."""
    if not timing.blanks:
        return samples
    rises, window = find_pulses(samples[1])[0], timing.window(timing.patterns)
    cut = rises[timing.patterns] if len(rises) == timing.pulses else window
    return np.delete(samples, np.s_[cut : samples.shape[1] - max(window - cut, 0)], axis=1)
