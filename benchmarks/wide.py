"""Every `reconstruct` method, `export` and `scan`, as a function and a command, on usual and large inputs.

A case is flagged when its time or memory grows over twice as fast as its job. A function's memory is the peak
of what it allocates; a command's is its resident set. Times are of processor use on one thread, since idle
BLAS threads spin. An export's leave out the system's time, which varies several times over from
run to run, as it does for a plain write of the same size.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import psutil

from scotopic.daemon.processes.threads import thread_limits

os.environ.update(thread_limits(1))

from wide_inputs import FAMILIES, SCOTOPIC, Case

ALLOWED_GROWTH = 2.0
DEADLINE_S = 300


class Cost(NamedTuple):
    seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:7.3f} s {self.megabytes:6.0f} MB"


NEGLIGIBLE = Cost(0.1, 30.0)


def used_s(case: Case, process: psutil.Process) -> float:
    times = process.cpu_times()
    return times.user if case.fills_disk else times.user + times.system


def processor_s(case: Case) -> float:
    clock = partial(used_s, case, psutil.Process()) if case.fills_disk else time.process_time
    start_s = clock()
    case.function()
    return clock() - start_s


def function_cost(case: Case) -> Cost:
    """Tracing takes a little time, so quick work is timed again without it."""
    tracemalloc.start()
    spent_s, peak_bytes = processor_s(case), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return Cost(spent_s if spent_s > 1 else min(spent_s, processor_s(case)), peak_bytes / 1e6)


def command_cost(case: Case) -> Cost:
    spent_s = peak_bytes = 0
    deadline_s = time.monotonic() + DEADLINE_S
    with psutil.Popen([*SCOTOPIC, *map(str, case.arguments)], stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                spent_s, peak_bytes = used_s(case, process), max(peak_bytes, process.memory_info().rss)
            if time.monotonic() > deadline_s:
                process.kill()
            time.sleep(0.005)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return Cost(spent_s, peak_bytes / 1e6)


def outgrown(usual: Cost, cost: Cost, job: float) -> list[str]:
    return [
        f"{name} x{now / before:.0f}"
        for name, before, now, floor in zip(("time", "memory"), usual, cost, NEGLIGIBLE, strict=True)
        if now > max(ALLOWED_GROWTH * job * before, floor)
    ]


def measure(case: Case, usual: dict[str, tuple[Cost, Cost]]) -> bool:
    """The first case of a method is its usual one. True if this one is flagged."""
    if case.method not in usual:
        case.function()  # Loads or compiles the kernels.
    costs = function_cost(case), command_cost(case)
    flags = [
        f"{way} {flag}"
        for way, before, cost in zip(
            ("function", "command"), usual.setdefault(case.method, costs), costs, strict=True
        )
        for flag in outgrown(before, cost, case.job)
    ]
    verdict = f"  GROWS TOO FAST: {', '.join(flags)}" if flags else ""
    print(f"{case.method:18} {case.input:30} {case.job:4.3g}x {costs[0]}  {costs[1]}{verdict}", flush=True)
    return bool(flags)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", help=f"any of {', '.join(FAMILIES)}; all by default")
    names = parser.parse_args().families or FAMILIES
    if unknown := set(names) - set(FAMILIES):
        parser.error(f"there is no family {min(unknown)}; choose from {', '.join(FAMILIES)}")
    flagged = 0
    for name in names:
        print(f"\n{name:18} {'input':30} {'job':>5} {'function':>19}  {'command':>19}")
        usual = {}
        with tempfile.TemporaryDirectory() as folder:
            flagged += sum(measure(case, usual) for case in FAMILIES[name](Path(folder)))
    print(f"\n{flagged} cases grow faster than their job")
    sys.exit(flagged > 0)


if __name__ == "__main__":
    main()
