"""`KEY=VALUE` changes to a rig, from `--set` and from `scotopic set`."""

import copy
import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

from scotopic.config.errors import RigError
from scotopic.config.rig_refusals import describe_unknown

_NAMED_SECTIONS = ("devices", "pipelines")
SECTIONS = (*_NAMED_SECTIONS, "sequence", "scene", "recording", "daemon")


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """Read `KEY=VALUE` texts. A value is JSON, a comma-separated list of numbers, or else plain text."""
    changes = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals or not key.strip():
            raise RigError(f"{assignment!r} is not KEY=VALUE; write it like delayer.delay_ps=1000")
        changes[key.strip()] = parse_value(text.strip())
    return changes


def parse_value(text: str) -> Any:
    numbers = re.sub(r"(?<![^\s,[-])\.(?=\d)", "0.", text)  # JSON has no .5
    for candidate in (text, numbers, f"[{numbers}]" if "," in text else text.lower()):
        try:
            return json.loads(candidate)
        except (ValueError, RecursionError):
            continue
    return text


def full_key(document: Mapping[str, Any], key: str) -> str:
    """Expand the short form `laser.rate_hz` to `devices.laser.rate_hz`."""
    for section in _NAMED_SECTIONS:
        tables = document.get(section)
        if "." in key and isinstance(tables, dict) and key.partition(".")[0] in tables:
            return f"{section}.{key}"
    return key


def look_up(document: Mapping[str, Any], key: str) -> Any:
    """The value of a dotted key, or None."""
    found: Any = document
    for name in key.split("."):
        found = found.get(name) if isinstance(found, Mapping) else None
    return found


def flattened(document: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Every value of a document, by dotted key."""
    values: dict[str, Any] = {}
    for name, value in document.items():
        values |= (
            flattened(value, f"{prefix}{name}.") if isinstance(value, Mapping) else {prefix + name: value}
        )
    return values


def differing_keys(*settings: Mapping[str, Any]) -> list[str]:
    """Of flattened documents, in their order. A key that one of them lacks counts as None there."""
    keys = dict.fromkeys(key for values in settings for key in values)
    return [key for key in keys if any(values.get(key) != settings[0].get(key) for values in settings)]


def with_changes(document: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """A copy of a rig document with each dotted key set. The copy is not checked."""
    changed = copy.deepcopy(dict(document))
    for key, value in changes.items():
        *parents, field = full_key(changed, key).split(".")
        if parents and parents[0] not in SECTIONS:
            tables = (changed.get(section) for section in _NAMED_SECTIONS)
            names = [name for table in tables if isinstance(table, dict) for name in table]
            raise RigError(f"{key}: {describe_unknown(parents[0], [*names, *SECTIONS])}")
        table = changed
        for parent in parents:
            table = table.setdefault(parent, {})
            if not isinstance(table, dict):
                raise RigError(f"{key}: {parent} is a value, not a table; end the key there")
        table[field] = copy.deepcopy(value)
    return changed
