"""The commented rig file that `scotopic init` writes for a bench."""

import inspect
import json
import re
import tomllib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from importlib.metadata import EntryPoint
from itertools import pairwise
from pathlib import Path

from scotopic.config.errors import RigError
from scotopic.config.plugins import installed_entry_points
from scotopic.config.settings import Settings

_SECTIONS = {"driver": "devices", "pipeline": "pipelines"}
# A table starts at its header, or at the comment that stands directly above that.
_TABLE_START = re.compile(r"^(?:(?<=\n\n)(?:#.*\n)+)?\[([\w.-]+)\]", re.MULTILINE)
_TOP = ""


def rig_template(bench: str, instruments: Sequence[str] = (), *, simulated: bool = False) -> str:
    """`templates/<bench>.toml` from the package that brings the bench, or else text made from its models.

    Each of `instruments` is a file in `templates/<bench>/`. One that names a bench is a whole rig, and is
    used in place of the template. The tables of any other replace those of the same name.
    """
    choices = instrument_choices(bench)
    for name in instruments:
        if name not in choices:
            listing = f"choose from {', '.join(choices)}" if choices else "it has no choices"
            raise RigError(f"the {bench} bench has no instrument {name!r}; {listing}")
    chosen = {name: _tables(choices[name]) for name in instruments}
    whole = [name for name in chosen if "bench" in tomllib.loads(choices[name])]
    if len(whole) > 1:
        raise RigError(f"{' and '.join(whole)} are each a whole rig; choose one of them")
    tables = chosen.pop(whole[0]) if whole else _tables(_plain_template(bench))
    sources: dict[str, str] = {}
    for name, parts in chosen.items():
        del parts[_TOP]
        for key in parts:
            if sources.setdefault(key, name) != name:
                raise RigError(f"{sources[key]} and {name} both give [{key}]; choose one of them")
        tables |= parts
    if simulated:
        tables[_TOP] = re.sub(r"(?m)^simulated\b.*\n?", "", tables[_TOP]).rstrip() + "\nsimulated = true"
    return "\n\n".join(tables.values()) + "\n"


def instrument_choices(bench: str) -> dict[str, str]:
    """The text of each file in `templates/<bench>/`, by name. Its first line describes it."""
    _bench_point(bench)
    folders: set[Path] = set()
    for driver in installed_entry_points().select(group="scotopic.driver_settings"):
        with suppress(ImportError):  # One broken plug-in must not hide the other instruments.
            folders.update(_template_folders(driver))
    files = sorted(file for folder in folders for file in (folder / bench).glob("*.toml"))
    return {file.stem: file.read_text(encoding="utf-8") for file in files}


def _bench_point(bench: str) -> EntryPoint:
    benches = installed_entry_points().select(group="scotopic.sequence_settings")
    if bench not in benches.names:
        raise RigError(f"there is no bench {bench!r}; choose from {', '.join(sorted(benches.names))}")
    return benches[bench]


def _plain_template(bench: str) -> str:
    point = _bench_point(bench)
    for settings in (point, *_siblings(point, "driver")):
        for template in (folder / f"{bench}.toml" for folder in _template_folders(settings)):
            if template.is_file():
                return template.read_text(encoding="utf-8")
    return "\n".join(_generated_lines(point))


def _template_folders(settings: EntryPoint) -> list[Path]:
    packages = Path(inspect.getfile(settings.load())).parents[: settings.module.count(".") + 1]
    return [package / "templates" for package in packages]


def _tables(text: str) -> dict[str, str]:
    """The text above the first table, and then of each table with its comments."""
    starts = {_TOP: 0} | {match[1]: match.start() for match in _TABLE_START.finditer(text)}
    spans = pairwise([*starts.values(), len(text)])
    return {key: text[start:stop].rstrip() for key, (start, stop) in zip(starts, spans, strict=True)}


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
