"""Keeps the results that the daemon holds, such as those of a setting that changed after the session."""

import asyncio
import json
import secrets
import time
from pathlib import Path
from typing import Any

from scotopic.config.data_folder import data_folder
from scotopic.config.errors import ScotopicError
from scotopic.daemon.hosts.worker import WorkerHost
from scotopic.daemon.supervisor.child import WORKER, Json
from scotopic.daemon.supervisor.supervisor import Supervisor

_ARRIVE_S = 3.0


async def keep_results(supervisor: Supervisor, path: Path | None, notes: str) -> Path:
    summary, rig = supervisor.summary, supervisor.last_session_rig
    frames, pipelines = ([], {}) if supervisor.session else await _settled_results(supervisor)
    if supervisor.session or supervisor.summary is not summary:
        raise ScotopicError("a session is running; stop it first, or record it")
    if not (frames and summary):
        raise ScotopicError("there are no results to keep; run a session first")
    session = summary["session"]
    start = {
        "session": session,
        "time_s": time.time(),
        "simulated": rig.simulated,
        # Only the pipelines' later settings have had any effect on these results.
        "rig": rig.to_document() | {"pipelines": pipelines},
        "settings_revision": supervisor.settings.revision,
        "devices": {name: device["identity"] for name, device in supervisor.status()["devices"].items()},
        "notes": notes or f"results kept after session {session}",
    }
    path = path or data_folder("recordings") / f"{session}-kept-{secrets.token_hex(2)}.mcap"

    def write() -> None:
        from scotopic.daemon.library.kept_results import write_results

        write_results(path, frames, start, summary, supervisor.settings.rig.recording)

    await asyncio.to_thread(write)
    return path


async def _settled_results(supervisor: Supervisor) -> tuple[list[Any], Json]:
    """With the settings that made them.

    A worker answers once it has worked through its changes, and its results may still be on their way.
    """
    for worker in supervisor.children.all(WORKER):
        if worker.ready:
            await worker.call(WorkerHost.do_ping, WORKER.busy_s)
    tables, deadline_s = supervisor.settings.rig.to_document()["pipelines"], time.monotonic() + _ARRIVE_S
    while True:
        frames, made_with = await supervisor.latest("result/"), dict[str, Json]()
        for topic, header in zip(frames[::3], frames[1::3], strict=True):
            # Any one output with the present settings will do, since some are not made again.
            if made_with.get(name := bytes(topic).decode().split("/")[1]) != tables[name]:
                made_with[name] = json.loads(bytes(header))["settings"]
        if tables | made_with == tables or time.monotonic() > deadline_s:
            return frames, tables | made_with
        await asyncio.sleep(0.1)
