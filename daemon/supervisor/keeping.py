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
from scotopic.daemon.supervisor.child import WORKER
from scotopic.daemon.supervisor.supervisor import Supervisor

_RECONSTRUCT_S = 300.0
_ARRIVE_S = 3.0


async def keep_results(supervisor: Supervisor, path: Path | None, notes: str) -> Path:
    if supervisor.session:
        raise ScotopicError("a session is running; stop it first, or record it")
    frames = await _settled_results(supervisor)
    if not frames:
        raise ScotopicError("there are no results to keep; run a session first")
    rig, session = supervisor.settings.rig, json.loads(bytes(frames[1]))["session"]
    start = {
        "session": session,
        "time_s": time.time(),
        "simulated": rig.simulated,
        "rig": rig.to_document(),
        "settings_revision": supervisor.settings.revision,
        "notes": notes or f"results kept after session {session}",
    }
    path = path or data_folder("recordings") / f"{session}-kept-{secrets.token_hex(2)}.mcap"

    def write() -> None:
        from scotopic.daemon.library.kept_results import write_results

        write_results(path, frames, start, rig.recording)

    await asyncio.to_thread(write)
    return path


async def _settled_results(supervisor: Supervisor) -> list[Any]:
    """A worker answers once it has worked through its changes, and its results may still be on their way."""
    for worker in supervisor.children.all(WORKER):
        if worker.ready:
            await worker.call(WorkerHost.do_ping, _RECONSTRUCT_S)
    tables, deadline_s = supervisor.settings.rig.to_document()["pipelines"], time.monotonic() + _ARRIVE_S
    while True:
        frames = await supervisor.latest("result/")
        # Any one output will do, since some are not made again.
        made_with: dict[str, list[Any]] = {}
        for topic, header in zip(frames[::3], frames[1::3], strict=True):
            made_with.setdefault(bytes(topic).decode().split("/")[1], []).append(
                json.loads(bytes(header))["settings"]
            )
        if all(tables[name] in made_with[name] for name in made_with) or time.monotonic() > deadline_s:
            return frames
        await asyncio.sleep(0.1)
