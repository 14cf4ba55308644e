"""The alignment that the console runs. All pages share it, and it ends soon after the last has left it."""

import threading
import time

from scotopic.client.alignment import Alignment
from scotopic.config.errors import ScotopicError
from scotopic.daemon.console.link import DaemonLink

_READ_S = 0.1
_LINGER_S = 10.0


class AlignmentRun:
    def __init__(self, link: DaemonLink, arm: bool | None) -> None:
        self.alignment: Alignment | None = None
        """None until its session runs."""
        self.running = True
        self.ending = ""
        """Why it ended, unless it was cancelled."""
        self._link = link
        self._cancelled = False
        self.want()
        threading.Thread(target=self._follow, args=(arm,), daemon=True).start()

    def want(self) -> None:
        self._wanted_s = time.monotonic()

    def cancel(self) -> None:
        self._cancelled = True

    def _follow(self, arm: bool | None) -> None:
        try:
            with self._link.client.align(arm=arm) as self.alignment:
                while not self._cancelled:
                    if time.monotonic() - self._wanted_s > _LINGER_S:
                        raise ScotopicError("the alignment has ended, because no page was showing it")
                    self.alignment.read(_READ_S)
                    self._link.latest.announce()
        except ScotopicError as error:
            self.ending = str(error)
        finally:
            self.running = False
            self._link.latest.announce()
