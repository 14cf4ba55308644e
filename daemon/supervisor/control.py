"""The control socket: checks who is asking, and answers each request without holding up the others."""

import asyncio
from collections.abc import Sequence
from pathlib import Path

import zmq

from scotopic.client.connection import PortOffset
from scotopic.client.header import encode_header
from scotopic.config.data_folder import data_folder
from scotopic.config.errors import ScotopicError
from scotopic.daemon.links.fault import Fault
from scotopic.daemon.links.network import Network, is_revoked, peer_key
from scotopic.daemon.storage.keys import KeyRing
from scotopic.daemon.supervisor.bus import async_socket
from scotopic.daemon.supervisor.child import Json
from scotopic.daemon.supervisor.keeping import keep_results
from scotopic.daemon.supervisor.lease import IsConnected
from scotopic.daemon.supervisor.options import SessionPlan
from scotopic.daemon.supervisor.requests import (
    AssetQuery,
    Borrow,
    Disarm,
    EventsQuery,
    Keep,
    LatestQuery,
    Order,
    Query,
    Request,
    Set,
    Start,
    Wait,
    Witness,
    parse_request,
)
from scotopic.daemon.supervisor.supervisor import Supervisor

# Anything larger costs its sender the connection, before it costs the daemon memory.
_HARD_LIMIT_BYTES = 1 << 20
_MAX_OPEN_REQUESTS = 256


class ControlServer:
    def __init__(self, network: Network) -> None:
        self.socket = async_socket(zmq.ROUTER)
        self.socket.maxmsgsize = _HARD_LIMIT_BYTES
        self.socket.rcvhwm = self.socket.sndhwm = 32
        self.socket.router_mandatory = True
        self._one_copy = asyncio.Lock()
        network.bind_public(self.socket, PortOffset.CONTROL)
        self._open_requests: set[asyncio.Task[None]] = set()

    async def serve(self, supervisor: Supervisor) -> None:
        while True:
            identity, *frames = await self.socket.recv_multipart(copy=False)
            # A REQ socket puts an empty frame, and perhaps a request id, in front of the request.
            body_at = next((index + 1 for index, frame in enumerate(frames[:-1]) if not len(frame)), 0)
            route = [identity.bytes, *(frame.bytes for frame in frames[:body_at])]
            task = asyncio.create_task(self._answer(supervisor, route, frames[body_at:]))
            self._open_requests.add(task)
            task.add_done_callback(self._open_requests.discard)
            # A flood of requests must not starve the guardians' leases.
            await asyncio.sleep(0)

    async def finish(self) -> None:
        """Let replies that are ready, such as the one to `stop`, go out."""
        if self._open_requests:
            await asyncio.wait(self._open_requests, timeout=1.0)

    async def _answer(self, supervisor: Supervisor, route: list[bytes], body: Sequence[zmq.Frame]) -> None:
        buffers: list[bytes] = []
        try:
            if len(body) != 1:
                raise ScotopicError("a request is one frame of JSON")
            request, key = parse_request(body[0].bytes), peer_key(body[0])
            _check_rights(request, key)
            is_slow = isinstance(request, Wait | Set | Witness | LatestQuery)
            if len(self._open_requests) > _MAX_OPEN_REQUESTS * (1 + request.needs_control) and is_slow:
                raise ScotopicError(
                    f"{len(self._open_requests)} requests are waiting already; try again later"
                )
            if isinstance(request, AssetQuery):
                buffers = supervisor.asset(request.name)
            elif isinstance(request, LatestQuery):
                async with self._one_copy:
                    buffers = await supervisor.latest(request.prefix)

            async def is_connected(token: str) -> bool:
                return await self._reply(route, {"ok": True, "lease": token}) and not is_revoked(key)

            await self._reply(
                route, {"ok": True, **await _carry_out(request, supervisor, is_connected)}, buffers
            )
        except Exception as error:
            reason = error if isinstance(error, ScotopicError) else Fault.from_error("control", error)
            await self._reply(route, {"ok": False, "error": str(reason)})

    async def _reply(self, route: list[bytes], reply: Json, buffers: Sequence[bytes] = ()) -> bool:
        """False if the client's connection has closed. One that does not read just misses replies."""
        try:
            await self.socket.send_multipart(
                [*route, encode_header(reply), *buffers], zmq.NOBLOCK, copy=False
            )
        except zmq.ZMQError as error:
            return error.errno == zmq.EAGAIN
        return True


def _check_rights(request: Request, key: str | None) -> None:
    role = KeyRing().role_of(key) if key else "control"
    if role is None:
        raise ScotopicError("this key has been revoked")
    if request.needs_control and role != "control":
        raise ScotopicError(
            f"this key may only watch; `{request.command}` needs one made with --role control"
        )


def _recording_path(name: str) -> Path:
    return data_folder("recordings") / f"{name.removesuffix('.mcap')}.mcap"


async def _carry_out(request: Request, supervisor: Supervisor, is_connected: IsConnected) -> Json:
    """Anybody may stop a session or lock the lasers. Other orders wait their turn behind a lease."""
    leases = supervisor.leases
    match request:
        case Query(command="status"):
            return supervisor.status()
        case Query(command="rig"):
            settings, file = supervisor.settings, supervisor.options.rig_file
            origin = {"file": file and str(file), "changed": sorted(settings.changed_keys)}
            is_lent = bool(leases.held or supervisor.lent_to_goal)
            return {"rig": settings.rig.to_document(), "lent": is_lent, **origin}
        case EventsQuery(first_seq=first_seq):
            return {"events": supervisor.events.since(first_seq)}
        case Witness(name=name, seen=seen):
            await supervisor.safety.witnesses.attend(name, seen)
            return supervisor.status()
        case Wait(timeout_s=timeout_s):
            await supervisor.wait(timeout_s)
            return {"running": supervisor.session is not None, "summary": supervisor.summary}
        case Order(command="stop"):
            if request.lease is None:
                leases.take_back("an operator stopped it")
            else:
                await leases.admit(request.lease)
            await supervisor.stop()
            await leases.settled()
            return {"summary": supervisor.summary}
        case Disarm(latch=latch):
            if latch or not leases.is_held_by(request.lease):
                leases.take_back("the laser was switched off")
            await supervisor.disarm(latch=latch)
            return {"lasers": supervisor.safety.lasers}
        case Order(command="release"):
            supervisor.release()
        case Order(command="return"):
            return {"held": await leases.give_back(request.lease or "")}
        case Order(command="arm"):
            await leases.admit(request.lease)
            await supervisor.arm()
        case Borrow(purpose=purpose):
            return {"lease": await supervisor.lend(purpose, is_connected)}
        case Start(record=record):
            await leases.admit(request.lease)
            target = _recording_path(record) if isinstance(record, str) else record
            resumed = _recording_path(request.resume) if request.resume else None
            plan = SessionPlan(
                request.cycles, request.duration_s, request.arm, target, request.notes, request.until, resumed
            )
            return {"session": await supervisor.start(plan)}
        case Keep(record=name, notes=notes):
            await leases.admit(request.lease)
            return {
                "path": str(await keep_results(supervisor, _recording_path(name) if name else None, notes))
            }
        case Set():
            await leases.admit(request.lease)
            changes = supervisor.changes.accept(request.changes)
            leases.note(changes)
            return await supervisor.changes.make(changes)
    return {}
