"""Reads the measured readings and the known targets that `scotopic train` learns from."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from scotopic.client.recording import Recording
from scotopic.client.recording_format import first_part_path
from scotopic.client.stream import ASSET_PREFIX, message_output
from scotopic.config.errors import InputError
from scotopic.config.single_pixel import patterns as pattern_sets
from scotopic.config.single_pixel.patterns import PatternSet
from scotopic.pipelines.files import READABLE_SUFFIXES, read_array
from scotopic.pipelines.single_pixel.inputs import FileOptions, read_measurement
from scotopic.pipelines.single_pixel.inputs.patterns import PICTURE_SUFFIXES, numbered_files
from scotopic.pipelines.single_pixel.preparation.prior import Floats
from scotopic.pipelines.single_pixel.training.measured import KnownTarget
from scotopic.pipelines.single_pixel.training.scenes import read_picture

_READINGS_TOPIC = "raw/daq/readings"


def read_known_targets(
    readings: Path, targets: Path, options: FileOptions
) -> tuple[PatternSet, list[KnownTarget]]:
    """A folder of readings has a file for each target. One file has as many sweeps of each, in turn."""
    pictures = _read_pictures(targets)
    paths = [readings]
    if readings.is_dir():
        paths = [path for path in numbered_files(readings, (*READABLE_SUFFIXES, ".mcap")) if _is_first(path)]
        if len(paths) != len(pictures):
            raise InputError(f"{readings}: has {len(paths)} files for {len(pictures)} targets; give one each")
    sets, sweeps = zip(*(_read_sweeps(path, options) for path in paths), strict=True)
    if odd := [path for path, each in zip(paths, sets, strict=True) if each.masks_id != sets[0].masks_id]:
        raise InputError(f"{odd[0]}: has other patterns than {paths[0].name}; train on one set at a time")
    if not readings.is_dir():
        if len(sweeps[0]) % len(pictures):
            raise InputError(
                f"{readings}: has {len(sweeps[0])} sweeps for {len(pictures)} targets; "
                "give the same number of each, or a folder with a file for each target"
            )
        sweeps = tuple(np.split(sweeps[0], len(pictures)))
    return sets[0], [KnownTarget(one, list(each)) for one, each in zip(pictures, sweeps, strict=True)]


def _is_first(path: Path) -> bool:
    return path.suffix != ".mcap" or first_part_path(path) == path


def _read_pictures(source: Path) -> list[Floats]:
    if not source.is_dir():
        stack = read_array(source, fits=lambda shape, _: len(shape) == 3, wanted="a stack (N, H, W)")
        return list(stack.astype(np.float32))
    if not (paths := numbered_files(source, PICTURE_SUFFIXES)):
        raise InputError(f"{source}: has no pictures; save one for each target, as .png or .tiff")
    return [read_picture(path) for path in paths]


def _read_sweeps(path: Path, options: FileOptions) -> tuple[PatternSet, NDArray[np.float64]]:
    if path.suffix.lower() != ".mcap":
        if options.patterns is None:
            raise InputError("the readings need their patterns; give --patterns FILE, or a name")
        measurement = read_measurement(path, options)
        return measurement.patterns, measurement.channels
    if given := options.model_dump(exclude_defaults=True):
        raise InputError(f"--{next(iter(given))} does not apply to a recording; leave it out")
    with Recording(path) as recording:
        assets = recording.messages(ASSET_PREFIX + pattern_sets.ASSET_PREFIX)
        sets = {each.id: each for each in (PatternSet.from_asset(message_output(one)) for one in assets)}
        if len(sets) != 1 or _READINGS_TOPIC not in recording.topics:
            raise InputError(f"{path}: give a recording of the single-pixel bench with one set of patterns")
        if recording.damage:
            raise InputError(f"{path}: its sweeps cannot be matched to the targets: {recording.damage[0]}")
        return sets.popitem()[1], np.asarray(recording.array(_READINGS_TOPIC), np.float64)
