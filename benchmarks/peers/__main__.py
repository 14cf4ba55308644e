"""Runs Scotopic and its peers in turn on the same inputs, checks that the answers agree, and compares speeds.

Run it on an idle machine. The exit status is 0 only if every row was measured and met its target.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from scotopic.daemon.processes.threads import thread_limits

BENCHMARKS = Path(__file__).resolve().parents[1]
sys.path[0] = str(BENCHMARKS)

from peers.environment import peers_python  # noqa: E402
from peers.hardware import Hardware  # noqa: E402
from peers.report import Row, print_table, read_rows  # noqa: E402

ALL_CORE_GROUPS = ("stream", "replay", "latency", "vcr-cores")
"""These use every core and go by the clock. The others give each side one thread."""
GROUPS = (
    *ALL_CORE_GROUPS,
    "histogram",
    "time-tags",
    "knn",
    "matched-filter",
    "manipop",
    "tv",
    "network",
    "vcr",
    "ppci",
    "disparity",
)
DEADLINE_S = 1800


def measure(python: Path, group: str) -> list[Row]:
    """In a process of its own, so that no group inherits another's imports, threads or heap."""
    with tempfile.TemporaryDirectory() as folder:
        rows = Path(folder) / "rows.jsonl"
        rows.touch()
        variables = {"PYTHONPATH": str(BENCHMARKS)}
        if group not in ALL_CORE_GROUPS:
            variables |= thread_limits(1)
        command = [python, "-P", "-m", "peers.group", group.replace("-", "_"), rows]
        ended = subprocess.run(command, env=os.environ | variables, stdout=sys.stderr, timeout=DEADLINE_S)
        failures = [Row(group, problem="failed, as printed above")] if ended.returncode else []
        return read_rows(rows) + failures


def main() -> None:
    parser = argparse.ArgumentParser(prog="python benchmarks/peers", description=__doc__)
    parser.add_argument(
        "groups", nargs="*", metavar="ROW", help=f"any of {', '.join(GROUPS)}; all by default"
    )
    groups = parser.parse_args().groups or GROUPS
    if unknown := set(groups) - set(GROUPS):
        parser.error(f"there is no row {min(unknown)}; choose from {', '.join(GROUPS)}")
    python, rows = peers_python(), []
    for group in groups:
        print(f"measuring {group}", file=sys.stderr)
        rows += measure(python, group)
    print_table(rows, Hardware.measure())
    sys.exit(not all(row.met for row in rows))


main()
