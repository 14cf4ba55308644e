"""Base classes of every settings table in a rig file."""

from __future__ import annotations

import os
from pathlib import Path, PureWindowsPath
from typing import TYPE_CHECKING, Annotated, ClassVar, Final

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationInfo

from scotopic.config.errors import RigError

if TYPE_CHECKING:
    from scotopic.config.rig import Rig

LIVE: Final = "live"
"""Marks a field that `scotopic set` may change, as in `Annotated[int, LIVE]`.

Never put it on a path, an address or a safety limit: those come from the rig file alone.
"""


def _beside_rig_file(path: Path, info: ValidationInfo) -> Path:
    folder: Path = (info.context or {}).get("folder", Path.cwd())
    return folder / os.path.expanduser(PureWindowsPath(path).as_posix())  # noqa: PTH111 - pathlib's raises


RigPath = Annotated[Path, AfterValidator(_beside_rig_file)]
"""A path that is taken relative to the rig file, with either kind of slash."""

TorchDevice = Annotated[str, Field(pattern=r"^(auto|cpu|mps|cuda(:\d{1,2})?)$")]


class Settings(BaseModel):
    """One table of a rig file. A field's docstring is its description in forms and in the reference."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, strict=True, allow_inf_nan=False, use_attribute_docstrings=True
    )

    def check_rig(self, rig: Rig) -> None:
        """Raise `RigError("<dotted key>: <problem>; <fix>")` if this table conflicts with the rest."""

    def raw_block_bytes(self, rig: Rig) -> int:
        """For a `[sequence]` table, the size of a large raw block. Subscribers' queues are sized from it."""
        return 2_000_000

    def resume_keys(self, rig: Rig) -> list[str]:
        """For a `[sequence]` table that can resume a stopped cycle, the keys that must be as they were."""
        return []

    @classmethod
    def is_live(cls, field: str) -> bool:
        return field in cls.model_fields and LIVE in cls.model_fields[field].metadata


class DeviceSettings(Settings):
    """A `[devices.NAME]` table."""

    driver: str
    """Name of the driver."""

    device_kind: ClassVar[str | None] = None
    """Set by the settings class of each kind of device, as in `laser`. A device need not have a kind."""

    def hardware_id(self) -> str:
        """Text that is equal for two rigs that name the same instrument, and differs otherwise."""
        addresses = ("port", "resource", "serial_number", "device_name", "grpc_address")
        return repr([self.driver, *(getattr(self, field, None) or None for field in addresses)])


class PipelineSettings(Settings):
    """A `[pipelines.NAME]` table."""

    pipeline: str
    """Name of the pipeline."""
    remote: bool = False
    """Wait for `scotopic worker` to run this pipeline, instead of starting it on this machine."""

    bench: ClassVar[str | None] = None
    """The only bench whose frames the pipeline can read, if there is one."""
    steered_keys: ClassVar[tuple[str, ...]] = ()
    """The live settings that `Pipeline.steer` may change, by full key."""

    def goal_kinds(self, rig: Rig) -> set[str]:
        """What a session can end on: `photons`, `within`, `right` and `adaptive`. See docs/experiments.md."""
        return set()

    def goal_settings(self, rig: Rig) -> dict[str, object]:
        """Live settings of this table that hold while it judges a goal, so that results keep improving."""
        return {}

    def check_rig(self, rig: Rig) -> None:
        if self.bench not in (None, rig.bench):
            problem = f'"{self.pipeline}" needs bench = "{self.bench}"'
            raise RigError(f'{self.key_in(rig)}.pipeline: {problem}; use "{rig.bench}"')

    def key_in(self, rig: Rig) -> str:
        return next(key for key, table in rig.tables() if table is self)
