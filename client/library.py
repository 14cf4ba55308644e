"""Lists and searches a folder of recordings. See docs/library.md."""

import hashlib
import json
import os
import time
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

from scotopic.client.library_search import matching
from scotopic.client.recording import Recording
from scotopic.client.recording_format import NOTES_SUFFIX, first_part_path
from scotopic.client.stream import ASSET_PREFIX, SESSION_CHANGE
from scotopic.config.data_folder import data_folder
from scotopic.config.durable import write_whole
from scotopic.config.errors import InputError, ScotopicError
from scotopic.config.frames import CALIBRATION_PREFIX
from scotopic.config.overrides import differing_keys, flattened

_INDEX_VERSION = 1


@dataclass(frozen=True)
class Listing:
    """What the two ends of a recording say of it."""

    name: str
    size_bytes: int = 0
    date: str = ""
    """When it started, in local time."""
    rig: str = ""
    outcome: str = "unreadable"
    duration_s: float | None = None
    lost_frames: int = 0
    notes: str = ""
    problem: str = ""
    time_s: float | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    """At the start, by dotted key."""


class Library:
    """The recordings in `folder`, which by default is where the daemon keeps them."""

    def __init__(self, folder: str | Path | None = None) -> None:
        self.folder = Path(folder).absolute() if folder else data_folder("recordings")
        if not self.folder.is_dir():
            raise InputError(f"{folder}: is not a folder; give one that holds recordings")
        # Dates in the index are local, so each time zone has its own.
        digest = hashlib.sha256(f"{self.folder!a}{time.tzname}".encode()).hexdigest()[:16]
        self._index_path = data_folder("library") / f"index{_INDEX_VERSION}-{digest}.json"

    def names(self) -> list[str]:
        """Of all the recordings. None of them is read."""
        return list(self._survey())

    def find(self, *terms: str) -> list[Listing]:
        """Those that match every term, newest first.

        A term is a word of the notes, name or rig, or else `KEY=VALUE` or `KEY=LOW:HIGH`, where the key is a
        setting, `date`, `rig`, `outcome` or another member of `Listing`.
        """
        listings = sorted(self._refreshed(), key=lambda one: -(one.time_s or float("inf")))
        facts = [{**one.settings, **vars(one)} for one in listings]
        return [listings[place] for place in matching(facts, terms)]

    def open(self, name: str) -> Recording:
        """A path, or the name of a recording in the folder with or without its suffix."""
        places = Path(name), self.folder / name, self.folder / f"{name}.mcap"
        return Recording(next((path for path in places if path.is_file()), places[0]))

    def compare(self, *names: str) -> dict[str, list[Any]]:
        """Each recording's value of every setting, device and calibration in which they differ."""
        all_facts = [conditions(self.open(name)) for name in names]
        return {key: [facts.get(key) for facts in all_facts] for key in differing_keys(*all_facts)}

    @cached_property
    def _index(self) -> dict[str, tuple[str, Listing]]:
        """By name, the state of a recording's files and what they held then."""
        with suppress(OSError, ValueError, TypeError, LookupError):  # It can always be made again.
            kept = json.loads(self._index_path.read_bytes())
            return {fields["name"]: (state, Listing(**fields)) for state, fields in kept}
        return {}

    def _refreshed(self) -> list[Listing]:
        index = {}
        for name, (state, size_bytes) in self._survey().items():
            known_state, listing = self._index.get(name, ("", Listing(name)))
            # Permissions, or another program's lock, change with no sign in the state.
            is_current = known_state == state and listing.time_s is not None
            index[name] = state, listing if is_current else _read(self.folder / name, size_bytes)
        if index != self._index:
            self._index = index
            with suppress(OSError):
                kept = [(state, vars(listing)) for state, listing in index.values()]
                write_whole(self._index_path, json.dumps(kept).encode())
        return [listing for _, listing in index.values()]

    def _survey(self) -> dict[str, tuple[str, int]]:
        """Each recording's state and size, under the name of its first file. A link may lead anywhere."""
        parts, notes = defaultdict[str, dict[str, os.stat_result]](dict), {}
        with os.scandir(self.folder) as entries:
            for entry in entries:
                with suppress(FileNotFoundError):
                    if entry.name.endswith(NOTES_SUFFIX):
                        notes[entry.name.removesuffix(NOTES_SUFFIX)] = entry.stat().st_mtime_ns, entry.inode()
                    elif entry.name.lower().endswith(".mcap") and entry.is_file(follow_symlinks=False):
                        first = (
                            first_part_path(Path(entry.name)).name if ".part" in entry.name else entry.name
                        )
                        parts[first[: -len(".mcap")]][entry.name] = entry.stat()
        survey = {}
        for stem, files in parts.items():
            size_bytes = sum(file.st_size for file in files.values())
            state = f"{size_bytes} {max(file.st_mtime_ns for file in files.values())} {notes.get(stem)}"
            survey[min(files, key=lambda name: (len(name), name))] = state, size_bytes
        return survey


def _read(path: Path, size_bytes: int) -> Listing:
    try:
        with Recording(path) as recording:
            return describe(recording, size_bytes)
    except (ScotopicError, OSError) as error:
        return Listing(path.name, size_bytes, problem=str(error))


def describe(recording: Recording, size_bytes: int | None = None) -> Listing:
    try:
        start, end = recording.start, recording.end or {}
        return Listing(
            recording.path.name,
            size_bytes or sum(path.stat().st_size for path in recording.paths),
            _date(start["time_s"]),
            str(start["rig"]["name"]),
            recording.outcome,
            None if end.get("duration_s") is None else float(end["duration_s"]),
            sum(int(counts["lost"]) for counts in end.get("raw", {}).values()),
            recording.notes,
            "; ".join(end.get("faults", ())),
            float(start["time_s"]),
            {key: value for key, value in flattened(start["rig"]).items() if key not in ("name", "version")},
        )
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError):
        raise InputError(f"{recording.path}: its headers are not those of a session") from None


def conditions(recording: Recording) -> dict[str, Any]:
    """By dotted key: the settings at the start, the devices' identities and the calibrations' dates."""
    facts = {**describe(recording).settings, **flattened(recording.start.get("devices", {}), "identity.")}
    prefix = ASSET_PREFIX + CALIBRATION_PREFIX
    count = sum(topic.startswith(prefix) for topic in recording.topics)
    for asset in islice(recording.messages(prefix), count):
        made_s = asset.header.get("calibrated_time_s")
        facts[f"calibration.{asset.topic.removeprefix(prefix)}"] = _date(made_s) if made_s else "no date"
    return facts


def setting_changes(recording: Recording) -> list[tuple[float, dict[str, Any]]]:
    """What changed during the session, and how many seconds after its start."""
    in_force, changes = flattened(recording.start["rig"]), []
    for message in recording.messages(SESSION_CHANGE) if SESSION_CHANGE in recording.topics else ():
        before, in_force = in_force, flattened(message.header["rig"])
        if changed := {key: in_force.get(key) for key in differing_keys(before, in_force)}:
            changes.append((message.header["time_s"] - recording.start["time_s"], changed))
    return changes


def _date(time_s: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(time_s))
