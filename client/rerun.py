"""What it takes to run a rig as a recording was made."""

import logging
from collections.abc import Mapping
from typing import Any, NamedTuple

from scotopic.client.library import describe, setting_changes
from scotopic.client.recording import Recording
from scotopic.config.errors import InputError
from scotopic.config.methods import own_function
from scotopic.config.overrides import differing_keys, flattened
from scotopic.config.rig_parser import parse_rig

_log = logging.getLogger(__name__)
_COMPARED = ("devices.", "sequence.", "scene.", "pipelines.")


class Rerun(NamedTuple):
    changes: dict[str, Any]
    limits: dict[str, Any]
    """`cycles`, `duration_s` and `until`, as `Client.start` takes them."""
    notes: str
    warnings: list[str]
    """Where the new session will differ from the recorded one."""


def plan_rerun(recording: Recording, rig: Mapping[str, Any]) -> Rerun:
    """Only live settings are taken, so a recording cannot name a path, an address, a safety limit or code."""
    recorded, present = describe(recording).settings, flattened(rig)
    if recorded.get("bench") != rig["bench"]:
        raise InputError(
            f"{recording.path}: is from the {recorded.get('bench')} bench, and {rig['name']} is a "
            f"{rig['bench']} rig"
        )
    tables, changes, warnings = dict(parse_rig(rig).tables()), {}, []
    for key in differing_keys(recorded, present):
        table, _, name = key.rpartition(".")
        if not key.startswith(_COMPARED) or key not in recorded:
            continue
        then, now = (settings.get(f"{table}.driver") for settings in (recorded, present))
        if table.count(".") == 1 and table not in tables:
            warnings.append(f"this rig has no [{table}], as the recording had")
        elif then != now:
            # The same number, such as a laser's intensity, may mean far more to another instrument.
            warnings.append(f"[{table}] keeps its settings, as it is a {now} and was a {then!s:.200}")
        elif table in tables and tables[table].is_live(name) and not own_function(str(recorded[key])):
            changes[key] = recorded[key]
        else:
            warnings.append(f"{key} is {present.get(key)} in this rig, and was {recorded[key]!s:.200}")
    if later := len(setting_changes(recording)):
        warnings.append(f"the {later} changes of settings that were made during the session are not repeated")
    end = recording.end or {}
    planned = (end.get("planned") or {}) if end.get("outcome") == "completed" else {}
    limits = {name: planned.get(name) for name in ("cycles", "duration_s")}
    if planned and end.get("goal"):
        limits["until"] = end["goal"]["text"]
    if not any(limits.values()):
        last = next((each.cycle or 0 for each in recording.entries_backwards() if each.ends_cycle), 0)
        limits["cycles"] = end.get("cycles") or last + 1
    warnings = list(dict.fromkeys(warnings))
    for warning in warnings:
        _log.warning("warning: %s", ascii(warning)[1:-1])
    return Rerun(changes, limits, f"again as {recording.path.name}", warnings)
