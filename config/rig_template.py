"""The commented rig file that `scotopic init` writes for a bench."""

import inspect
import json
from collections.abc import Iterable, Iterator
from importlib.metadata import EntryPoint
from pathlib import Path

from scotopic.config.errors import RigError
from scotopic.config.plugins import installed_entry_points
from scotopic.config.settings import Settings

_SECTIONS = {"driver": "devices", "pipeline": "pipelines"}


def rig_template(bench: str) -> str:
    """`templates/<bench>.toml` from the package that brings the bench, or else text made from its models."""
    benches = installed_entry_points().select(group="scotopic.sequence_settings")
    if bench not in benches.names:
        raise RigError(f"there is no bench {bench!r}; choose from {', '.join(sorted(benches.names))}")
    point = benches[bench]
    for settings in (point, *_siblings(point, "driver")):
        packages = Path(inspect.getfile(settings.load())).parents[: settings.module.count(".") + 1]
        for template in (package / "templates" / f"{bench}.toml" for package in packages):
            if template.is_file():
                return template.read_text(encoding="utf-8")
    return "\n".join(_generated_lines(point)) + "\n"


def _siblings(bench: EntryPoint, kind: str) -> Iterable[EntryPoint]:
    return bench.dist.entry_points.select(group=f"scotopic.{kind}_settings") if bench.dist else ()


def _generated_lines(bench: EntryPoint) -> Iterator[str]:
    yield "# Every driver and pipeline that came with this bench. Remove those that you do not need, and give"
    yield "# the devices the names that the bench expects. A key behind # has its default."
    yield f"bench = {json.dumps(bench.name)}"
    yield "simulated = false"
    yield "\n[sequence]"
    yield from _key_lines(bench.load())
    for kind, section in _SECTIONS.items():
        for point in _siblings(bench, kind):
            yield f"\n[{section}.{point.name}]"
            yield f"{kind} = {json.dumps(point.name)}"
            yield from _key_lines(point.load())


def _key_lines(model: type[Settings]) -> Iterator[str]:
    for key, schema in model.model_json_schema()["properties"].items():
        if key in _SECTIONS:
            continue
        yield from (f"# {line}" for line in schema.get("description", "").splitlines())
        if model.model_fields[key].is_required():
            yield f"# {key} =  # required"
        else:
            default = schema.get("default")
            yield f"# {key} = {'' if default is None else json.dumps(default, ensure_ascii=False)}".rstrip()
