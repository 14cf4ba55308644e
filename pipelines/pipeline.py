"""What every pipeline provides."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Generic, TypeVar

from scotopic.config.frames import Meta, Output, RawBlock, Result
from scotopic.config.rig import Rig
from scotopic.config.settings import PipelineSettings

SettingsT = TypeVar("SettingsT", bound=PipelineSettings)


class Pipeline(ABC, Generic[SettingsT]):
    """Turns raw blocks into results, the same way live and on a recording.

    A worker calls `warm_up` once. In each session it calls `reset`, then `attach`, `configure` and
    `accumulate` in the order of the stream, then `finish`. It leaves out `reconstruct` when it is behind, so
    a result must not depend on which earlier ones were made, nor on the clock. If a calibration stops fitting
    or fits again, it calls `finish` and `reset`, and attaches the assets that apply.
    """

    def __init__(self, settings: SettingsT, rig: Rig) -> None:
        """`rig` has no scene, and is for preparation only: blocks carry the settings in force."""
        self.settings = settings

    def warm_up(self) -> None:
        """Compile kernels and load models, for read-only input too, so the first result is on time."""

    def files(self) -> list[Path]:
        """Shipped models in use, for the recording. Files named in the settings are attached anyway."""
        return []

    def history_cycles(self) -> int | None:
        """How many earlier cycles a result can depend on, for splitting a recording. None means all."""
        return None

    @abstractmethod
    def reset(self) -> None:
        """Forget every frame and asset of the previous session."""

    def attach(self, name: str, asset: Output) -> None:
        """Take a pattern set or a `calibration/<name>` before the blocks that need it. Ignore other names."""

    def configure(self, settings: SettingsT) -> bool:
        """Take changed settings, also after a session. True if a new result is due with no further frames."""
        self.settings = settings
        return False

    @abstractmethod
    def accumulate(self, block: RawBlock) -> bool:
        """Take a block of any stream. True if a result is due. Any block may have been lost before it."""

    @abstractmethod
    def reconstruct(self) -> Result:
        """The result that is due, in arrays that the pipeline never writes to again. It changes nothing."""

    def steer(self, result: Result, within_m: float) -> Meta:
        """Values for the `steered_keys`, which spend the next cycles where `result` is still unsure."""
        return {}

    def skip(self) -> list[Result]:
        """Called in place of `reconstruct` by a worker that is behind: what no later result will carry."""
        return []

    def finish(self) -> list[Result]:
        """After the last block: what no result has carried yet. Only `configure` and `reset` can follow."""
        return []
