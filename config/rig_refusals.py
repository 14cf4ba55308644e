"""Words what is wrong with a rig file as place, problem and fix."""

from __future__ import annotations

import re
from collections.abc import Collection
from difflib import get_close_matches
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic_core import ErrorDetails

_DECIMAL_COMMA = "write decimals with a point, and thousands as 20_000"
_WINDOWS_PATH = "put a Windows path in 'single quotes'"
_TOML_FIXES = {
    # The first that matches the line gives the fix.
    r"[\u2018-\u201e]": "use straight quotes",
    r"[\u00a0\u200b\u202f\ufeff]": "retype the line, which holds an invisible character",
    r"[\u2010-\u2015\u2212]": "type the minus sign or dash as -",
    r'^[^#]*"[^"]*\\': _WINDOWS_PATH,
    r"=\s*[-+]?\d+[, ']\d": _DECIMAL_COMMA,
    r"=\s*(True|TRUE|False|FALSE)\b": "write true and false in lower case",
    r"=\s*[-+]?[\d._]+\s*[^\W\d_eE]": "leave the unit out: it is in the key's name",
    r"=\s*[-+]?\.\d": "put a 0 before the point",
    r"=\s*(#|$)": "give a value, or put # before the key",
    r"=\s*[A-Za-z/~]": "put text in quotes",
    r"^[^=\[]*$": "write key = value, and start a title or note with #",
}


def describe_toml_error(error: ValueError, text: str) -> str:
    place = re.search(r"at line (\d+)", str(error))
    line = (text.split("\n")[int(place[1]) - 1] if place else text.rstrip().rpartition("\n")[2]).strip()[:200]
    fixes = (fix for pattern, fix in _TOML_FIXES.items() if re.search(pattern, line))
    if str(error).startswith(("Cannot declare", "Cannot overwrite")):
        fix = "give each table and key only once"
    else:
        fix = next(fixes, "check its quotes and brackets")
    return f"is not valid TOML: {error!s:.100} in {line!r:.80}; {fix}"


def describe_unknown(name: str, known: Collection[str]) -> str:
    close = get_close_matches(name.lower(), known, n=1)
    fix = f"did you mean {close[0]}?" if close else f"remove it, or use one of {', '.join(known)}"
    return f"unknown key; {fix}"


def describe_value(problem: ErrorDetails) -> str:
    kind, value = problem["type"], problem["input"]
    if kind == "missing":
        return "is missing; add it"
    if kind == "value_error":
        return problem["msg"].removeprefix("Value error, ")
    if problem["loc"][-1:] == ("[key]",):
        return "rename it: a name is a letter, then up to 39 letters, digits, - or _"
    fix = re.sub(r"^\w+ should", "it should", problem["msg"])
    if kind in ("int_type", "float_type", "bool_type") and isinstance(value, str | list):
        is_split = isinstance(value, list) or re.fullmatch(r"[-+]?\d+,\d+", value)
        fix += f": {_DECIMAL_COMMA}" if is_split else ", with no quotes or unit"
    elif kind == "int_type" and isinstance(value, float):
        fix = "it should be a whole number, with no point or exponent"
    elif kind == "string_type":
        fix = 'it should be text in "quotes"'
    return f"{value!r:.60} is refused; {fix}"


def describe_escaped_path(path: str) -> str:
    return f"{path!r:.200} holds a control character, as \\n or \\t makes in double quotes; {_WINDOWS_PATH}"
