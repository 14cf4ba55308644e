"""Runs tasks in this process or on Dask, and gives each one's warnings or its error."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import TYPE_CHECKING, Protocol

from scotopic.config.errors import ScotopicError

if TYPE_CHECKING:
    from distributed import Client

Progress = Callable[[float], None]
Task = Callable[[Progress], list[str]]
Outcome = list[str] | str
"""Warnings, or why the task failed."""

_CONNECT_S = 20
_FIRST_WORKER_S = 120


class Runner(Protocol):
    workers: int

    def run(self, tasks: Sequence[Task], progress: Progress) -> Iterator[tuple[int, Outcome]]:
        """Each task's place in `tasks` and its outcome, as they finish."""


def attempt(task: Task, progress: Progress = lambda _: None) -> Outcome:
    try:
        return task(progress)
    except (ScotopicError, OSError) as error:
        return str(error)


class InProcess:
    workers = 1

    def run(self, tasks: Sequence[Task], progress: Progress) -> Iterator[tuple[int, Outcome]]:
        for place, task in enumerate(tasks):
            yield place, attempt(task, partial(_share_of_all, progress, place, len(tasks)))


def _share_of_all(progress: Progress, place: int, count: int, share: float) -> None:
    progress((place + share) / count)


class OnDask:
    def __init__(self, client: "Client") -> None:
        self._client = client
        self.workers = len(client.nthreads())

    def run(self, tasks: Sequence[Task], progress: Progress) -> Iterator[tuple[int, Outcome]]:
        from distributed import as_completed

        # Not pure: the tasks write files, and must run again if asked again.
        places = {self._client.submit(attempt, task, pure=False): place for place, task in enumerate(tasks)}
        for done, future in enumerate(as_completed(places), 1):
            progress(done / len(tasks))
            if future.status == "finished":
                yield places[future], future.result()
            else:
                cause = (
                    repr(future.exception()) if future.status == "error" else "the scheduler dropped the task"
                )
                yield places[future], f"failed on Dask: {cause:.200}; look at the workers' logs"


@contextmanager
def open_runner(workers: int, scheduler: str | None) -> Iterator[Runner]:
    if workers == 1 and scheduler is None:
        yield InProcess()
        return
    try:
        from distributed import Client, LocalCluster
    except ModuleNotFoundError:
        raise ScotopicError("--workers and --scheduler need Dask; install the extra scotopic[dask]") from None
    with ExitStack() as cleanup:
        cluster = scheduler or cleanup.enter_context(
            LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",
                scheduler_kwargs={"dashboard": False},
                memory_limit=None,
                silence_logs=logging.CRITICAL,
            )
        )
        try:
            client = cleanup.enter_context(Client(cluster, timeout=_CONNECT_S))
            client.wait_for_workers(1, _FIRST_WORKER_S)
        except (OSError, ValueError, RuntimeError) as error:
            raise ScotopicError(
                f"Dask is not ready ({error}); check the scheduler's address and its workers"
            ) from None
        yield OnDask(client)
