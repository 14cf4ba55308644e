"""Times work on one thread by processor time, which equals the clock's on an idle machine."""

import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

_BATCH_S = 0.05
_BATCHES = 5
_PATIENCE_S = 1.0


class Timed(NamedTuple):
    seconds: float
    answer: Any
    name: str = ""


def timed(work: Callable[[], Any], clock: Callable[[], float] = time.process_time) -> Timed:
    """The quickest of a few batches of calls, after one call that warms up and gives the answer."""
    answer, batches_s, began_s = work(), [], clock()
    while len(batches_s) < _BATCHES and clock() - began_s < _PATIENCE_S:
        start_s, calls = clock(), 0
        while (spent_s := clock() - start_s) < _BATCH_S:
            work()
            calls += 1
        batches_s.append(spent_s / calls)
    return Timed(min(batches_s), answer)


def fastest_s(work: Callable[[], Any]) -> float:
    return timed(work).seconds


def ranked(contenders: Mapping[str, Callable[[], Any]]) -> list[Timed]:
    """Quickest first."""
    results = (timed(work)._replace(name=name) for name, work in contenders.items())
    return sorted(results, key=lambda result: result.seconds)
