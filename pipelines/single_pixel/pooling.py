"""Averages the latest sweeps for as far back as the scene has stood still."""

from collections import deque
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scotopic.config.frames import RawBlock
from scotopic.config.single_pixel.pipeline import MAX_WINDOW_CYCLES
from scotopic.pipelines.single_pixel.preparation.prior import Floats
from scotopic.pipelines.single_pixel.preparation.sensing import Sensing
from scotopic.pipelines.single_pixel.preparation.sweep import centred_readings

# What a block's meta tells of its own sweep. The rest is the settings with which it was taken.
_STATISTICS = ("noise_v", "dark_v")
# Noise passes for a change about once in exp() of this many tests.
_FALSE_ALARM_NATS = 15
# A lamp that drifts by this share still shows the same scene.
_GAIN_DRIFT = 0.03
# Drift and hum gather in a few pixels, so one pixel counts only if it moves by this share of the brightest.
_VISIBLE_SHARE = 0.25
_SPLITS = np.unique(np.geomspace(1, MAX_WINDOW_CYCLES, 14).round().astype(int)).tolist()


@dataclass
class _Entry:
    block: RawBlock
    features: Floats | None = None
    """Worked out once, when first needed."""


class SweepPool:
    """The latest sweeps that were taken with the same settings. Nothing here depends on earlier results."""

    def __init__(self) -> None:
        self._entries: deque[_Entry] = deque(maxlen=MAX_WINDOW_CYCLES)

    def __len__(self) -> int:
        return len(self._entries)

    def add(self, block: RawBlock) -> None:
        if self._entries and _conditions(block) != _conditions(self._entries[-1].block):
            self._entries.clear()
        self._entries.append(_Entry(block))

    def latest(self, cycles: int) -> list[RawBlock]:
        """Those of the last so many cycles, the newest first."""
        return [entry.block for entry in self._within(cycles)]

    def still(self, sensing: Sensing) -> list[RawBlock]:
        """Those since the scene last changed, the newest first."""
        entries = self._within(MAX_WINDOW_CYCLES)
        if len(entries) == 1:
            return [entries[0].block]
        rows = []
        for entry in entries:
            if entry.features is None:
                entry.features = _features(sensing, entry.block.dense()[-1])
            rows.append(entry.features)
        measured_noise = (entries[0].block.meta.get("noise_v") or np.inf) / sensing.gain
        return [entry.block for entry in entries[: _still_count(rows, sensing, measured_noise)]]

    def _within(self, cycles: int) -> list[_Entry]:
        newest = self._entries[-1].block.cycle
        return [entry for entry in reversed(self._entries) if newest - entry.block.cycle < cycles][:cycles]


def _conditions(block: RawBlock) -> dict[str, Any]:
    return {"unit": block.unit} | {key: value for key, value in block.meta.items() if key not in _STATISTICS}


def _features(sensing: Sensing, readings: NDArray[Any]) -> Floats:
    """Components from coarse to fine, which show a broad change, then pixels, which show a small one."""
    centred = centred_readings(readings.astype(np.float64)).astype(np.float32)
    components = sensing.components(centred)[np.argsort(-sensing.variances, kind="stable")]
    pixels = sensing.inverse(sensing.analyse(centred)[0] * np.sqrt(sensing.precisions))
    return np.concatenate([components, pixels.ravel() / sensing.sampled_share**0.5])


def _still_count(features: list[Floats], sensing: Sensing, measured_noise: float) -> int:
    """Cuts the sweeps, the newest first, where they differ most, until those that are left agree."""
    count, components = len(features), len(sensing.variances)
    coarse = np.array([row[:components] for row in features])
    steps = np.square(np.diff(coarse[:, components // 2 :], axis=0)).mean(axis=1) / 2
    sums = coarse.cumsum(axis=0, dtype=np.float64)
    bands = np.unique(np.minimum(4 ** np.arange(1, components.bit_length() // 2 + 2), components))
    firsts = np.append(0, bands[:-1])
    # Pooling does harm once a change has as much power as the noise, which is a ratio of two.
    band_limits = 2 + 2 * np.sqrt(_FALSE_ALARM_NATS / bands) + 2 * _FALSE_ALARM_NATS / bands
    while count > 1:
        # Fast motion looks like noise from one sweep to the next, so a short run must answer to the noise
        # within exposures. A long one may have more, since hum and flicker do not show there.
        most_noise = (0.6 * count * measured_noise) ** 2
        noise = min(float(np.sort(steps[: count - 1])[int(0.4 * (count - 2))]), most_noise) + 1e-30
        near = [each for each in _SPLITS if each < count]
        splits = np.array(sorted({*near, *(count - each for each in near)}))[:, None]
        variances = noise * count / (splits * (count - splits))
        _, change, mean = _split(sums[:count], splits)
        drifts = (change @ mean / (mean @ mean + 1e-30)).clip(-_GAIN_DRIFT, _GAIN_DRIFT)[:, None]
        broad = np.add.reduceat(np.square(change - drifts * mean), firsts, axis=1).cumsum(axis=1)
        excess = (broad / (bands * band_limits * variances)).max(axis=1)
        if excess.max() <= 1:  # Pixels are many, so they are looked at last.
            pixels = np.cumsum([row[components:] for row in features[:count]], axis=0, dtype=np.float64)
            newer, change, mean = _split(pixels, splits)
            small = np.square(change - drifts * mean).max(axis=1)
            small *= small > (_VISIBLE_SHARE * np.abs(newer).max(axis=1)) ** 2
            excess = small / (2 * (_FALSE_ALARM_NATS + np.log(sensing.mean_mask.size)) * variances[:, 0])
        if excess.max() <= 1:
            break
        count = int(splits[excess.argmax(), 0])
    return count


def _split(sums: NDArray[np.float64], splits: NDArray[np.intp]) -> tuple[NDArray[np.float64], ...]:
    """From running sums: each split's newer mean and its lead over the older one, and the mean of all."""
    count = len(sums)
    newer = sums[splits[:, 0] - 1] / splits
    return newer, newer - (sums[-1] - newer * splits) / (count - splits), sums[-1] / count
