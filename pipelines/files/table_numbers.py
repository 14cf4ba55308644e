"""Reads the numbers of a text table, which use either a decimal point or a decimal comma throughout."""

import re
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from scotopic.config.errors import InputError
from scotopic.pipelines.files.table_fields import Row

_SPACERS = " \u00a0\u202f\u2009'\u2019"


class _Convention:
    def __init__(self, decimal: str, grouping: str) -> None:
        whole = rf"(\d+|[1-9]\d{{0,2}}([{grouping}{_SPACERS}]\d{{3}})+)"
        self.pattern = re.compile(
            rf"[-+\u2212]?(({whole}([{decimal}]\d*)?|[{decimal}]\d+)(e[-+]?\d+)?|nan|inf|infinity)",
            re.IGNORECASE,
        )
        self._to_plain = str.maketrans(f"{decimal}\u2212", ".-", grouping + _SPACERS)

    def read(self, texts: set[str]) -> dict[str, float]:
        """The value of each text that follows this convention."""
        return {text: float(text.translate(self._to_plain)) for text in texts if self.pattern.fullmatch(text)}


_POINT, _COMMA = _Convention(".", ","), _Convention(",", ".")


def looks_numeric(text: str) -> bool:
    return bool(_POINT.pattern.fullmatch(text) or _COMMA.pattern.fullmatch(text))


def to_numbers(rows: list[Row], delimiter: str) -> NDArray[np.float64]:
    if delimiter != ";":
        with suppress(ValueError):
            return np.array([row.fields for row in rows], np.float64)
    texts = {field for row in rows for field in row.fields}
    by_point, by_comma = _POINT.read(texts), _COMMA.read(texts)
    values = by_point if len(by_point) >= len(by_comma) else by_comma
    if len(values) < len(texts):
        number, text = _first(rows, texts - values.keys())
        if looks_numeric(text):
            raise InputError(
                f"line {number}: {text!r} has another decimal mark than the rest; use one throughout"
            )
        problem = f"{text!r:.40} is not a number" if text else "a value is missing"
        raise InputError(f"line {number}: {problem}; correct it, or start the line with # to leave it out")
    if len(by_point) == len(by_comma):
        _refuse_ambiguity(
            rows, delimiter, {text for text in texts if repr(by_point[text]) != repr(by_comma.get(text))}
        )
    return np.array([[values[field] for field in row.fields] for row in rows])


def _refuse_ambiguity(rows: list[Row], delimiter: str, doubtful: set[str]) -> None:
    """Only a file with semicolons comes from a place where a point may group thousands."""
    if delimiter != ";":
        doubtful = {text for text in doubtful if "," in text}
    if doubtful:
        number, text = _first(rows, doubtful)
        raise InputError(
            f"line {number}: {text!r} could have three decimals or a thousands separator; "
            "save without thousands separators, or with another number of decimals"
        )


def _first(rows: list[Row], texts: set[str]) -> tuple[int, str]:
    return next((row.number, field) for row in rows for field in row.fields if field in texts)
