"""Tables of numbers as spreadsheets, loggers and scripts save them."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scotopic.config.errors import InputError
from scotopic.pipelines.files.table_numbers import Row, looks_numeric, to_numbers
from scotopic.pipelines.files.variable import Variable

MAX_TABLE_BYTES = 64 << 20
MAX_TABLE_LINES = 1 << 21
_SAMPLED_LINES = 1000
_SKIPPED = re.compile(r"""[\s,;"|\x1a]*$|\s*"?(#(?![A-Z/0]+[!?]|N/A)|%|//)|sep=.\s*$""")
_MISSING = re.compile(r"(#.*|n/?a|null|none|-+|\?)?", re.IGNORECASE)
_SHORTEST_INDEX = 4


@contextmanager
def table_variables(path: Path) -> Iterator[list[Variable]]:
    """The whole table, with no name, and each column that has a heading."""
    rows = _split(_lines(path))
    start = next((index for index, row in enumerate(rows) if not _is_heading(row)), len(rows))
    if start == len(rows):
        raise InputError("has no line that starts with a number; save a table with numbers alone")
    table = to_numbers(_trimmed(rows[start:]))
    headings = rows[start - 1].fields if start else []
    variables = [
        _variable(heading, table[:, index : index + 1])
        for index, heading in enumerate(headings[: table.shape[1]])
        if heading and len(headings) >= table.shape[1]
    ]
    yield [_variable("", table[:, 1:] if _has_index(table) else table), *variables]


def _variable(name: str, values: NDArray[Any]) -> Variable:
    return Variable(name, values.shape, values.dtype, partial(np.ascontiguousarray, values))


def _lines(path: Path) -> dict[int, str]:
    """Lines by number, without comments and blank rows."""
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise InputError(
            f"is past the limit of {MAX_TABLE_BYTES >> 20} MiB for text; save it as .npy or .mat"
        )
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    if "\0" in text:
        raise InputError("is not UTF-8 text; save it as UTF-8")
    if text.count("\n") > MAX_TABLE_LINES:
        raise InputError(f"is past the limit of {MAX_TABLE_LINES:,} lines; save it as .npy or .mat")
    return {number: line for number, line in enumerate(text.split("\n"), 1) if not _SKIPPED.match(line)}


def _split(lines: dict[int, str]) -> list[Row]:
    delimiter = _delimiter(list(lines.values()))
    rows = []
    for number, line in lines.items():
        if delimiter == " ":
            line = line.strip()
        fields = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        rows.append(Row(number, [field.strip() for field in fields], delimiter))
    return rows


def _delimiter(lines: list[str]) -> str:
    numeric = (
        re.sub(r'"[^"]*"', "0", line).strip(" ") for line in lines if not re.search(r"[^\W\d_]{2}", line)
    )
    sample = [line for line, _ in zip(numeric, range(_SAMPLED_LINES), strict=False)] or lines[-1:]
    for delimiter in ";\t|":
        if 2 * sum(delimiter in line for line in sample) > len(sample):
            return delimiter
    if 2 * sum(bool(re.search(r"\d +[-+.\d]", line)) for line in sample) > len(sample):
        return " "
    return ";" if _is_one_column(sample) else ","


def _is_one_column(sample: list[str]) -> bool:
    """Tell `12,05` in one column from two columns of counts: no count starts with a zero."""
    matches = [re.fullmatch(r"[-+]?\d+(?:\.\d{3})*(?:,(\d+)([eE][-+]?\d+)?)?", line) for line in sample]
    fractions = [match[1] for match in matches if match and match[1]]
    if not all(matches) or not fractions:
        return False
    if any(len(fraction) > 1 and fraction[0] == "0" for fraction in fractions):
        return True
    wholes = [line.partition(",")[0] for line in sample]
    if all(len(fraction) == 1 for fraction in fractions) and 2 * sum(
        len(whole) > 1 for whole in wholes
    ) > len(wholes):
        if _counts_up(np.array(wholes, float)):
            return False
        raise InputError(
            f"{next(line for line in sample if ',' in line)!r} could be one number with a decimal comma "
            "or two numbers; save with decimal points, or with semicolons between the columns"
        )
    return False


def _is_heading(row: Row) -> bool:
    first, *others = row.fields
    if not first:
        # pandas heads its index with a blank, and unnamed columns with their numbers.
        filled = [field for field in others if field]
        return filled == [str(index) for index in range(len(filled))] or not any(map(looks_numeric, filled))
    if looks_numeric(first):
        return (
            any(
                re.search(r"[^\W\d_]{3}", field)
                and not looks_numeric(field)
                and not _MISSING.fullmatch(field)
                for field in others
            )
            and row.delimiter == " "
        )
    # A damaged first reading must not vanish as a title.
    damaged = _MISSING.fullmatch(first) or (
        re.match(r"[-+.]?\d", first) and not re.search(r"[^\W\d_]{3}", first)
    )
    return not damaged


def _trimmed(rows: list[Row]) -> list[Row]:
    """Without the columns that are blank all the way down, and checked to be of one width."""
    width = max(len(row.fields) for row in rows)
    if width * len(rows) > MAX_TABLE_BYTES:
        raise InputError("has lines of very different lengths; save a table with numbers alone")
    used = [any(index < len(row.fields) and row.fields[index] for row in rows) for index in range(width)]
    if not all(used):
        rows = [
            row._replace(fields=[field for field, keep in zip(row.fields, used, strict=False) if keep])
            for row in rows
        ]
    usual = Counter(len(row.fields) for row in rows).most_common(1)[0][0]
    for row in rows:
        if len(row.fields) != usual:
            raise InputError(
                f"line {row.number} has {len(row.fields)} values where most have {usual}; correct or remove "
                "the line, and use decimal points if commas separate the columns"
            )
    return rows


def _has_index(table: NDArray[np.float64]) -> bool:
    return table.shape[1] > 1 and _counts_up(table[:, 0])


def _counts_up(column: NDArray[np.float64]) -> bool:
    return len(column) >= _SHORTEST_INDEX and column[0] in (0, 1) and bool(np.all(np.diff(column) == 1))
