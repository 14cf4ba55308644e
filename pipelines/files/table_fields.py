"""Splits a text file into rows of fields, whichever delimiter it uses."""

import csv
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from scotopic.config.errors import InputError

MAX_TABLE_BYTES = 64 << 20
MAX_TABLE_LINES = 1 << 20
TIMESTAMP = re.compile(r"\d{1,4}([-/.])\d\d?\1\d{1,4}([ T]\d\d?:[\d:.]+\S*?(?=[\s,;|]|$))?|\d\d?:\d\d:[\d.]+")

_SAMPLED_LINES = 1000
_SAMPLED_CHARACTERS = 200
_SHORTEST_INDEX = 4
# A lone "" is how pandas writes a missing reading, and #N/A is a spreadsheet's.
_SKIPPED = re.compile(r"""(?!""$)[\s,;"|\x1a]*$|\s*"?(#(?![A-Z/0]+[!?]|N/A)|%|//)|sep=.\s*$""")


class Row(NamedTuple):
    number: int
    fields: list[str]


def read_rows(path: Path) -> tuple[list[Row], str]:
    """The rows that are neither blank nor comments, and the delimiter."""
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise InputError(f"is past the limit of {MAX_TABLE_BYTES >> 20} MiB for text; save it as .npy")
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    if "\0" in text:
        raise InputError("is not UTF-8 text; save it as UTF-8")
    if text.count("\n") > MAX_TABLE_LINES:
        raise InputError(f"is past the limit of {MAX_TABLE_LINES:,} lines; save it as .npy")
    lines = {number: line for number, line in enumerate(text.split("\n"), 1) if not _SKIPPED.match(line)}
    delimiter = _delimiter(list(lines.values())[-_SAMPLED_LINES:])
    return [Row(number, _fields(line, delimiter)) for number, line in lines.items()], delimiter


def counts_up(column: ArrayLike) -> bool:
    """True of an index: 0, 1, 2, ... or 1, 2, 3, ..."""
    values = np.asarray(column, np.float64)
    return len(values) >= _SHORTEST_INDEX and values[0] in (0, 1) and bool(np.all(np.diff(values) == 1))


def _fields(line: str, delimiter: str) -> list[str]:
    if '"' in line or delimiter == " ":
        fields = next(csv.reader([line.strip(" ")], delimiter=delimiter, skipinitialspace=True))
    else:
        fields = line.split(delimiter)
    return [field.strip() for field in fields]


def _delimiter(lines: list[str]) -> str:
    without_words = [line for line in lines if not re.search(r"[^\W\d_]{2}", line)]
    body = without_words if len(without_words) > 1 else lines[len(lines) // 2 :]
    sample = [
        TIMESTAMP.sub("t", re.sub(r'"[^"]*"', "t", line[:_SAMPLED_CHARACTERS])).strip(" ") for line in body
    ]
    for delimiter, pattern in ((";", ";"), ("\t", "\t"), ("|", r"\|"), (" ", r"(\d|^\w+) +[-+.\d]")):
        if 2 * sum(bool(re.search(pattern, line)) for line in sample) > len(sample):
            return delimiter
    return ";" if _is_one_column(sample) else ","


def _is_one_column(sample: list[str]) -> bool:
    """Tell `12,05` in one column from two columns of counts: no count starts with a zero."""
    matches = [re.fullmatch(r"[-+]?\d+(?:,(\d+)([eE][-+]?\d+)?)?", line) for line in sample]
    fractions = [match[1] for match in matches if match and match[1]]
    if not all(matches) or not fractions:
        return False
    wholes = [line.partition(",")[0] for line in sample]
    if any(len(fraction) > 1 and fraction[0] == "0" for fraction in fractions):
        return True
    is_lopsided = 2 * sum(len(whole) > 1 for whole in wholes) > len(wholes)
    if is_lopsided and all(len(fraction) == 1 for fraction in fractions) and not counts_up(wholes):
        raise InputError(
            f"{next(line for line in sample if ',' in line)!r} could be one number with a decimal comma "
            "or two numbers; save with decimal points, or with semicolons between the columns"
        )
    return False
