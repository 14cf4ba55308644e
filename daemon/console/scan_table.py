"""One figure of a scan at every point: a row for each value of the first keys, a column for the last's."""

import json
from dataclasses import dataclass
from itertools import islice, product
from pathlib import Path
from typing import Any

import numpy as np
from nicegui import ui

from scotopic.config.frames import Output
from scotopic.daemon.console.widgets import box
from scotopic.daemon.console.wording import number_text
from scotopic.daemon.scans.grid import value_label

_MAX_CELLS = 400
_TELLING = (".psnr_db", ".median_error", ".count_rate_hz", "duration_s")


@dataclass(frozen=True)
class SavedScan:
    plan: dict[str, Any]
    recording: str
    done: int
    total: int
    figures: dict[str, Output]
    """The likeliest to be wanted come first."""

    @classmethod
    def read(cls, path: Path) -> "SavedScan":
        from scotopic.daemon.scans.data_set import DONE, point_figures
        from scotopic.daemon.scans.scan_file import opened_scan

        with opened_scan(path) as file:
            figures, done = point_figures(file), file[DONE][()]
            telling = {name: figures[name] for end in _TELLING for name in figures if name.endswith(end)}
            plan, recording = json.loads(file.attrs["plan"]), file.attrs.get("recording", "")
            return cls(plan, recording, int(done.sum()), done.size, {**telling, **figures})


def scan_table(scan: SavedScan, name: str) -> None:
    *leading, (last_key, last_values) = scan.plan["grid"]
    columns = last_values[:_MAX_CELLS]
    rows = list(islice(product(*(values for _, values in leading)), _MAX_CELLS // len(columns)))
    data = scan.figures[name].data.reshape(-1, len(last_values))
    finite = data[np.isfinite(data)]
    low, spread = (finite.min(), np.ptp(finite) or 1.0) if finite.size else (0.0, 1.0)
    with box("scan-table").style(f"--columns: {len(leading) + len(columns)}"):
        for key, _ in leading:
            ui.label(key).classes("key").style("grid-row: span 2")
        ui.label(last_key).classes("key").style(f"grid-column: span {len(columns)}")
        for value in columns:
            ui.label(value_label(value)).classes("key")
        for row, numbers in zip(rows, data, strict=False):
            for value in row:
                ui.label(value_label(value)).classes("key")
            for number in numbers[: len(columns)]:
                cell = ui.label("" if np.isnan(number) else number_text(number)).classes("cell")
                if np.isfinite(number):
                    cell.style(f"background: rgb(95 176 201 / {0.08 + 0.5 * (number - low) / spread:.2f})")
    if data.size > len(rows) * len(columns):
        ui.label("Only the first points are shown. The file has them all.").classes("hint")
