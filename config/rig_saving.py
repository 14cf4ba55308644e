"""Writes settings into a rig file, and keeps its comments and layout."""

import codecs
import tomllib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.items import Table

from scotopic.config.durable import write_whole
from scotopic.config.errors import RigError
from scotopic.config.overrides import SECTIONS, differing_keys, flattened
from scotopic.config.rig import Rig
from scotopic.config.rig_file import SHIPPED_RIGS, load_rig
from scotopic.config.rig_parser import check_rig, parse_rig


def save_settings(
    source: Path, in_force: Mapping[str, Any], changed_keys: Collection[str], target: Path | None = None
) -> dict[str, tuple[Any, Any]]:
    """Into `source`, or into a copy of it. Returns each key's old and new value.

    Only `changed_keys` are written, so that an edit made to the file since it was read is not undone.
    """
    if target is None and source.parent.resolve() == SHIPPED_RIGS.resolve():
        raise RigError(f"{source.stem} comes with Scotopic and stays as it is; name a new file to save to")
    if target and target.exists() and not target.samefile(source):
        raise RigError(f"{target}: exists, and is not this daemon's rig file; choose another name")
    target = (target or source).resolve()
    if not target.parent.is_dir():
        raise RigError(f"{target}: the folder {target.parent} does not exist; create it first")
    written, values = flattened(load_rig(source).to_document()), flattened(in_force)
    # A rig for real hardware that was tried on emulators has no use for their scene.
    sections = tuple(f"{name}." for name in SECTIONS if name != "scene" or written["simulated"])
    saved = {
        key: values.get(key)
        for key in differing_keys(written, values)
        if key in changed_keys and key.startswith(sections)
    }
    content = _edited(source.read_bytes(), saved)
    # A relative path means something else in another folder.
    if drifted := set(_unmet(content, target.parent, written | saved)) - saved.keys():
        content = _edited(content, {key: written.get(key) for key in sorted(drifted)})
    if unmet := _unmet(content, target.parent, written | saved):
        raise RigError(f"{target}: cannot hold the value of {', '.join(unmet)}; set that in the file by hand")
    check_rig(_parsed(content, target.parent))
    write_whole(target, content)
    return {key: (written.get(key), value) for key, value in saved.items()}


def _edited(content: bytes, values: Mapping[str, Any]) -> bytes:
    """None removes a key."""
    document = tomlkit.parse(content.decode("utf-8-sig").replace("\r\n", "\n"))
    for key, value in values.items():
        *parents, name = key.split(".")
        table: Any = document
        for parent in parents:
            table = table.setdefault(parent, {})
        if value is None:
            table.pop(name, None)
        else:
            _put(table, name, value)
    text = document.as_string().replace("\n", "\r\n" if b"\r\n" in content else "\n")
    return text.encode("utf-8-sig" if content.startswith(codecs.BOM_UTF8) else "utf-8")


def _put(table: Any, name: str, value: Any) -> None:
    """A new key follows the table's last one. Comments below that may be a table that is switched off."""
    body = table.value.body if isinstance(table, Table) and name not in table else []
    below = []
    while body and body[-1][0] is None:
        below.append(body.pop())
    table[name] = value
    body.extend(reversed(below))


def _parsed(content: bytes, folder: Path) -> Rig:
    return parse_rig({"name": "saved"} | tomllib.loads(content.decode("utf-8-sig")), folder)


def _unmet(content: bytes, folder: Path, wanted: Mapping[str, Any]) -> list[str]:
    """The keys whose wanted values a file of this content would not give in `folder`."""
    read = flattened(_parsed(content, folder).to_document())
    return [key for key in differing_keys(wanted, read) if key != "name"]
