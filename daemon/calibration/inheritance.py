"""Calibrations follow a rig file that is copied or renamed."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from scotopic.config.errors import RigError
from scotopic.config.frames import Meta
from scotopic.config.overrides import look_up
from scotopic.config.rig_file import shipped_rig_names
from scotopic.config.rig_parser import parse_rig
from scotopic.daemon.calibration.calibrator import every_procedure
from scotopic.daemon.storage.calibrations import CalibrationStore

Say = Callable[[str], object]


def inherit(store: CalibrationStore, rig_file: Meta, say: Say) -> None:
    """Take over the calibrations of the likest rig on the same instruments, if this one has none."""
    if store.folder.exists():
        # It has its old name again, and may have been calibrated under the other.
        kin = [other for other in store.others() if other.rig_name == store.last_launch().renamed_to]
    else:
        kin = _kin(store, rig_file, say)
    if kin:
        likest = min(kin, key=lambda other: _differences(other.last_launch().rig, rig_file))
        store.copy_from(likest)
        say(f"{store.rig_name} starts with a copy of the calibrations in {likest.folder}")
        launch = likest.last_launch()
        if launch.source not in ("", *shipped_rig_names()) and not Path(launch.source).exists():
            likest.note_launch(launch._replace(renamed_to=store.rig_name))


def _kin(store: CalibrationStore, rig_file: Meta, say: Say) -> list[CalibrationStore]:
    rigs = {other: other.last_launch().rig for other in store.others()}
    if kin := [other for other, rig in rigs.items() if _instruments(rig) == _instruments(rig_file)]:
        return kin
    # Calibrations whose rig has not run since version 0.1.0 made them say only which bench they suit.
    unknown = [other for other, rig in rigs.items() if not rig and _suits(other, rig_file["bench"])]
    if len(unknown) == 1:
        return unknown
    if strangers := unknown + [other for other, rig in rigs.items() if rig.get("bench") == rig_file["bench"]]:
        names = " or ".join(repr(other.rig_name) for other in strangers)
        say(f"{store.rig_name} has no calibrations; to use those of {names}, give the rig file that `name`")
    return []


def _suits(store: CalibrationStore, bench: str) -> bool:
    return store.newest().keys() <= {name for one in every_procedure(bench) for name in one.stores}


def _instruments(document: Mapping[str, Any]) -> object:
    with suppress(RigError):
        rig = parse_rig({**document, "pipelines": {}})
        return (
            rig.bench,
            look_up(document, "scene.seed"),
            sorted(device.hardware_id() for device in rig.devices.values()),
        )
    return None


def _differences(document: Meta, own: Meta) -> int:
    keys = (f"{table_key}.{field}" for table_key, table in parse_rig(own).tables() for field, _ in table)
    return sum(look_up(document, key) != look_up(own, key) for key in keys)
