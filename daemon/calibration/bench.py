"""What a procedure can do with the daemon that it has on lease."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from scotopic.client import Client, Message, RefusedError, Subscriber
from scotopic.client.stream import message_block
from scotopic.config.errors import ScotopicError
from scotopic.config.frames import Meta, Output, RawBlock
from scotopic.config.overrides import look_up
from scotopic.config.rig import Rig
from scotopic.config.rig_parser import parse_rig
from scotopic.daemon.calibration.conditions import describe_bench, misfit, under_conditions
from scotopic.daemon.storage.calibrations import CalibrationStore

Progress = Callable[[float], None]
"""Takes the share done, from 0 to 1."""

_POLL_S = 0.25
_APPLY_S = 120.0
# Raw frames have a socket of their own, so the last of them can trail the `end` event.
_TRAILING_S = 5.0


class CancelledError(ScotopicError):
    """The operator stopped a calibration."""

    def __init__(self) -> None:
        super().__init__("the calibration was cancelled; nothing was saved")


def describe(client: Client) -> Meta:
    identities = {name: device["identity"] for name, device in client.status()["devices"].items()}
    return describe_bench(client.rig(), identities)


def apply(client: Client, changes: Mapping[str, Any]) -> None:
    """Return only once they are in force."""
    if (reply := client.set(changes))["applied"]:
        return
    changes, deadline_s = reply["changes"], time.monotonic() + _APPLY_S
    while waiting := [key for key, value in changes.items() if look_up(client.rig(), key) != value]:
        if time.monotonic() > deadline_s:
            raise RefusedError(f"the bench did not take {', '.join(waiting)} within {_APPLY_S:g} s")
        time.sleep(_POLL_S)


class Bench:
    def __init__(
        self,
        client: Client,
        store: CalibrationStore,
        *,
        emit: bool = False,
        progress: Progress = lambda _: None,
        cancel: threading.Event | None = None,
    ) -> None:
        self._client = client
        self._store = store
        self._emit = emit
        self._progress = progress
        self._cancel = cancel or threading.Event()

    @property
    def rig(self) -> Rig:
        return parse_rig(self._client.rig())

    def set(self, changes: Mapping[str, Any]) -> None:
        """Change live settings, by full dotted key, until the procedure ends."""
        apply(self._client, changes)

    def stage(self, **scene: Any) -> None:
        """Arrange a simulated scene as the operator of a real bench was asked to."""
        if self.rig.simulated:
            self.set({f"scene.{key}": value for key, value in scene.items()})

    def stored(self) -> dict[str, Output]:
        """The calibrations in force that fit the bench."""
        bench = describe(self._client)
        return {name: entry for name, entry in self._store.load().items() if not misfit(entry, bench)}

    def valid_while(self, keys: Iterable[str], calibrations: Mapping[str, Output]) -> dict[str, Output]:
        """Tie calibrations to the present values of rig keys, or of `identity.<device>.<field>`."""
        bench = describe(self._client)
        return {name: under_conditions(entry, bench, keys) for name, entry in calibrations.items()}

    def blocks(self, topic: str, cycles: int, share: tuple[float, float] = (0, 1)) -> Iterator[RawBlock]:
        """The raw blocks of one unrecorded session. Progress moves across `share`.

        As for any subscriber, some may be missing if the reader is slow.
        """
        done = 0.0
        with self._client.subscribe(topic, "event") as subscriber:
            self._raise_if_cancelled()
            session = self._client.start(cycles=cycles, arm=self._emit, record=False, notes="calibration")
            try:
                for message in self._messages(subscriber, session, topic):
                    block = message_block(message)
                    done = max(done, (block.cycle + block.ends_cycle) / cycles)
                    self._progress(share[0] + done * (share[1] - share[0]))
                    if block.frame_count:
                        yield block
            except GeneratorExit:
                # The procedure has seen enough. If the lease is over, so is the session.
                with suppress(ScotopicError):
                    self._client.stop()
                raise

    def _messages(self, subscriber: Subscriber, session: str, topic: str) -> Iterator[Message]:
        next_seq, stop_seq = 0, None
        while stop_seq is None or next_seq < stop_seq:
            self._raise_if_cancelled()
            message = subscriber.receive(_POLL_S if stop_seq is None else _TRAILING_S)
            if message is None:
                if stop_seq is not None:
                    break
                # The daemon bounds every step of a session, so the wait ends unless the daemon has gone.
                if (self._client.status()["session"] or {}).get("id") != session:
                    stop_seq = self._ended(session).get(topic, 0)
            elif message.header["session"] != session:
                continue
            elif message.topic == topic:
                next_seq = message.header["seq"] + 1
                yield message
            elif message.header["type"] == "end":
                stop_seq = self._ended(session).get(topic, 0)

    def _ended(self, session: str) -> Mapping[str, int]:
        """The next `seq` of each topic, once the session has completed."""
        self._client.wait()
        ends = [e for e in self._client.events() if e["type"] == "end" and e["session"] == session]
        if not ends or ends[0]["outcome"] == "stopped":
            raise CancelledError
        if ends[0]["outcome"] != "completed":
            raise RefusedError("; ".join(ends[0]["faults"]))
        next_seq: Mapping[str, int] = ends[0]["next_seq"]
        return next_seq

    def _raise_if_cancelled(self) -> None:
        if self._cancel.is_set():
            raise CancelledError
