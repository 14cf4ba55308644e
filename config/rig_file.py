"""Finds and reads rig files."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from scotopic.config.errors import RigError
from scotopic.config.overrides import full_key, look_up, with_changes
from scotopic.config.rig import Rig
from scotopic.config.rig_parser import check_rig, parse_rig
from scotopic.config.rig_refusals import describe_toml_error

SHIPPED_RIGS = Path(__file__).parent / "rigs"
MAX_RIG_BYTES = 256 * 1024


def shipped_rig_names() -> list[str]:
    return sorted(path.stem for path in SHIPPED_RIGS.glob("*.toml"))


def rig_path(source: str | Path) -> Path:
    return SHIPPED_RIGS / f"{source}.toml" if source in shipped_rig_names() else Path(source)


def load_rig(source: str | Path, changes: Mapping[str, Any] | None = None) -> Rig:
    """Read and check the rig at a path or with a shipped name, after applying dotted-key `changes`."""
    path = rig_path(source)
    if not path.is_file():
        raise RigError(f"{source}: no such rig file; give a path, or one of {', '.join(shipped_rig_names())}")
    try:
        document = {"name": path.stem} | _read_toml(path)
        document = with_changes(document, changes or {})
        if changes:
            # Paths in the changes start at the working folder, and those in the file at the file.
            resolved = parse_rig(document).to_document()
            values = {key: look_up(resolved, full_key(document, key)) for key in changes}
            document = with_changes(document, {key: one for key, one in values.items() if one is not None})
        return check_rig(parse_rig(document, path.parent))
    except RigError as error:
        raise RigError(f"{source}: {error}") from None


def _read_toml(path: Path) -> dict[str, Any]:
    if path.stat().st_size > MAX_RIG_BYTES:
        raise RigError(f"is larger than {MAX_RIG_BYTES // 1024} KiB, the limit for a rig file")
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise RigError("is not UTF-8 text; save it as UTF-8") from None
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise RigError("is nested too deeply to be a rig file") from None
    except ValueError as error:
        raise RigError(describe_toml_error(error, text)) from None
