"""Tables of numbers as spreadsheets, loggers and scripts save them."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from scotopic.config.errors import InputError
from scotopic.pipelines.files.table_fields import TIMESTAMP, Row, counts_up, read_rows
from scotopic.pipelines.files.table_numbers import looks_numeric, to_numbers
from scotopic.pipelines.files.variable import Variable

_MISSING = re.compile(r"(#.*|n/?a|null|none|-+|\?)?", re.IGNORECASE)
_WORD = re.compile(r"[^\W\d_]{3}")


@contextmanager
def table_variables(path: Path) -> Iterator[list[Variable]]:
    """The whole table, with no name, and each column that has a heading."""
    rows, delimiter = read_rows(path)
    rows = _without_text_columns(rows)
    start = next((index for index, row in enumerate(rows) if not _is_heading(row)), len(rows))
    if start == len(rows):
        raise InputError("has no line of numbers; save a table with one reading on each line")
    width = _common_width(rows[start:])
    if start and _is_damaged_reading(rows[start - 1], width):
        start -= 1
    table = to_numbers(rows[start:], delimiter)
    index = next((column for column in (0, width - 1) if width > 1 and counts_up(table[:, column])), None)
    yield [
        _variable("", table if index is None else np.delete(table, index, axis=1)),
        *(
            _variable(heading, table[:, column : column + 1])
            for row in rows[:start]
            for column, heading in enumerate(row.fields if len(row.fields) == width else ())
            if heading
        ),
    ]


def _variable(name: str, values: NDArray[np.float64]) -> Variable:
    return Variable(name, values.shape, values.dtype, partial(np.ascontiguousarray, values))


def _without_text_columns(rows: list[Row]) -> list[Row]:
    """Labels, dates, remarks and blanks, judged by the lower half of the table."""
    body = rows[len(rows) // 2 :]
    numeric: set[int] = set()
    for row in body:
        numeric.update(
            column for column, field in enumerate(row.fields) if column not in numeric and not _is_text(field)
        )
    unused = set(range(max((len(row.fields) for row in body), default=0))) - numeric
    # A column that has numbers higher up has lost its later readings.
    for row in rows[: len(rows) // 2] if unused else ():
        if all(column < len(row.fields) and looks_numeric(row.fields[column]) for column in numeric):
            unused -= {
                column for column in unused if column < len(row.fields) and looks_numeric(row.fields[column])
            }
    if not unused:
        return rows
    kept = (
        Row(number, [field for column, field in enumerate(fields) if column not in unused])
        for number, fields in rows
    )
    return [row for row in kept if row.fields]


def _is_text(field: str) -> bool:
    is_word = field[:1].isalpha() and not looks_numeric(field) and not _MISSING.fullmatch(field)
    return not field or is_word or bool(TIMESTAMP.fullmatch(field))


def _is_heading(row: Row) -> bool:
    first, *others = row.fields
    if looks_numeric(first):
        return False
    if _numbers_columns(others) or row.fields == [""]:
        return True
    if _MISSING.fullmatch(first):
        return not any(map(looks_numeric, others)) and any(not _MISSING.fullmatch(field) for field in others)
    return not re.match(r"[-+.(]?\d", first) or bool(_WORD.search(" ".join(row.fields)))


def _numbers_columns(fields: list[str]) -> bool:
    """pandas heads unnamed columns with their numbers."""
    return bool(fields) and fields == [str(column) for column in range(len(fields))]


def _is_damaged_reading(row: Row, width: int) -> bool:
    """The first reading must not vanish as a title."""
    first, *others = row.fields
    if len(row.fields) != width or _numbers_columns(others):
        return False
    return all(map(looks_numeric, others)) if others else bool(re.fullmatch(r"[^\d ]+ ?\d+[.,]\d+", first))


def _common_width(rows: list[Row]) -> int:
    usual = Counter(len(row.fields) for row in rows).most_common(1)[0][0]
    for row in rows:
        if len(row.fields) != usual:
            raise InputError(
                f"line {row.number} has {len(row.fields)} values where most have {usual}; correct or remove "
                "the line, and use decimal points if commas separate the columns"
            )
    return usual
