"""`scotopic reconstruct` on a recording."""

import logging
from collections import deque
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from scotopic.client.recording import Recording
from scotopic.config.errors import InputError
from scotopic.config.frames import Output
from scotopic.config.plugins import plugin_names
from scotopic.config.rig import Rig
from scotopic.daemon.recording import recorded_rig, recording_warnings
from scotopic.daemon.reprocess.offline_pipeline import CycleResult, OfflinePipeline, finished_cycles

_log = logging.getLogger(__name__)


def reconstruct_recording(
    path: str | Path, pipeline: str, settings: Mapping[str, Any]
) -> Mapping[str, Output]:
    """The last final result of a recording. Damage and the pipeline's notices are logged as warnings.

    `pipeline` is a kind, for the first recorded pipeline of that kind, or else a recorded pipeline's name.
    `settings` replace the recorded ones throughout.
    """
    with Recording(path) as recording:
        with recorded_rig(recording) as recorded:
            name, table = _choose(recording, recorded.at(recording.start), pipeline)
        changes = {f"pipelines.{name}.{key}": value for key, value in {**table, **settings}.items()}
        with recorded_rig(recording, changes) as rig:
            offline = OfflinePipeline(recording, rig, name)
            if last := last_result(offline, finished_cycles(recording)):
                for warning in (*recording_warnings(recording), *offline.warnings()):
                    _log.warning("warning: %s", warning)
                return last.result.outputs
        reasons = "".join(f"; {text}" for text in (*recording.damage[:1], *offline.warnings()[:1]))
        raise InputError(f"{path}: none of its cycles gives a result{reasons}")


def last_result(offline: OfflinePipeline, cycles: range) -> CycleResult | None:
    """The last cycles may have given nothing, so this looks further and further back."""
    for tried in (cycles[-(2**power) :] for power in range(len(cycles).bit_length() + 1)):
        if last := deque((each for each in offline.results(tried) if not each.is_leftover), maxlen=1):
            return last[0]
    return None


def _choose(recording: Recording, rig: Rig, pipeline: str) -> tuple[str, dict[str, Any]]:
    """The name of the table, and what it needs if it is new."""
    for name, table in rig.pipelines.items():
        if table.pipeline == pipeline:
            return name, {}
    if pipeline in rig.pipelines:
        return pipeline, {}
    if pipeline != rig.bench and pipeline in plugin_names("sequences"):
        raise InputError(
            f"{recording.path}: is from the {rig.bench} bench; use `scotopic reconstruct {rig.bench}`"
        )
    return "reconstructed", {"pipeline": pipeline}
