"""Plans the tasks for many inputs, and gathers each recording's results into its output."""

import math
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from functools import partial
from heapq import merge
from itertools import chain, groupby, pairwise
from pathlib import Path
from typing import Any

from scotopic.client.recording import Recording
from scotopic.client.stream import SESSION_CHANGE, SESSION_START
from scotopic.client.wire import Message, encode
from scotopic.config.durable import sync_folder
from scotopic.config.errors import InputError, ScotopicError
from scotopic.config.overrides import with_changes
from scotopic.daemon.exports.from_recording import Selection, export_recording
from scotopic.daemon.recording import recorded_rig
from scotopic.daemon.reprocess.offline_pipeline import OfflinePipeline, finished_cycles
from scotopic.daemon.reprocess.runners import Outcome, Progress, Runner, attempt
from scotopic.daemon.reprocess.tasks import Segment, new_writer

_TASKS_PER_WORKER = 2


@dataclass
class _Job:
    source: Path
    destination: Path
    folder: Path
    segments: list[Segment]
    outcomes: list[Outcome] = field(default_factory=list)
    written: list[Path] = field(default_factory=list)


def reprocess_recordings(
    destinations: Mapping[Path, Path],
    pipelines: Sequence[str],
    changes: Mapping[str, Any],
    runner: Runner,
    progress: Progress,
) -> Iterator[tuple[Path, Outcome, list[Path]]]:
    """Each recording, its outcome and its files, as they finish. One that fails does not stop the others."""
    pieces = 1 if runner.workers == 1 else math.ceil(_TASKS_PER_WORKER * runner.workers / len(destinations))
    with ExitStack() as cleanup:
        planned: list[tuple[_Job, Segment]] = []
        for source, destination in destinations.items():
            # Beside the output, because workers on other machines must reach it.
            scratch = tempfile.TemporaryDirectory(".partial", ".", destination.absolute().parent, True)
            folder = Path(cleanup.enter_context(scratch))
            try:
                job = _Job(source, destination, folder, _plan(source, pipelines, changes, pieces, folder))
            except ScotopicError as error:
                yield source, str(error), []
            else:
                planned += [(job, segment) for segment in job.segments]
        for place, outcome in runner.run([segment for _, segment in planned], progress):
            job = planned[place][0]
            job.outcomes.append(outcome)
            if len(job.outcomes) == len(job.segments):
                failure = next((outcome for outcome in job.outcomes if isinstance(outcome, str)), None)
                yield job.source, failure or attempt(partial(_finish, job, changes)), job.written
                shutil.rmtree(job.folder, ignore_errors=True)


def _plan(
    source: Path, names: Sequence[str], changes: Mapping[str, Any], pieces: int, folder: Path
) -> list[Segment]:
    segments: list[Segment] = []
    with Recording(source) as recording, recorded_rig(recording, changes) as rig:
        known, cycles = rig.at(recording.start).pipelines, finished_cycles(recording)
        if not known or not set(names) <= set(known):
            raise InputError(
                f"{source}: its pipelines are {', '.join(known) or 'none'}; choose among them, "
                "or add one with --set pipelines.NAME.pipeline=KIND"
            )
        for name in dict.fromkeys(names or known):
            history = OfflinePipeline(recording, rig, name).history_cycles if pieces > 1 else None
            count = 1 if history is None else max(1, min(pieces, len(cycles) // (history + 1)))
            edges = [cycles.start + len(cycles) * piece // count for piece in range(count + 1)]
            for start, stop in pairwise(edges):
                destination = folder / f"segment-{len(segments)}" / "results.mcap"
                segments.append(Segment(source.absolute(), changes, name, range(start, stop), destination))
    return segments


def _finish(job: _Job, changes: Mapping[str, Any], _: Progress) -> list[str]:
    warnings = sorted(set(chain.from_iterable(job.outcomes)))
    is_recording = job.destination.suffix.lower() == ".mcap"
    gathered = job.folder / (job.destination.name if is_recording else f"{job.source.stem}.mcap")
    _gather(job, changes, warnings, gathered)
    with Recording(gathered) as recording:
        if not any(topic.startswith("result/") for topic in recording.topics):
            raise InputError("; ".join([f"{job.source}: none of its cycles gives a result", *warnings[:1]]))
        if not is_recording:
            job.written += export_recording(recording, job.destination, Selection())
            return warnings
    for path in reversed(recording.paths):
        target = job.destination.with_name(path.name)
        if target.exists():
            raise InputError(
                f"{target}: already exists, and a recording never overwrites; choose another name"
            )
        job.written.insert(0, path.rename(target))
    sync_folder(job.destination.parent)
    return warnings


def _gather(job: _Job, changes: Mapping[str, Any], warnings: list[str], path: Path) -> None:
    """Results in the order of their cycles, numbered as if they had been made in one go."""
    source = Recording(job.source)
    streams = (
        chain.from_iterable(Recording(segment.destination).messages() for segment in list(segments))
        for _, segments in groupby(job.segments, lambda segment: segment.pipeline)
    )
    counts = Counter[str]()
    with closing(new_writer(path)) as writer:
        start = {
            **source.start,
            "rig": with_changes(source.start["rig"], changes),
            "reprocessed": job.source.name,
        }
        writer.write(encode(Message(SESSION_START, start)))
        for change in source.messages(SESSION_CHANGE):
            header = {**change.header, "rig": with_changes(change.header["rig"], changes)}
            writer.write(encode(replace(change, header=header)))
        for message in merge(*streams, key=lambda message: message.header["cycle"]):
            writer.write(encode(replace(message, header={**message.header, "seq": counts[message.topic]})))
            counts[message.topic] += 1
        end = {"session": start.get("session"), "type": "end", "outcome": "completed", "warnings": warnings}
        # The duration tells the recorded pauses from steps of the clock.
        end["duration_s"] = (source.end or {}).get("duration_s")
        writer.write(encode(Message("event", end)))
