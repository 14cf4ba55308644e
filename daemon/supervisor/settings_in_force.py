"""The one owner of a daemon's settings. Other processes are handed whole sections, and patch nothing."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from scotopic.config.errors import RigError
from scotopic.config.methods import names_code
from scotopic.config.overrides import differing_keys, flattened, full_key, with_changes
from scotopic.config.rig import Rig
from scotopic.config.rig_parser import check_rig, parse_rig
from scotopic.daemon.supervisor.child import Json


class SettingsInForce:
    def __init__(self, rig: Rig) -> None:
        self.rig = rig
        self.revision = 0
        self.readback: Json = {}
        """By device, what it reported after the last change."""
        self.waiting: list[Json] = []
        """Changes that were accepted and are not in force yet, oldest first."""
        self.changed_keys: set[str] = set()
        """Those that have had another value than the rig file gave them."""

    @property
    def pending(self) -> Json:
        """The newest waiting value of each key."""
        return {key: value for changes in self.waiting for key, value in changes.items()}

    def wanted(self, changes: Mapping[str, Any]) -> Rig:
        return self._parse(with_changes(self.rig.to_document(), changes))

    def checked(self, requested: Mapping[str, Any]) -> Json:
        """The changes by full key, if a control request may make them after those that wait."""
        document = self.rig.to_document()
        changes = {full_key(document, key): value for key, value in requested.items()}
        for key, value in changes.items():
            self._refuse_if_fixed(key, value)
        check_rig(self.wanted(self.pending | changes))
        return changes

    def adopt(self, sections: Json, revision: int, readback: Json) -> None:
        before, self.rig = self.rig.to_document(), self._parse(self.rig.to_document() | sections)
        self.note_changes_from(before)
        self.revision, self.readback = revision, readback

    def note_changes_from(self, document: Mapping[str, Any]) -> None:
        self.changed_keys.update(differing_keys(flattened(document), flattened(self.rig.to_document())))

    def _parse(self, document: Json) -> Rig:
        """A replay has no scene, and a default one would make its calibrations misfit."""
        rig = parse_rig(document)
        return rig if self.rig.scene else replace(rig, scene=None)

    def _refuse_if_fixed(self, key: str, value: Any) -> None:
        tables = dict(self.rig.tables())
        table_key, _, field = key.rpartition(".")
        if table_key not in tables:
            known = ", ".join(name.rpartition(".")[2] for name in tables)
            raise RigError(f"{key:.80}: no such setting; write TABLE.KEY, with TABLE one of {known}")
        model = type(tables[table_key])
        if field in model.model_fields and not model.is_live(field):
            raise RigError(
                f"{key}: is fixed while the daemon runs; change it in the rig file and restart the daemon"
            )
        if names_code(model, field, value):
            raise RigError(f"{key}: a function in a file is given in the rig file, or with --set at launch")
