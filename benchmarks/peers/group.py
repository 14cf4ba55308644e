"""Measures one group of rows, inside the peers' environment: `python -m peers.group MODULE FILE`."""

import sys
from importlib import import_module
from pathlib import Path

from peers.report import append_row

if __name__ == "__main__":
    for row in import_module(f"peers.rows.{sys.argv[1]}").rows():
        append_row(Path(sys.argv[2]), row)
