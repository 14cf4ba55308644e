"""What all open pages share."""

from scotopic.daemon.console.exports import Exports
from scotopic.daemon.console.link import DaemonLink
from scotopic.daemon.console.replay import Replay


class Console:
    def __init__(self, daemon_port: int) -> None:
        self.link = DaemonLink(daemon_port)
        self.exports = Exports(daemon_port)
        self.replay: Replay | None = None

    def start_replay(self, name: str) -> None:
        """There is one at a time, because each is a whole daemon."""
        before, self.replay = self.replay, Replay(name)
        if before:
            before.stop()

    def close(self) -> None:
        self.exports.close()
        if self.replay:
            self.replay.stop()
