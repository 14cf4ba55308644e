"""Checks a rig document table by table, and words each refusal as key, problem and fix."""

import json
from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import Field, StringConstraints, ValidationError
from pydantic_core import ErrorDetails

from scotopic.config.errors import RigError
from scotopic.config.plugins import load_plugin, plugin_names
from scotopic.config.rig import DaemonSettings, RecordingSettings, Rig
from scotopic.config.settings import Settings

_Table = TypeVar("_Table", bound=Settings)
_Name = Annotated[str, StringConstraints(pattern=r"^[A-Za-z][A-Za-z0-9_-]{0,39}$")]
_RESERVED_NAMES = {"devices", "pipelines", "sequence", "scene", "recording", "daemon", "recorder"}


class _Outline(Settings):
    version: Literal[1] = 1
    name: str = Field(min_length=1, max_length=100)
    bench: str
    simulated: bool = False
    devices: dict[_Name, dict[str, Any]] = Field(min_length=1, max_length=32)
    sequence: dict[str, Any] = Field(default_factory=dict)
    scene: dict[str, Any] = Field(default_factory=dict)
    pipelines: dict[_Name, dict[str, Any]] = Field(default_factory=dict, max_length=32)
    recording: dict[str, Any] = Field(default_factory=dict)
    daemon: dict[str, Any] = Field(default_factory=dict)


def parse_rig(document: Mapping[str, Any], folder: Path = Path()) -> Rig:
    """Check each table by itself. Relative paths start at `folder`. `check_rig` finds conflicts."""
    folder = folder.absolute()
    outline = parse_table(_Outline, document, "", folder)
    names = [*outline.devices, *outline.pipelines]
    for name in names:
        if name in _RESERVED_NAMES or names.count(name) > 1:
            raise RigError(f"{name}: this name is taken; give each device and pipeline a name of its own")

    def plugin_table(kind: str, name: object, table: Mapping[str, Any], key: str, name_key: str) -> Any:
        choices = plugin_names(f"{kind}_settings")
        if name not in choices:
            problem = "is missing" if name is None else f"{name!r} is not installed"
            raise RigError(f"{name_key}: {problem}; choose from {', '.join(choices)}")
        return parse_table(load_plugin(f"{kind}_settings", str(name)), table, key, folder)

    def section(title: str, kind: str, tables: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
        return {
            name: plugin_table(kind, table.get(kind), table, f"{title}.{name}", f"{title}.{name}.{kind}")
            for name, table in tables.items()
        }

    has_scene = outline.simulated and outline.bench in plugin_names("scene_settings")
    return Rig(
        name=outline.name,
        bench=outline.bench,
        simulated=outline.simulated,
        sequence=plugin_table("sequence", outline.bench, outline.sequence, "sequence", "bench"),
        devices=section("devices", "driver", outline.devices),
        scene=plugin_table("scene", outline.bench, outline.scene, "scene", "bench") if has_scene else None,
        pipelines=section("pipelines", "pipeline", outline.pipelines),
        recording=parse_table(RecordingSettings, outline.recording, "recording", folder),
        daemon=parse_table(DaemonSettings, outline.daemon, "daemon", folder),
    )


def check_rig(rig: Rig) -> Rig:
    """Refuse combinations of settings that cannot work together."""
    for _, table in rig.tables():
        table.check_rig(rig)
    return rig


def parse_table(
    model: type[_Table], table: Mapping[str, Any], key: str = "", folder: Path = Path()
) -> _Table:
    """Check one table, whose dotted name is `key`."""
    try:
        # Strict JSON mode takes a list for a tuple and a string for a path, but never "5" for 5.
        return model.model_validate_json(
            json.dumps(table, default=str), context={"folder": folder.absolute()}
        )
    except ValidationError as error:
        raise RigError("; ".join(_describe(problem, model, key) for problem in error.errors()[:5])) from None


def _describe(problem: ErrorDetails, model: type[Settings], table_key: str) -> str:
    key = ".".join(str(part) for part in (table_key, *problem["loc"]) if part != "")
    if problem["type"] == "extra_forbidden":
        known = list(model.model_fields)
        close = get_close_matches(str(problem["loc"][-1]).lower(), known, n=1)
        fix = f"did you mean {close[0]}?" if close else f"remove it, or use one of {', '.join(known)}"
        return f"{key}: unknown key; {fix}"
    if problem["type"] == "missing":
        return f"{key}: is missing; add it"
    if problem["type"] == "value_error":
        return f"{key}: {problem['msg'].removeprefix('Value error, ')}".removeprefix(": ")
    return (
        f"{key}: {problem['input']!r:.60} is refused; {problem['msg'].replace('Input should', 'it should')}"
    )
