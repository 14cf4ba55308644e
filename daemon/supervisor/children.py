"""The processes that a rig needs, and how each is brought up again."""

import asyncio
import shutil
import tempfile
from collections.abc import Awaitable, Iterable
from contextlib import suppress
from typing import Any, TypeVar

from scotopic.client.connection import PortOffset
from scotopic.config.rig import Rig
from scotopic.daemon.hosts.acquisition import AcquisitionHost
from scotopic.daemon.hosts.gateway import GatewayHost
from scotopic.daemon.hosts.guardian import GuardianHost
from scotopic.daemon.hosts.host import Host
from scotopic.daemon.hosts.recorder import RecorderHost
from scotopic.daemon.hosts.remote_worker import RemoteWorkerHost
from scotopic.daemon.hosts.scene import SceneHost
from scotopic.daemon.hosts.worker import WorkerHost
from scotopic.daemon.links.fault import Fault
from scotopic.daemon.links.publisher import queue_limit
from scotopic.daemon.processes.threads import thread_limits, worker_threads
from scotopic.daemon.supervisor.bus import Bus
from scotopic.daemon.supervisor.child import (
    ACQUISITION,
    GATEWAY,
    GUARDIAN,
    RECORDER,
    SCENE,
    WORKER,
    Child,
    Json,
    Role,
)
from scotopic.daemon.supervisor.events import Events
from scotopic.daemon.supervisor.options import DaemonOptions
from scotopic.daemon.supervisor.settings_in_force import SettingsInForce

_Host = TypeVar("_Host", bound=Host)
_START_S = 120.0
_COMPILE_S = 900.0
_GRACE_S: dict[Role[Host], float] = {GUARDIAN: 16.0, SCENE: 20.0, WORKER: 0.0}
_DEFAULT_GRACE_S = 6.0
# ZeroMQ subscribers retry every 0.1 to 0.2 s.
_RECONNECT_S = 0.4
# A message this large always gets fresh memory, and a fault for every 4 kB costs more than receiving it.
_BULKY_BYTES = 32 << 20
_LARGE_PAGES = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}
# Queues fill and drain all the time, and their memory would go back to the system each time.
_KEPT_HEAP = {"MALLOC_MMAP_THRESHOLD_": str(_BULKY_BYTES), "MALLOC_TRIM_THRESHOLD_": str(2 * _BULKY_BYTES)}


async def all_of(jobs: Iterable[Awaitable[Any]]) -> None:
    """Run jobs side by side. The first failure cancels the rest and is raised."""
    tasks = [asyncio.ensure_future(job) for job in jobs]
    try:
        await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


class Children:
    def __init__(self, settings: SettingsInForce, options: DaemonOptions, bus: Bus, events: Events) -> None:
        self.settings = settings
        self.emulators = str(options.emulators) if options.emulators else None
        self._options = options
        self._bus = bus
        self._events = events
        self._members: dict[tuple[Role[Host], str], Child[Any]] = {}
        self._hardware_lock = asyncio.Lock()
        self._gateway_lock = asyncio.Lock()
        self._recorder_lock = asyncio.Lock()
        self._worker_locks = {name: asyncio.Lock() for name in self.rig.pipelines}
        self.unconfirmed: set[str] = set()
        """Devices whose guardian died, until a new one has made them safe."""

    @property
    def rig(self) -> Rig:
        return self.settings.rig

    def last(self, role: Role[_Host], name: str = "") -> Child[_Host] | None:
        """The newest process of a kind, alive or not."""
        return self._members.get((role, name or role.title))

    def ready(self, role: Role[_Host], name: str = "") -> Child[_Host] | None:
        child = self.last(role, name)
        return child if child and child.ready else None

    def need(self, role: Role[_Host], name: str = "") -> Child[_Host]:
        child = self.last(role, name)
        if child is None or not child.ready:
            raise (child and child.fault) or Fault(name or role.title, "is not running", "Start again.")
        return child

    def all(self, role: Role[_Host]) -> list[Child[_Host]]:
        return [child for child in self._members.values() if child.role is role]

    def whole_acquisition(self) -> Child[AcquisitionHost] | None:
        """None if it has lost a guardian. The next session then replaces it, with the settings in force."""
        guardians = {guardian.name: guardian.token for guardian in self.all(GUARDIAN) if guardian.ready}
        acquisition = self.ready(ACQUISITION)
        return acquisition if acquisition and acquisition.facts["guardians"] == guardians else None

    async def start_missing(self, *, recorder: bool) -> None:
        """Start whatever is not running, and return once all of it is ready for a session."""
        local_workers = [name for name, settings in self.rig.pipelines.items() if not settings.remote]
        jobs = [self.ensure_gateway(), self._ensure_hardware(), *map(self.ensure_worker, local_workers)]
        await all_of([*jobs, self._ensure_recorder()] if recorder else jobs)

    async def ensure_gateway(self) -> None:
        async with self._gateway_lock:
            if self.ready(GATEWAY):
                return
            before = self.last(GATEWAY)
            gateway = await self._start(GATEWAY)
            next_seq = before.status.get("next_seq", {}) if before else {}
            limits = self.rig.daemon.queue_mb, queue_limit(self.rig, PortOffset.RESULTS)
            await self._prepare(gateway, gateway.call(GatewayHost.do_prepare, _START_S, *limits, next_seq))
            if before:
                await asyncio.sleep(_RECONNECT_S)
            self._events.publish_through(gateway)

    async def ensure_worker(self, name: str) -> Child[WorkerHost]:
        async with self._worker_locks[name]:
            if worker := self.ready(WORKER, name):
                return worker
            threads = worker_threads(sum(not settings.remote for settings in self.rig.pipelines.values()))
            worker = await self._start(WORKER, name, threads)
            await self._prepare(
                worker, worker.call(WorkerHost.do_prepare, _COMPILE_S, self.rig.to_document())
            )
            return worker

    def add_remote(self, remote_worker: Child[WorkerHost]) -> None:
        self._members[WORKER, remote_worker.name] = self._bus.children[remote_worker.token] = remote_worker

    async def prepare_remote(self, worker: Child[Any]) -> None:
        """A remote worker is also given the files that its pipeline names."""
        files = {
            key: path for key, path in self.rig.files().items() if key.startswith(f"pipelines.{worker.name}.")
        }
        contents = [path.read_bytes() for path in files.values()]
        command, rig = RemoteWorkerHost.do_prepare, self.rig.to_document()
        await self._prepare(worker, worker.call(command, _COMPILE_S, rig, list(files), buffers=contents))

    async def rescue(self, device: str) -> None:
        """Replace a dead guardian, which makes its device safe on opening it."""
        async with self._hardware_lock:
            await self._ensure_guardian(device)

    async def hardware_opened(self) -> None:
        """Wait while devices are being opened, with the settings that were in force when that began."""
        async with self._hardware_lock:
            return

    async def dismiss_all(self) -> None:
        await self._dismiss(child for child in self._members.values() if child.role is not GATEWAY)
        if gateway := self.ready(GATEWAY):
            # Its answer shows that it has published every event before it is told to go.
            with suppress(Fault):
                await gateway.call(Host.do_ping, _DEFAULT_GRACE_S)
        await self._dismiss(self.all(GATEWAY))
        self._remove_emulator_folder()

    async def _ensure_recorder(self) -> None:
        async with self._recorder_lock:
            if not self.ready(RECORDER):
                recorder = await self._start(RECORDER)
                await self._prepare(recorder, recorder.call(RecorderHost.do_prepare, _START_S))

    async def _ensure_hardware(self) -> None:
        async with self._hardware_lock:
            replay = self._options.replay
            needs_scene = self.rig.simulated and not (replay or self._options.emulators or self.ready(SCENE))
            if needs_scene:
                await self._dismiss([*self.all(ACQUISITION), *self.all(GUARDIAN)])
            if acquisition := self.whole_acquisition():
                await all_of(map(self._ensure_guardian, acquisition.facts["guardians"]))
                return
            await all_of(
                [self._bind_acquisition(), self._start_scene()] if needs_scene else [self._bind_acquisition()]
            )
            # No device is touched until every port is ours.
            await self.ensure_gateway()
            await self._open_devices(self._members[ACQUISITION, ACQUISITION.title])

    async def _bind_acquisition(self) -> None:
        before = self.last(ACQUISITION)
        acquisition = await self._start(ACQUISITION)
        acquisition.status = {"next_seq": before.status.get("next_seq", {}) if before else {}}
        acquisition.facts = await acquisition.call(
            AcquisitionHost.do_bind,
            _START_S,
            rig=self.rig.to_document(),
            settings_revision=self.settings.revision,
            next_seq=acquisition.status["next_seq"],
            replaying=self._options.replay is not None,
        )

    async def _open_devices(self, acquisition: Child[AcquisitionHost]) -> None:
        await all_of(map(self._ensure_guardian, acquisition.facts["guarded"]))
        guardians = [self.need(GUARDIAN, name) for name in acquisition.facts["guarded"]]
        acquisition.facts["guardians"] = {guardian.name: guardian.token for guardian in guardians}
        replay = self._options.replay
        opening = acquisition.call(
            AcquisitionHost.do_prepare,
            _COMPILE_S,
            emulators=self.emulators,
            guardians={
                child.name: {"address": child.facts["address"], "token": child.token} for child in guardians
            },
            replay={"path": str(replay.path), "speed": replay.speed, "pinned": replay.pinned}
            if replay
            else None,
        )
        await self._prepare(acquisition, opening)

    async def _start_scene(self) -> None:
        scene = await self._start(SCENE)
        self._remove_emulator_folder()
        self.emulators = tempfile.mkdtemp(prefix="scotopic-emulators-")
        await self._prepare(
            scene, scene.call(SceneHost.do_prepare, _COMPILE_S, self.rig.to_document(), self.emulators)
        )

    async def _ensure_guardian(self, device: str) -> None:
        guardian = self.ready(GUARDIAN, device)
        if guardian is None:
            guardian = await self._start(GUARDIAN, device)
            rig, may_be_live = self.rig.to_document(), device in self.unconfirmed
            await self._prepare(
                guardian, guardian.call(GuardianHost.do_prepare, _START_S, rig, self.emulators, may_be_live)
            )
        await guardian.call(GuardianHost.do_open, _START_S)
        self.unconfirmed.discard(device)

    async def _start(self, role: Role[_Host], name: str = "", threads: int = 1) -> Child[_Host]:
        name = name or role.title
        await self._dismiss(filter(None, [self.last(role, name)]))
        is_bulky = self.rig.sequence.raw_block_bytes(self.rig) >= _BULKY_BYTES
        variables = thread_limits(threads) | _KEPT_HEAP | (_LARGE_PAGES if is_bulky else {})
        self._members[role, name] = self._bus.start(name, role, variables)
        return self._members[role, name]

    async def _prepare(self, child: Child[Host], preparing: Awaitable[Json | None]) -> None:
        try:
            facts = await preparing
        except Fault as fault:
            self._bus.dismiss(child, fault, _GRACE_S.get(child.role, _DEFAULT_GRACE_S))
            raise
        child.facts |= facts or {}
        child.ready = child.fault is None

    async def _dismiss(self, children: Iterable[Child[Host]]) -> None:
        leaving = list(children)
        for child in leaving:
            self._bus.dismiss(
                child, Fault(child.label, "was shut down"), _GRACE_S.get(child.role, _DEFAULT_GRACE_S)
            )
        for child in leaving:
            await self._bus.reaped(child)

    def _remove_emulator_folder(self) -> None:
        if self.emulators and not self._options.emulators:
            shutil.rmtree(self.emulators, ignore_errors=True)
