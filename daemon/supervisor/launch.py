"""Runs a daemon in this process until its work is done or it is told to go."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import ExitStack, suppress

from scotopic.config.errors import RigError, ScotopicError
from scotopic.config.rig import Rig
from scotopic.config.rig_file import load_rig
from scotopic.daemon.links.network import Network
from scotopic.daemon.processes.endings import Turn, on_signals, on_windows_ending
from scotopic.daemon.processes.spawning import on_end_of_input
from scotopic.daemon.supervisor.child import Json
from scotopic.daemon.supervisor.console_keeper import keep_console
from scotopic.daemon.supervisor.control import ControlServer
from scotopic.daemon.supervisor.options import DaemonOptions, SessionPlan
from scotopic.daemon.supervisor.safety import alarm
from scotopic.daemon.supervisor.supervisor import Supervisor

_SHOW_EVERY_S = {True: 0.25, False: 1.0}
_log = logging.getLogger("scotopic")


def run_daemon(
    rig: Rig, options: DaemonOptions, plan: SessionPlan | None, show: Callable[[Json], None]
) -> Json | None:
    """Run the one session of `plan`, or with no plan serve until interrupted. Returns the last summary."""
    # pyzmq needs a selector loop, which is not the default on Windows.
    with asyncio.Runner(loop_factory=asyncio.SelectorEventLoop) as runner:
        return runner.run(_run(rig, options, plan, show))


async def _run(
    rig: Rig, options: DaemonOptions, plan: SessionPlan | None, show: Callable[[Json], None]
) -> Json | None:
    network = Network(
        options.port, options.listen, any(settings.remote for settings in rig.pipelines.values())
    )
    loop, told_to_go = asyncio.get_running_loop(), asyncio.Event()

    def go() -> None:
        with suppress(RuntimeError):  # The loop has closed already.
            loop.call_soon_threadsafe(told_to_go.set)

    with ExitStack() as cleanup:
        cleanup.enter_context(on_signals(go))
        on_windows_ending(go, Turn.SUPERVISOR)
        if options.tethered:
            on_end_of_input(go)
        control = ControlServer(network)
        cleanup.enter_context(control.socket)
        supervisor = Supervisor(rig, options, network)
        if options.rig_file:
            with suppress(RigError):  # The file may need the launch's changes to be a rig at all.
                supervisor.settings.note_changes_from(load_rig(options.rig_file).to_document())
        cleanup.enter_context(supervisor.bus.socket)
        if options.metrics_port:
            from scotopic.daemon.monitoring.metrics import serving_metrics

            cleanup.enter_context(serving_metrics(options.metrics_port, _from_any_thread(supervisor.status)))
        chores = [
            supervisor.bus.listen(),
            supervisor.bus.watch(),
            control.serve(supervisor),
            _show(supervisor, show),
        ]
        work = asyncio.create_task(_one_session(supervisor, plan) if plan else _serve(supervisor))
        tasks = [work, *map(asyncio.create_task, [told_to_go.wait(), *chores])]
        console = [asyncio.create_task(keep_console(options, supervisor.events))] if options.console else []
        try:
            for ended in (await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED))[0]:
                ended.result()
        finally:
            supervisor.takes_sessions = False
            work.cancel()
            await asyncio.wait([work])
            unknown = await supervisor.shut_down()
            await control.finish()
            for task in [*tasks, *console]:
                task.cancel()
            await asyncio.wait([*tasks, *console])
        if unknown and not plan:
            raise ScotopicError(alarm(" and ".join(unknown)))
        return supervisor.summary


async def _one_session(supervisor: Supervisor, plan: SessionPlan) -> None:
    supervisor.begin(plan)
    supervisor.takes_sessions = False
    await supervisor.wait(None)
    if supervisor.options.replay and supervisor.options.replay.stays:
        await asyncio.Event().wait()


async def _serve(supervisor: Supervisor) -> None:
    await supervisor.boot()
    _log.info(
        "%s is ready on port %d; `scotopic start` begins a session",
        supervisor.settings.rig.name,
        supervisor.options.port,
    )
    await asyncio.Event().wait()


async def _show(supervisor: Supervisor, show: Callable[[Json], None]) -> None:
    while True:
        await asyncio.sleep(_SHOW_EVERY_S[supervisor.session is not None])
        show(supervisor.status())


def _from_any_thread(read: Callable[[], Json]) -> Callable[[], Json]:
    loop = asyncio.get_running_loop()

    async def in_loop() -> Json:
        return read()

    return lambda: asyncio.run_coroutine_threadsafe(in_loop(), loop).result(timeout=5.0)
