"""What all open pages share."""

from collections.abc import Mapping
from typing import Any

from scotopic.config.errors import ScotopicError
from scotopic.daemon.console.calibration_run import CalibrationRun
from scotopic.daemon.console.exports import Exports
from scotopic.daemon.console.link import DaemonLink
from scotopic.daemon.console.replay import Replay


class Console:
    def __init__(self, daemon_port: int) -> None:
        self.link = DaemonLink(daemon_port)
        self.exports = Exports(daemon_port)
        self.replay: Replay | None = None
        self.calibration: CalibrationRun | None = None

    def start_replay(self, name: str) -> None:
        """There is one at a time, because each is a whole daemon."""
        before, self.replay = self.replay, Replay(name)
        if before:
            before.stop()

    def start_calibration(self, name: str, parameters: Mapping[str, Any], *, arm: bool) -> None:
        if self.calibration and self.calibration.measuring:
            raise ScotopicError(
                f"the calibration {self.calibration.name} is running; wait for it or cancel it"
            )
        assert self.link.snapshot
        self.calibration = CalibrationRun(
            self.link.client, self.link.snapshot.daemon_id, name, parameters, arm
        )

    def cancel_calibration(self) -> CalibrationRun | None:
        """Returns the one that was measuring, which would otherwise go on to arm its next session."""
        measuring = self.calibration if self.calibration and self.calibration.measuring else None
        if measuring:
            measuring.cancel()
        return measuring

    def forget_calibration(self, finished: CalibrationRun) -> None:
        if self.calibration is finished:
            self.calibration = None

    def close(self) -> None:
        if cancelled := self.cancel_calibration():
            cancelled.wait()
        self.exports.close()
        if self.replay:
            self.replay.stop()
