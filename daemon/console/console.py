"""What all open pages share."""

from collections.abc import Mapping, Sequence
from typing import Any

from scotopic.config.errors import ScotopicError
from scotopic.daemon.console.alignment_run import AlignmentRun
from scotopic.daemon.console.calibration_run import CalibrationRun
from scotopic.daemon.console.exports import Exports
from scotopic.daemon.console.link import DaemonLink
from scotopic.daemon.console.replay import Replay
from scotopic.daemon.console.scan_run import ScanRun


class Console:
    def __init__(self, daemon_port: int) -> None:
        self.link = DaemonLink(daemon_port)
        self.exports = Exports(daemon_port)
        self.replay: Replay | None = None
        self.scan: ScanRun | None = None
        self.aligning: AlignmentRun | None = None
        self.calibrations: dict[tuple[str, bool, str], CalibrationRun] = {}
        """The last of each procedure, so that measuring one leaves the unsaved findings of the others."""

    @property
    def measuring(self) -> CalibrationRun | None:
        return next((run for run in self.calibrations.values() if run.measuring), None)

    def start_replay(self, name: str) -> None:
        """There is one at a time, because each is a whole daemon."""
        before, self.replay = self.replay, Replay(name)
        if before:
            before.stop()

    def start_scan(self, name: str, axes: Sequence[str], options: Mapping[str, Any]) -> None:
        if self.scan and self.scan.running:
            raise ScotopicError(f"the scan {self.scan.name} is running; wait for it or cancel it")
        self.scan = ScanRun(name, axes, options)

    def cancel_scan(self) -> None:
        if self.scan:
            self.scan.cancel()

    def start_alignment(self, arm: bool | None) -> None:
        if not (self.aligning and self.aligning.running):
            self.aligning = AlignmentRun(self.link, arm)

    def cancel_alignment(self) -> None:
        if self.aligning:
            self.aligning.cancel()

    def calibration(self, name: str) -> CalibrationRun | None:
        return self.calibrations.get(self._key(name))

    def start_calibration(self, name: str, parameters: Mapping[str, Any], *, arm: bool) -> None:
        if self.measuring:
            raise ScotopicError(f"the calibration {self.measuring.name} is running; wait for it or cancel it")
        if (last := self.calibration(name)) and last.is_unsaved:
            raise ScotopicError(f"{name} has been measured on another page; save or discard that first")
        self.calibrations[self._key(name)] = CalibrationRun(self.link.client, name, parameters, arm)

    def cancel_calibration(self) -> None:
        if measuring := self.measuring:
            measuring.cancel()

    def forget_calibration(self, finished: CalibrationRun) -> None:
        self.calibrations = {key: run for key, run in self.calibrations.items() if run is not finished}

    def _key(self, name: str) -> tuple[str, bool, str]:
        """Findings outlive a restart of the daemon, but are no use to another rig."""
        assert self.link.snapshot
        return self.link.snapshot.rig.name, self.link.snapshot.rig.simulated, name

    def close(self) -> None:
        """The daemon itself ends a calibration whose client has gone."""
        self.cancel_calibration()
        self.cancel_scan()
        self.exports.close()
        if self.replay:
            self.replay.stop()
