"""A worker on another machine, which applies to the daemon again whenever it loses it."""

import logging
import secrets
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

from scotopic.client.connection import Daemon, PortOffset
from scotopic.config.errors import ScotopicError
from scotopic.config.overrides import with_changes
from scotopic.daemon.hosts.host import Json, Launch
from scotopic.daemon.hosts.worker import WorkerHost
from scotopic.daemon.links.network import Network

_SILENCE_S = 5.0
_log = logging.getLogger("scotopic")


class RemoteWorkerHost(WorkerHost):
    def __init__(self, daemon: Daemon, pipeline: str) -> None:
        bus = daemon.address(PortOffset.WORKER_BUS)
        super().__init__(Launch(pipeline, secrets.token_hex(16), bus, Network(daemon.port), daemon.key))
        self._daemon = daemon
        self._adopted = False

    def do_prepare(self, rig: Json, file_keys: Sequence[str] = (), buffers: Sequence[bytes] = ()) -> Json:
        self._adopted = True
        folder = Path(self.cleanup.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
        copies = {}
        for index, (key, content) in enumerate(zip(file_keys, buffers, strict=True)):
            original = PureWindowsPath(rig["pipelines"][self.launch.name][key.rpartition(".")[2]])
            copies[key] = str(folder / f"{index}{original.suffix}")
            Path(copies[key]).write_bytes(content)
        # This machine need not have the plug-ins of the other pipelines.
        own = rig | {"pipelines": {self.launch.name: rig["pipelines"][self.launch.name]}}
        facts = super().do_prepare(with_changes(own, copies))
        _log.info("running %s for the daemon at %s", self.launch.name, self._daemon.host)
        return facts

    def do_join(self, session: str, feed: str, gateway: str, goal: str | None) -> None:
        address = self._daemon.address
        super().do_join(session, address(PortOffset.WORKER_RAW), address(PortOffset.WORKER_RESULTS), goal)

    def tick(self) -> None:
        super().tick()
        if time.monotonic() - self.pinged_s > _SILENCE_S:
            self.read_commands()
            if time.monotonic() - self.pinged_s > _SILENCE_S:
                if self._adopted:
                    _log.warning("lost the daemon; trying again")
                self.leave()


def work_for(daemon: Daemon, pipeline: str) -> None:
    """Run until interrupted or refused."""
    _log.info("waiting for the daemon at %s:%d", daemon.host, daemon.port)
    while True:
        host = RemoteWorkerHost(daemon, pipeline)
        host.run()
        if host.refusal:
            raise ScotopicError(f"{pipeline}: {host.refusal}")
        # A pipeline that cannot be prepared must not fill the daemon's log.
        time.sleep(1.0)
