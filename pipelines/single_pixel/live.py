"""The single-pixel pipeline: an image after each sweep, from all those since the scene changed."""

from pathlib import Path
from typing import Any

import numpy as np

from scotopic.config.errors import InputError
from scotopic.config.frames import CALIBRATION_PREFIX, Output, RawBlock, Result
from scotopic.config.rig import Rig
from scotopic.config.single_pixel.calibration import DARK_V
from scotopic.config.single_pixel.kinds import COUNT_UNIT
from scotopic.config.single_pixel.patterns import ASSET_PREFIX, PatternSet
from scotopic.config.single_pixel.pipeline import MAX_WINDOW_CYCLES, SinglePixelPipelineSettings
from scotopic.config.single_pixel.sequence import SinglePixelSequenceSettings
from scotopic.pipelines.method import load_method
from scotopic.pipelines.pipeline import Pipeline
from scotopic.pipelines.single_pixel.methods.reconstructor import Reconstructor, weights_path
from scotopic.pipelines.single_pixel.methods.weights import read_weights, shipped_weights_path
from scotopic.pipelines.single_pixel.pooling import SweepPool
from scotopic.pipelines.single_pixel.preparation.sweep import checked_readings

_CHECKS = "check that light reaches the detector, that its signal rises with light, and the marker's timing"


class SinglePixelPipeline(Pipeline[SinglePixelPipelineSettings]):
    def __init__(self, settings: SinglePixelPipelineSettings, rig: Rig) -> None:
        super().__init__(settings, rig)
        self._sequence = rig.sequence
        self._method = load_method("single-pixel", settings.method)
        # Kept from session to session, because a factorisation is costly and depends on nothing else.
        self._reconstructor: Reconstructor | None = None
        self.reset()

    def warm_up(self) -> None:
        weights, device = self.settings.weights, self.settings.device
        if weights or device not in ("auto", "cpu"):
            # Weights that do not fit and a missing GPU must show now, and not at a live change of method.
            from scotopic.pipelines.single_pixel.methods.networks import load_network

            load_network(read_weights(weights or shipped_weights_path("unrolled")), device)
        if isinstance(self._sequence, SinglePixelSequenceSettings):
            reconstructor = self._prepare(self._sequence.pattern_set())
            if self._method.is_built_in:
                reconstructor(np.arange(reconstructor.patterns.count))

    def files(self) -> list[Path]:
        if not (self._method.is_built_in and self._method.takes("network")):
            return list(self._method.files)
        path = weights_path(self._method.name, self.settings.weights)
        return [] if path == self.settings.weights else [path]

    def history_cycles(self) -> int | None:
        return None if self._method.takes("memory") else (self._window_cycles() or MAX_WINDOW_CYCLES) - 1

    def reset(self) -> None:
        self._pattern_sets: dict[str, PatternSet] = {}
        self._dark_v: float | None = None
        self._memory: dict[str, Any] = {}
        self._pool = SweepPool()
        self._outputs: dict[str, Output] | None = None

    def attach(self, name: str, asset: Output) -> None:
        if name == CALIBRATION_PREFIX + DARK_V:
            self._dark_v = float(asset.data.item())
        elif name.startswith(ASSET_PREFIX):
            patterns = PatternSet.from_asset(asset)
            self._pattern_sets[patterns.id] = patterns

    def configure(self, settings: SinglePixelPipelineSettings) -> bool:
        if settings.method != self.settings.method:
            self._method = load_method("single-pixel", settings.method)
        self.settings = settings
        if self._pool:
            self._take(self._pool.latest(1)[0])
        return bool(self._pool)

    def accumulate(self, block: RawBlock) -> bool:
        if (block.device, block.stream) != ("daq", "readings") or not block.frame_count:
            return False
        self._take(block)
        self._pool.add(block)
        return True

    def reconstruct(self) -> Result:
        reconstructor, window = self._reconstructor, self._window_cycles()
        assert reconstructor is not None
        if window is None and reconstructor.sensing:
            blocks = self._pool.still(reconstructor.sensing)
        else:
            blocks = self._pool.latest(window or 1)
        newest, outputs = blocks[0], self._outputs or self._run(reconstructor, blocks)
        notices = [reconstructor.notice(self._dark_v)]
        if problem := next(iter(outputs.values())).meta.get("unexplained"):
            notices.append(f"the picture is not to be trusted, because of the readings: {problem}; {_CHECKS}")
        meta = {key: newest.meta[key] for key in ("patterns_id", "noise_v") if key in newest.meta}
        return Result(
            outputs,
            blocks[-1].first_frame + blocks[-1].frame_count - 1,
            newest.first_frame + newest.frame_count,
            notice="; ".join(filter(None, notices)),
            meta=meta | {"sweeps": len(blocks), "reach_cycles": window or MAX_WINDOW_CYCLES},
        )

    def _window_cycles(self) -> int | None:
        """None follows the scene."""
        if self._method.takes("memory"):
            return 1
        return self.settings.window_cycles or (None if self._method.is_built_in else 1)

    def _take(self, block: RawBlock) -> None:
        patterns = self._pattern_sets.get(block.meta["patterns_id"])
        if patterns is None:
            raise InputError(f"the pattern set {block.meta['patterns_id']} did not come with its readings")
        checked_readings(block.dense()[-1], patterns.count)
        reconstructor = self._prepare(patterns)
        # A method that remembers runs here, where no sweep is ever skipped.
        self._outputs = self._run(reconstructor, [block]) if self._method.takes("memory") else None

    def _run(self, reconstructor: Reconstructor, blocks: list[RawBlock]) -> dict[str, Output]:
        readings = np.array([block.dense()[-1] for block in blocks], np.float64).mean(axis=0)
        unit = blocks[0].unit
        variances = readings / len(blocks) if unit == COUNT_UNIT else None
        return reconstructor(readings, dark=self._dark_v, variances=variances, unit=unit, memory=self._memory)

    def _prepare(self, patterns: PatternSet) -> Reconstructor:
        known, sensing = self._reconstructor, None
        if known and known.patterns.masks_id == patterns.masks_id:
            if known.settings == self.settings:
                return known
            sensing = known.sensing
        self._reconstructor = Reconstructor(patterns, self.settings, method=self._method, sensing=sensing)
        self._memory = {}
        return self._reconstructor
