"""The newest message of each topic, from one subscription that all pages share."""

import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from scotopic.client import Client, Message
from scotopic.config.errors import ScotopicError

Messages = Mapping[str, Message]

_RETRY_S = 0.5


class Latest:
    def __init__(self, client: Client) -> None:
        self.messages: Messages = {}
        """Replaced whole, so a reader never sees half of a result."""
        self.finals: Messages = {}
        """The results among them as they were before any preview took their place."""
        self.arrived_s: dict[str, float] = {}
        """When each pipeline's newest result came, on the monotonic clock."""
        self.subscribed = threading.Event()
        self.on_change: set[Callable[[], object]] = set()
        """Called from the subscription's thread."""
        self._client = client
        self._session: str | None = None
        self._arriving: dict[str, dict[str, Message]] = {}
        self._stop = threading.Event()

    def subscribe(self, topics: Sequence[str]) -> None:
        self.unsubscribe()
        self._stop = threading.Event()
        self._enter(None)
        threading.Thread(target=self._listen, args=(topics, self._stop), daemon=True).start()

    def unsubscribe(self) -> None:
        self._stop.set()
        self.subscribed.clear()

    def announce(self) -> None:
        for listener in list(self.on_change):
            listener()

    def _listen(self, topics: Sequence[str], stop: threading.Event) -> None:
        while not stop.is_set():
            with suppress(ScotopicError), self._client.subscribe(*topics, "event") as subscriber:
                self._catch_up()
                self.subscribed.set()
                while not stop.is_set():
                    if (message := subscriber.receive(_RETRY_S)) and not stop.is_set():
                        self._take(message)
            stop.wait(_RETRY_S)

    def _enter(self, session: str | None) -> None:
        self._session, self._arriving, self.messages, self.arrived_s = session, {}, {}, {}
        self.finals = {}

    def _catch_up(self) -> None:
        """The daemon's last finished results, whichever of them this subscription has missed."""
        for message in self._client.latest().values():
            self._take(message)
        for pipeline in list(self._arriving):
            self._show(pipeline)

    def _take(self, message: Message) -> None:
        header = message.header
        if header["session"] not in (None, self._session):
            self._enter(header["session"])
        if message.topic.startswith("result/"):
            _, pipeline, output = message.topic.split("/", 2)
            self._arriving.setdefault(pipeline, {})[message.topic] = message
            if output == header["outputs"][-1]:
                self._show(pipeline)
        elif message.topic != "event":
            # It is drawn with the result that follows it.
            self.messages = {**self.messages, message.topic: message}
        elif header["type"] == "end":
            self._catch_up()

    def _show(self, pipeline: str) -> None:
        arrived = self._arriving.pop(pipeline)
        self.finals = {**self.finals, **{topic: one for topic, one in arrived.items() if one.header["final"]}}
        self.messages = {**self.messages, **arrived}
        self.arrived_s[pipeline] = time.monotonic()
        self.announce()
