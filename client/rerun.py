"""What it takes to run a rig as a recording was made."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from scotopic.client.library import describe, setting_changes
from scotopic.client.recording import Recording
from scotopic.config.errors import InputError
from scotopic.config.methods import own_function
from scotopic.config.overrides import differing_keys, flattened
from scotopic.config.rig_parser import parse_rig

_COMPARED = ("devices.", "sequence.", "scene.", "pipelines.")


class Rerun(NamedTuple):
    changes: dict[str, Any]
    cycles: int | None
    duration_s: float | None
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
        if table not in tables:
            warnings.append(f"this rig has no [{table}], as the recording had")
        elif tables[table].is_live(name) and not own_function(str(recorded[key])):
            changes[key] = recorded[key]
        else:
            warnings.append(f"{key} is {present.get(key)} in this rig, and was {recorded[key]!s:.200}")
    if later := len(setting_changes(recording)):
        warnings.append(f"the {later} changes of settings that were made during the session are not repeated")
    end = recording.end or {}
    planned = (end.get("planned") or {}) if end.get("outcome") == "completed" else {}
    cycles, duration_s = planned.get("cycles"), planned.get("duration_s")
    if not (cycles or duration_s):
        cycles = next((each.cycle or 0 for each in recording.entries_backwards() if each.ends_cycle), 0) + 1
        cycles = end.get("cycles") or cycles
    return Rerun(
        changes, cycles, duration_s, f"again as {recording.path.name}", list(dict.fromkeys(warnings))
    )
